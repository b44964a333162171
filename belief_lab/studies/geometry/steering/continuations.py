"""Stages in which the model continues near-vertex prompts, steered and not."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from belief_lab.language.edits import Edit
from belief_lab.language.excerpts import around
from belief_lab.language.models import ModelSource, load_model
from belief_lab.language.reader import Model
from belief_lab.language.sites import Site
from belief_lab.runs import console
from belief_lab.runs.files import as_arrays, as_json
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.settings.steering import SteeringSettings
from belief_lab.studies.geometry.steering.scores import is_degenerate
from belief_lab.studies.geometry.steering.trials import (
    Cell,
    PromptRoles,
    Prompts,
    assign_roles,
    grid,
    trials,
)

SHOWN_TOKENS = 24


class PromptSets(Stage):
    file = as_arrays(Prompts).each()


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
class SteeringInputs:
    """What both writing stages are given."""

    source: ModelSource
    site: Site
    prompts: PromptSets
    settings: SteeringSettings
    examples: int

    @property
    def cells(self) -> list[Cell]:
        return grid(self.settings.moves, self.settings.types, self.settings.scales)


class Continuations(Stage):
    file = as_json(list[Continuation]).each()
    """Empty if too few of the candidate's vertices have prompts."""


def context_of(prompts: Prompts, row: int, tokenizer: Any, shown: int) -> tuple[str, str]:
    """The text before a prompt's trigger, without BOS, and the trigger."""
    tokens = prompts.tokens[row, 1 : prompts.length[row]][-shown:].tolist()
    before, trigger, _ = around(tokenizer, tokens, len(tokens) - 1)
    return before, trigger


@stage("steering_grid", parallel="shards", runs_model=True)
def write_grid(job: Job, out: Continuations, *, writing: SteeringInputs, ids: list[str]) -> None:
    """On SELECT documents: the judge's examples, and other prompts unsteered and in every cell."""

    def wanted(_: str, roles: PromptRoles) -> Iterator[tuple]:
        for role, groups in (("example", roles.teach), ("unsteered", roles.choose)):
            yield from ((role, row, None, None) for rows in groups.values() for row in rows)
        for row, target in trials(roles.choose, writing.settings.trials):
            yield from (("steered", row, target, cell) for cell in range(len(writing.cells)))

    _write_all(job, out, writing, ids, wanted)


@stage("steering_test", parallel="shards", runs_model=True)
def write_test(
    job: Job, out: Continuations, *, writing: SteeringInputs, chosen: dict[str, int]
) -> None:
    """On TEST documents: the chosen cell, a random direction of its norm, and no steering."""

    def wanted(name: str, roles: PromptRoles) -> Iterator[tuple]:
        most = writing.settings.trials
        pairs = trials(roles.score, most and 2 * most)
        yield from (("unsteered", row, None, None) for row in dict(pairs))
        for role in ("steered", "random"):
            yield from ((role, row, target, chosen[name]) for row, target in pairs)

    _write_all(job, out, writing, sorted(chosen), wanted)


def _write_all(
    job: Job,
    out: Continuations,
    writing: SteeringInputs,
    ids: list[str],
    wanted: Callable[[str, PromptRoles], Iterator[tuple]],
) -> None:
    model, settings = None, writing.settings
    for name in console.track(job.to_do(ids, out.file), "steering"):
        prompts, written = writing.prompts.file(name).read(), []
        rng = job.rng("casting", name)
        roles = assign_roles(prompts, writing.examples, settings.prompts, settings.context, rng)
        if len(roles.teach) >= 2:
            model = model or load_model(writing.source, job)
            blanks = [
                Continuation(role, row, int(prompts.vertex[row]), int(prompts.document[row]), *aim)
                for role, row, *aim in wanted(name, roles)
            ]
            written = _write(model, writing, prompts, blanks, job.rng("directions", name))
        out.file(name).write(written)


def _write(
    model: Model,
    writing: SteeringInputs,
    prompts: Prompts,
    blanks: list[Continuation],
    rng: np.random.Generator,
) -> list[Continuation]:
    from belief_lab.language.generation import finished, generate

    settings, cells = writing.settings, writing.cells
    vectors = np.zeros((len(blanks), 1, model.width), np.float32)
    edit = Edit(writing.site, vectors, np.zeros((len(blanks), settings.tokens), bool))
    for i, blank in enumerate(blanks):
        if blank.cell is not None:
            cell, target = cells[blank.cell], prompts.vertices[blank.target]
            vectors[i] = cell.vectors(target, prompts.position[blank.prompt])
            edit.positions[i, : cell.steps(settings.sustain, settings.tokens)] = True
    random = np.array([blank.role == "random" for blank in blanks])
    vectors[random] = edit[random].random_control(rng).vectors
    written = generate(
        model,
        [tokens[:n] for tokens, n in zip(prompts.tokens, prompts.length, strict=True)],
        settings.tokens,
        of=np.array([blank.prompt for blank in blanks]),
        edit=edit,
        batch_size=settings.batch_size,
    )
    filled = []
    for blank, (tokens, text) in zip(blanks, finished(written, model.tokenizer), strict=True):
        filled.append(replace(blank, text=text, degenerate=is_degenerate(tokens, text)))
        if blank.role == "unsteered":
            before, trigger = context_of(prompts, blank.prompt, model.tokenizer, SHOWN_TOKENS)
            filled[-1] = replace(filled[-1], before=before, trigger=trigger)
    return filled
