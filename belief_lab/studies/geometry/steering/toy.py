"""Steering on a known process, scored against the exact prediction for the target belief."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
from scipy.special import rel_entr

from belief_lab.datamodules.rows import RowIndex
from belief_lab.language.edits import Edit
from belief_lab.language.models import ModelSource, load_model
from belief_lab.language.sites import Site
from belief_lab.processes.product import Process
from belief_lab.runs import console
from belief_lab.runs.files import as_json
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.stats.resampling import paired_effect
from belief_lab.stats.splits import Split
from belief_lab.studies.geometry.maths.published import near_vertex, vertex_rows
from belief_lab.studies.geometry.results import Steering, ToySteering
from belief_lab.studies.geometry.stages.targets import Shortlist
from belief_lab.studies.geometry.stages.truth import Alignments, true_beliefs

TIP = 0.02
"""A vertex's belief is the mean true belief of this share of select rows, those nearest to it."""
RESAMPLES = 1000


class Moves(Stage):
    file = as_json(cast(Any, ToySteering | Steering)).each()


@stage("toy_steering", parallel="shards", runs_model=True)
def steer_process(
    job: Job,
    out: Moves,
    *,
    source: ModelSource,
    site: Site,
    process: Process,
    tested: Shortlist,
    alignment: Alignments,
    prompts: int,
) -> None:
    """The plain move at s = 1, at the trigger, from near-vertex test rows to each other vertex."""
    if not (ids := job.to_do(tested.ids, out.file)):
        return
    model, aligned = load_model(source, job), alignment.file.read()
    for name in console.track(ids, "steering"):
        fitted, sample = tested.fitted(name), tested.sample(name)
        weights, index = fitted.simplex.weights(sample.features), sample.index
        k, test = weights.shape[1], index.split == Split.TEST
        starts = vertex_rows(np.where(test, near_vertex(weights, tested.settings), -1), prompts)
        if name not in aligned or not len(starts):
            out.file(name).write(Steering(reason="no test row lies near a vertex"))
            continue
        component, rng = aligned[name].component, job.rng("moves", name)
        beliefs = true_beliefs(process, tested.rows, index[~test])[component]
        nearest = np.argsort(-weights[~test], axis=0)[: max(1, int(TIP * len(beliefs)))]
        exact = process.components[component].predict(beliefs[nearest].mean(0)).clip(0)
        which, target = np.nonzero(weights[starts].argmax(1)[:, None] != np.arange(k))
        start, width = index[starts[which]], index.position.max() + 1
        move = fitted.decode(np.eye(k))[target] - fitted.decode(weights[starts[which]])
        edit = Edit(site, move[:, None], np.arange(width) == start.position[:, None])
        tokens = np.stack([np.pad(p, (0, width - len(p))) for p in tested.rows.prefixes(start)])
        edits = replace(edit, vectors=0 * edit.vectors), edit, edit.random_control(rng)
        outputs = [model.probabilities(tokens, edit.positions, each) for each in edits]
        predicted = [process.marginals(output.astype(float)) for output in outputs]
        out.file(name).write(_score(predicted, start, component, exact[target], rng))


def _score(
    predicted: list[dict[str, np.ndarray]],
    index: RowIndex,
    component: str,
    exact: np.ndarray,
    rng: np.random.Generator,
) -> ToySteering:
    """From each component's next-token distributions: unsteered, steered and moved at random."""
    gaps = np.stack([rel_entr(exact, p[component]).sum(1) for p in predicted])
    moved = {n: rel_entr(p, predicted[1][n]).sum(1).mean() for n, p in predicted[0].items()}
    own, gains = moved.pop(component), [gaps[0] - gaps[1], gaps[2] - gaps[1]]
    before, after, by_chance = gaps.mean(1).clip(1e-12)
    return ToySteering(
        1 - after / before,
        *paired_effect(gains, index.document, rng, whole=gaps[0], resamples=RESAMPLES),
        random=1 - by_chance / before,
        others_moved=sum(moved.values()) / max(own, 1e-12) if moved else None,
        component=component,
        kl_before=before,
        kl_after=after,
        moves=len(index),
    )
