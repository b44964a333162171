"""Steer a language model toward each vertex and score what it writes; and label the vertices.

Every cell of the grid is tried on SELECT documents, which gives the published score and chooses
a cell. That cell alone is then set against its controls on TEST documents.
"""

from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from belief_lab.geometry import steering_scores as scores
from belief_lab.geometry.steering_trials import LEAST_PROMPTS, Cell
from belief_lab.language.chat import COUNTS, Chat, chat_source
from belief_lab.language.labels import label_vertex
from belief_lab.language.models import load_tokenizer, model_source
from belief_lab.pipelines.geometry.continuations import (
    Continuation,
    Writing,
    context_of,
    judge_by_chat,
    judge_by_embedding,
    read_continuations,
    write_grid,
    write_test,
)
from belief_lab.runs import console
from belief_lab.runs.folder import Run
from belief_lab.runs.stages import Job, Source, Stage, derive_seed, stage
from belief_lab.runs.store import plain, write_json
from belief_lab.settings.sources import ModelSettings
from belief_lab.settings.steering import JudgeSettings, LabelSettings, SteeringSettings

SHOWN_TRIALS = 8

Judged = list[tuple[Continuation, int]]


def steer_text(
    run: Run,
    source: Source,
    model: ModelSettings,
    prompts: Stage,
    ids: list[str],
    steering: SteeringSettings,
    judge: JudgeSettings,
) -> dict[str, dict[str, Any]]:
    """For each candidate: `score`, `effect` and `interval`, and a `reason` for any that is None."""
    if not ids:
        return {}
    by_chat = judge.kind == "chat"
    recipe = judge_by_chat if by_chat else judge_by_embedding
    reader = _chat(run, judge) if by_chat else {"encoder": model_source(judge.encoder)}
    grid_only = replace(steering, enabled=True, candidates=0, nulls=0)
    writing = Writing(source, model.site, model.gpus, prompts, grid_only, judge.examples)

    tried = run.stage(write_grid, writing=writing, ids=ids)
    verdicts = run.stage(recipe, "grid_verdicts", taught=tried, written=tried, ids=ids, **reader)
    results = {name: _grid_scores(_judged(tried, verdicts, name), writing.cells) for name in ids}
    counts = {name: Counter(verdicts.json(name)["counts"]) for name in ids}

    chosen = {n: writing.cells.index(Cell(**r["cell"])) for n, r in results.items() if r["cell"]}
    if chosen:
        tested = run.stage(write_test, writing=writing, chosen=chosen)
        verdicts = run.stage(
            recipe, "test_verdicts", taught=tried, written=tested, ids=list(chosen), **reader
        )
        for name in chosen:
            rng = np.random.default_rng(derive_seed(run.config.seed, "steering", name))
            found = _test_scores(_judged(tested, verdicts, name), rng)
            results[name] |= found | {"reason": results[name]["reason"] + found["reason"]}
            counts[name].update(verdicts.json(name)["counts"])

    for name, result in results.items():
        result["reason"] = " ".join(result["reason"]) or None
        result["judge"] = {
            "kind": judge.kind,
            "model": judge.model if by_chat else judge.encoder,
            "counts": {n: counts[name][n] for n in ("judged", *(COUNTS if by_chat else ()))},
        }
    return plain(results)


def _chat(run: Run, judge: JudgeSettings) -> dict[str, Any]:
    replies = Source(str(run.cache / "replies"), "")  # where they are kept is not part of a key
    return {"settings": judge, "model": chat_source(judge), "replies": replies}


def _judged(written: Stage, verdicts: Stage, name: str) -> Judged:
    pairs = zip(read_continuations(written, name), verdicts.json(name)["verdicts"], strict=True)
    return [(continuation, v) for continuation, v in pairs if continuation.role != "example"]


def _grid_scores(judged: Judged, cells: list[Cell]) -> dict[str, Any]:
    unmeasured = ("score", "effect", "interval", "qualified", "chance", "cell", "test")
    result: dict[str, Any] = dict.fromkeys(unmeasured) | {
        "accuracy": [],
        "grid": [],
        "examples": [],
    }
    if not judged:
        reason = (
            f"Fewer than two vertices have {LEAST_PROMPTS} near-vertex prompts in each of the three"
            " sets of documents that teach the judge, choose a cell and score it."
        )
        return result | {"reason": [reason]}
    natural = [(c.vertex, verdict) for c, verdict in judged if c.role == "unsteered"]
    for vertex in sorted(dict(natural)):
        verdicts = np.array([verdict for near, verdict in natural if near == vertex])
        rate = scores.hit_rate(verdicts, vertex)
        result["accuracy"].append({"vertex": vertex, "prompts": len(verdicts), "accuracy": rate})
    for place, cell in enumerate(cells):
        verdicts, targets = np.array([(v, c.target) for c, v in judged if c.cell == place]).T
        rates = {
            "hit_rate": scores.hit_rate(verdicts, targets),
            "sound": scores.sound_share(verdicts),
        }
        result["grid"].append(asdict(cell) | rates | {"trials": len(targets)})
    published = _best([row for row in result["grid"] if row["move"] == "published"])
    best = _best(result["grid"])
    qualified = scores.qualifies([row["accuracy"] for row in result["accuracy"]])
    reasons = {
        "It does not qualify for a score: the judge recognises the natural continuations of fewer"
        f" than two vertices {scores.LEAST_ACCURACY:.0%} of the time.": not qualified,
        "In every cell, over a third of the continuations were degenerate or could not be"
        " judged.": not best,
        "The score needs a cell of the published move in which two thirds of the continuations"
        " are sound, and there is none.": best and not published,
    }
    return result | {
        "score": published["hit_rate"] if published and qualified else None,
        "qualified": qualified,
        "chance": 1 / len(result["accuracy"]),
        "cell": best and {name: best[name] for name in ("move", "type", "scale")},
        "reason": [reason for reason, holds in reasons.items() if holds],
    }


