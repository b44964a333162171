"""Steer a language model toward each vertex and score what it writes; and label the vertices.

Every cell of the grid is tried on SELECT documents, which gives the published score and chooses
a cell. That cell alone is then set against its controls, and the nulls, on TEST documents.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from belief_lab.language.chat import COUNTS
from belief_lab.language.models import ModelSource
from belief_lab.runs import console
from belief_lab.runs.folder import Run
from belief_lab.settings.steering import JudgeSettings, LabelSettings
from belief_lab.studies.geometry import results
from belief_lab.studies.geometry.results import CellScore, Shown, TextSteering, Trial
from belief_lab.studies.geometry.steering import continuations, scores
from belief_lab.studies.geometry.steering.continuations import (
    Continuation,
    Continuations,
    PromptSets,
    SteeringInputs,
)
from belief_lab.studies.geometry.steering.judging import Answers, ChatInputs, judge, write_labels
from belief_lab.studies.geometry.steering.trials import LEAST_PROMPTS, Cell

SHOWN_TRIALS = 8

Judged = list[tuple[Continuation, int]]


def steer_text(
    run: Run, writing: SteeringInputs, ids: list[str], settings: JudgeSettings
) -> dict[str, TextSteering]:
    if not ids:
        return {}
    tried = run.stage(continuations.write_grid, writing=writing, ids=ids)
    answers = judge(run, "grid_verdicts", settings, tried, tried, ids)
    found = {name: _grid_scores(_judged(tried, answers, name), writing.cells) for name in ids}
    counts = {name: Counter(answers.file(name).read()[1]) for name in ids}

    if chosen := {n: writing.cells.index(each.cell) for n, each in found.items() if each.cell}:
        tested = run.stage(continuations.write_test, writing=writing, chosen=chosen)
        answers = judge(run, "test_verdicts", settings, tried, tested, list(chosen))
        scored = {}
        for name in chosen:
            judged = _judged(tested, answers, name)
            found[name], own = _test_scores(found[name], judged, run.job.rng("steering", name))
            counts[name].update(answers.file(name).read()[1])
            if own:
                scored[name] = own
        nulls = [name for name in scored if name.startswith(results.NULL_PREFIX)]
        for name, test in scores.against_nulls(scored, nulls, run.job.rng("steering")).items():
            found[name] = replace(found[name], test=test)

    by_chat = settings.kind == "chat"
    model, kinds = (settings.model, COUNTS) if by_chat else (settings.encoder, ())
    tallies = {name: {kind: counts[name][kind] for kind in ("judged", *kinds)} for name in ids}
    judges = {name: results.Judging(settings.kind, model, tallies[name]) for name in ids}
    return {name: replace(found[name], judge=judges[name]) for name in ids}


def _judged(written: Continuations, answers: Answers, name: str) -> Judged:
    pairs = zip(written.file(name).read(), answers.file(name).read()[0], strict=True)
    return [(continuation, a) for continuation, a in pairs if continuation.role != "example"]


def _grid_scores(judged: Judged, cells: list[Cell]) -> TextSteering:
    if not judged:
        return TextSteering(
            reason=f"Fewer than two vertices have {LEAST_PROMPTS} near-vertex prompts in each of"
            " the three sets of documents that teach the judge, choose a cell and score it."
        )
    natural, known, grid = [(c.vertex, a) for c, a in judged if c.role == "unsteered"], [], []
    for vertex in sorted(dict(natural)):
        answers = np.array([answer for near, answer in natural if near == vertex])
        known.append(results.Recognition(vertex, len(answers), scores.hit_rate(answers, vertex)))
    for place, cell in enumerate(cells):
        answers, targets = np.array([(a, c.target) for c, a in judged if c.cell == place]).T
        rate, sound = scores.hit_rate(answers, targets), scores.sound_share(answers)
        grid.append(CellScore(cell, rate, sound, len(targets)))
    published, best = _best([row for row in grid if row.cell.move == "published"]), _best(grid)
    qualified = scores.qualifies([row.accuracy for row in known])
    reasons = {
        "It does not qualify for a score: the judge recognises the natural continuations of fewer"
        f" than two vertices {scores.LEAST_ACCURACY:.0%} of the time.": not qualified,
        "In every cell, over a third of the continuations were degenerate or could not be"
        " judged.": not best,
        "The score needs a cell of the published move in which two thirds of the continuations"
        " are sound, and there is none.": best and not published,
    }
    return TextSteering(
        score=published.hit_rate if published and qualified else None,
        reason=" ".join(reason for reason, holds in reasons.items() if holds) or None,
        qualified=qualified,
        chance=1 / len(known),
        cell=best.cell if best else None,
        accuracy=known,
        grid=grid,
    )


def _best(grid: list[CellScore]) -> CellScore | None:
    place = scores.best_cell([row.hit_rate for row in grid], [row.sound for row in grid])
    return None if place is None else grid[place]


def _test_scores(
    found: TextSteering, judged: Judged, rng: np.random.Generator
) -> tuple[TextSteering, scores.SteeringScore | None]:
    natural = {c.prompt: (c, a) for c, a in judged if c.role == "unsteered"}
    steered = [(c, a) for c, a in judged if c.role == "steered"]
    unsteered = [natural[c.prompt] for c, _ in steered]
    arms = steered, unsteered, [(c, a) for c, a in judged if c.role == "random"]
    examples = []
    for trial in list(zip(*arms, strict=True))[:SHOWN_TRIALS]:
        (aim, _), (own, _), _ = trial
        shown = [_shown(*arm) for arm in trial]
        examples.append(Trial(own.before, own.trigger, aim.vertex, aim.target, *shown))
    answers = np.array([[answer for _, answer in arm] for arm in arms])
    targets, documents = np.array([(c.target, c.document) for c, _ in steered]).T
    reason = "The judge's replies could not be read in over a third of the test trials."
    if scored := scores.steering_effect(answers, targets, documents, rng):
        found = replace(found, effect=scored.effect, interval=scored.interval)
        count = scored.rates.documents
        reason = f"An interval needs {scores.LEAST_DOCUMENTS} test documents, not {count}."
    reasons = filter(None, [found.reason, None if found.interval else reason])
    return replace(found, examples=examples, reason=" ".join(reasons) or None), scored


def _shown(continuation: Continuation, answer: int) -> Shown:
    named = {scores.DEGENERATE: "degenerate", scores.UNJUDGED: "not judged"}
    return Shown(continuation.text, named.get(answer, answer))


def label_vertices(
    run: Run,
    source: ModelSource,
    prompts: PromptSets,
    ids: list[str],
    labels: LabelSettings,
    settings: JudgeSettings,
) -> dict[str, list[str | None]]:
    """For each candidate, a label or None for each vertex. Empty unless a chat model is named."""
    if not (labels.enabled and settings.model and ids):
        return {}
    asking = ChatInputs.of(run, settings)
    written = run.stage(
        write_labels, source=source, prompts=prompts, ids=ids, labels=labels, asking=asking
    )
    counts = sum((Counter(written.file(name).read()[1]) for name in ids), Counter())
    said = ", ".join(f"{name.replace('_', ' ')} {counts[name]:,}" for name in COUNTS)
    console.say(f"Vertices are model-labelled by {settings.model}: {said}.")
    return {name: written.file(name).read()[0] for name in ids}
