"""Stages in which the model continues near-vertex prompts, and a judge reads what it wrote.

A writing stage stores `<id>.json` for each candidate: a list of `Continuation`s, which is empty
if too few vertices have prompts. A judging stage stores their verdicts in the same order.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from belief_lab.geometry.steering_scores import DEGENERATE, is_degenerate
from belief_lab.geometry.steering_trials import Casting, Cell, cast, grid, random_like, trials
from belief_lab.language.chat import Chat
from belief_lab.language.excerpts import around
from belief_lab.language.judges import Judge, chat_judge, embedding_judge
from belief_lab.language.models import Model, load_model
from belief_lab.runs import console
from belief_lab.runs.stages import Job, Source, Stage, stage
from belief_lab.runs.store import write_json
from belief_lab.settings.steering import JudgeSettings, SteeringSettings

SHOWN_TOKENS = 24

Prompts = dict[str, np.ndarray]


@dataclass(frozen=True)
class Continuation:
    role: Literal["example", "unsteered", "steered", "random"]
    prompt: int
    vertex: int
    """The one that the prompt is near."""
    document: int
    target: int | None = None
    cell: int | None = None
    """A place in the grid."""
    before: str = ""
    trigger: str = ""
    text: str = ""
    degenerate: bool = False


@dataclass(frozen=True)
class Writing:
    """What both writing stages are given."""

    source: Source
    site: str
    gpus: int
    prompts: Stage
    settings: SteeringSettings
    examples: int

    @property
    def cells(self) -> list[Cell]:
        return grid(self.settings.moves, self.settings.types, self.settings.scales)


def read_continuations(written: Stage, name: str) -> list[Continuation]:
    return [Continuation(**fields) for fields in written.json(name)]


def context_of(prompts: Prompts, row: int, tokenizer: Any, shown: int) -> tuple[str, str]:
    """The text before a prompt's trigger, without BOS, and the trigger."""
    tokens = prompts["tokens"][row, 1 : prompts["length"][row]][-shown:].tolist()
    before, trigger, _ = around(tokenizer, tokens, len(tokens) - 1)
    return before, trigger


@stage("steering_grid", version=1, parallel="shards")
def write_grid(job: Job, *, writing: Writing, ids: list[str]) -> None:
    """On SELECT documents: the judge's examples, and other prompts unsteered and in every cell."""

    def wanted(_: str, casting: Casting) -> Iterator[tuple]:
        for role, groups in (("example", casting.teach), ("unsteered", casting.choose)):
            yield from ((role, row, None, None) for rows in groups.values() for row in rows)
        for row, target in trials(casting.choose, writing.settings.trials):
            yield from (("steered", row, target, cell) for cell in range(len(writing.cells)))

    _write_all(job, writing, ids, wanted)


@stage("steering_test", version=1, parallel="shards")
def write_test(job: Job, *, writing: Writing, chosen: dict[str, int]) -> None:
    """On TEST documents: the chosen cell, a random direction of its norm, and no steering."""

    def wanted(name: str, casting: Casting) -> Iterator[tuple]:
        most = writing.settings.trials
        pairs = trials(casting.score, most and 2 * most)
        yield from (("unsteered", row, None, None) for row in dict(pairs))
        for role in ("steered", "random"):
            yield from ((role, row, target, chosen[name]) for row, target in pairs)

    _write_all(job, writing, sorted(chosen), wanted)


def _write_all(
    job: Job, writing: Writing, ids: list[str], wanted: Callable[[str, Casting], Iterator[tuple]]
) -> None:
    model, settings = None, writing.settings
    for name in console.track(job.to_do(ids, lambda i: job.path / f"{i}.json"), "steering"):
        prompts, written = writing.prompts.arrays(name), []
        rng = job.rng("casting", name)
        casting = cast(prompts, writing.examples, settings.prompts, settings.context, rng)
        if len(casting.teach) >= 2:
            model = model or load_model(writing.source, job, writing.gpus)
            blanks = [
                Continuation(
                    role, row, int(prompts["vertex"][row]), int(prompts["document"][row]), *aim
                )
                for role, row, *aim in wanted(name, casting)
            ]
            written = _write(model, writing, prompts, blanks, job.rng("directions", name))
        write_json(job.path / f"{name}.json", written)


def _write(
    model: Model,
    writing: Writing,
    prompts: Prompts,
    blanks: list[Continuation],
    rng: np.random.Generator,
) -> list[Continuation]:
    from belief_lab.language.generation import Push, finished, generate

    settings, cells = writing.settings, writing.cells
    vectors = np.zeros((len(blanks), model.width), np.float32)
    steps = np.zeros(len(blanks), int)
    for i, blank in enumerate(blanks):
        if blank.cell is not None:
            cell, target = cells[blank.cell], prompts["vertices"][blank.target]
            vectors[i] = cell.vectors(target, prompts["position"][blank.prompt])
            steps[i] = cell.steps(settings.sustain, settings.tokens)
    random = np.array([blank.role == "random" for blank in blanks])
    vectors[random] = random_like(vectors[random], rng)
    written = generate(
        model,
        [tokens[:n] for tokens, n in zip(prompts["tokens"], prompts["length"], strict=True)],
        settings.tokens,
        of=np.array([blank.prompt for blank in blanks]),
        push=Push(writing.site, vectors, steps),
        batch_size=settings.batch_size,
    )
    filled = []
    for blank, (tokens, text) in zip(blanks, finished(written, model.tokenizer), strict=True):
        filled.append(replace(blank, text=text, degenerate=is_degenerate(tokens, text)))
        if blank.role == "unsteered":
            before, trigger = context_of(prompts, blank.prompt, model.tokenizer, SHOWN_TOKENS)
            filled[-1] = replace(filled[-1], before=before, trigger=trigger)
    return filled


@stage("embedding_verdicts", version=1, seeded=False)
def judge_by_embedding(
    job: Job, *, taught: Stage, written: Stage, ids: list[str], encoder: Source
) -> None:
    _judge_all(job, taught, written, ids, embedding_judge(encoder, job))


@stage("chat_verdicts", version=1, seeded=False)
def judge_by_chat(
    job: Job,
    *,
    taught: Stage,
    written: Stage,
    ids: list[str],
    settings: JudgeSettings,
    model: Source,
    replies: Source,
) -> None:
    chat = Chat(settings, model, Path(replies.location), job)
    _judge_all(job, taught, written, ids, chat_judge(chat, settings.shown))


def _judge_all(job: Job, taught: Stage, written: Stage, ids: list[str], judge: Judge) -> None:
    """The judge sees a continuation alone: not its prompt, its target or its role."""
    for name in console.track(job.to_do(ids, lambda i: job.path / f"{i}.json"), "judging"):
        examples: dict[int, list[str]] = {}
        for example in sorted(read_continuations(taught, name), key=lambda c: c.degenerate):
            if example.role == "example":
                examples.setdefault(example.vertex, []).append(example.text)
        continuations = read_continuations(written, name)
        read = [i for i, c in enumerate(continuations) if c.role != "example" and not c.degenerate]
        counts = Counter(judged=len(read))
        verdicts = np.full(len(continuations), DEGENERATE)
        texts = [continuations[i].text for i in read]
        verdicts[read] = judge(dict(sorted(examples.items())), texts, counts)
        write_json(job.path / f"{name}.json", {"verdicts": verdicts, "counts": counts})