def _best(grid: list[dict[str, Any]]) -> dict[str, Any] | None:
    place = scores.best_cell([row["hit_rate"] for row in grid], [row["sound"] for row in grid])
    return None if place is None else grid[place]


def _test_scores(judged: Judged, rng: np.random.Generator) -> dict[str, Any]:
    natural = {c.prompt: (c, v) for c, v in judged if c.role == "unsteered"}
    steered = [(c, v) for c, v in judged if c.role == "steered"]
    arms = {
        "steered": steered,
        "unsteered": [natural[c.prompt] for c, _ in steered],
        "random": [(c, v) for c, v in judged if c.role == "random"],
    }
    examples = [
        {
            "before": natural[c.prompt][0].before,
            "trigger": natural[c.prompt][0].trigger,
            "vertex": c.vertex,
            "target": c.target,
            **{role: _shown(*arm[trial]) for role, arm in arms.items()},
        }
        for trial, (c, _) in enumerate(steered[:SHOWN_TRIALS])
    ]
    verdicts = np.array([[verdict for _, verdict in arm] for arm in arms.values()])
    targets, documents = np.array([(c.target, c.document) for c, _ in steered]).T
    found = scores.steering_effect(verdicts, targets, documents, rng)
    if found is None:
        reason = "The judge's replies could not be read in over a third of the test trials."
        return {"examples": examples, "reason": [reason]}
    few = f"An interval needs {scores.LEAST_DOCUMENTS} test documents, not {found.documents}."
    test = asdict(found)
    headline = {name: test.pop(name) for name in ("effect", "interval")}
    return headline | {
        "test": test,
        "examples": examples,
        "reason": [] if found.interval else [few],
    }


def _shown(continuation: Continuation, verdict: int) -> dict[str, Any]:
    named = {scores.DEGENERATE: "degenerate", scores.UNJUDGED: "not judged"}
    return {"text": continuation.text, "verdict": named.get(verdict, verdict)}


def label_vertices(
    run: Run,
    source: Source,
    prompts: Stage,
    ids: list[str],
    labels: LabelSettings,
    judge: JudgeSettings,
) -> dict[str, list[str | None]]:
    """For each candidate, a label or None for each vertex. Empty unless a chat model is named."""
    if not (labels.enabled and judge.model and ids):
        return {}
    shared = {"source": source, "prompts": prompts, "ids": ids, "labels": labels}
    written = run.stage(write_labels, **shared, **_chat(run, judge))
    counts = sum((Counter(written.json(name)["counts"]) for name in ids), Counter())
    said = ", ".join(f"{name.replace('_', ' ')} {counts[name]:,}" for name in COUNTS)
    console.say(f"Vertices are model-labelled by {judge.model}: {said}.")
    return {name: written.json(name)["labels"] for name in ids}


@stage("vertex_labels", version=1)
def write_labels(
    job: Job,
    *,
    source: Source,
    prompts: Stage,
    ids: list[str],
    labels: LabelSettings,
    settings: JudgeSettings,
    model: Source,
    replies: Source,
) -> None:
    chat, tokenizer = Chat(settings, model, Path(replies.location), job), load_tokenizer(source)
    for name in console.track(job.to_do(ids, lambda i: job.path / f"{i}.json"), "labelling"):
        arrays, found = prompts.arrays(name), []
        counts: Counter[str] = Counter()
        for vertex in range(len(arrays["vertices"])):
            rows, rng = np.flatnonzero(arrays["vertex"] == vertex), job.rng("labels", name, vertex)
            draws = [rng.permutation(rows)[: labels.examples] for _ in range(labels.samples)]
            samples = [
                [context_of(arrays, row, tokenizer, labels.context) for row in draw]
                for draw in draws
                if len(draw) >= min(LEAST_PROMPTS, labels.examples)
            ]
            found.append(label_vertex(chat, samples, counts))
        write_json(job.path / f"{name}.json", {"labels": found, "counts": counts})
