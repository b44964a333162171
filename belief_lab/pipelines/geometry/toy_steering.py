"""Steering on a known process, scored against the exact prediction for the target belief."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import rel_entr

from belief_lab.datamodules.rows import RowIndex, Rows
from belief_lab.geometry.published import near_vertex, vertex_rows
from belief_lab.geometry.steering_trials import random_like
from belief_lab.language.models import FINAL, Model, load_model
from belief_lab.pipelines.geometry.targets import Tested
from belief_lab.pipelines.geometry.truth import true_beliefs
from belief_lab.processes.product import Process
from belief_lab.runs import console
from belief_lab.runs.stages import Job, Source, Stage, stage
from belief_lab.runs.store import write_json
from belief_lab.settings.analysis import TestSettings
from belief_lab.settings.process import ProcessSettings
from belief_lab.stats.resampling import bootstrap_counts, group_sums
from belief_lab.stats.splits import Split

TIP = 0.02
"""A vertex's belief is the mean true belief of this share of select rows, those nearest to it."""
RESAMPLES = 1000


@stage("toy_steering", version=1, parallel="shards")
def steer_process(
    job: Job,
    *,
    source: Source,
    site: str,
    process: ProcessSettings,
    rows: Rows,
    tested: Tested,
    alignment: Stage,
    settings: TestSettings,
    prompts: int,
) -> None:
    """The plain move at s = 1, at the trigger, from near-vertex test rows to each other vertex."""
    if not (ids := tested.to_do(job, "json")):
        return
    reader = _Reader(load_model(source, job), site, process.build(), rows)
    aligned = alignment.json("alignment")
    for name in console.track(ids, "steering"):
        fitted, sample = tested.fitted(name), tested.sample(name)
        weights, index = fitted.simplex.weights(sample.features), sample.index
        k, test = weights.shape[1], index.split == Split.TEST
        starts = vertex_rows(np.where(test, near_vertex(weights, settings), -1), prompts)
        if name not in aligned or not len(starts):
            none = {"score": None, "effect": None, "reason": "no test row lies near a vertex"}
            write_json(job.path / f"{name}.json", none)
            continue
        component = aligned[name]["component"]
        beliefs = true_beliefs(reader.process, rows, index[~test])[component]
        nearest = np.argsort(-weights[~test], axis=0)[: max(1, int(TIP * len(beliefs)))]
        exact = reader.process.components[component].predict(beliefs[nearest].mean(0)).clip(0)
        which, target = np.nonzero(weights[starts].argmax(1)[:, None] != np.arange(k))
        start = starts[which]
        move = fitted.decode(np.eye(k))[target] - fitted.decode(weights[start])
        found = _score(reader, index[start], move, component, exact[target], job.rng("moves", name))
        write_json(job.path / f"{name}.json", found)


@dataclass(frozen=True)
class _Reader:
    model: Model
    site: str
    process: Process
    rows: Rows

    def predictions(self, index: RowIndex, move: np.ndarray) -> dict[str, np.ndarray]:
        """Each component's next-token distribution, with `move` added at each row's position."""
        import torch

        prefixes = self.rows.prefixes(index)
        tokens = np.stack([np.pad(p, (0, index.position.max() + 1 - len(p))) for p in prefixes])
        at = torch.arange(len(tokens)), torch.as_tensor(index.position).long()

        def add(activations: torch.Tensor) -> torch.Tensor:
            moved = activations.clone()
            moved[at] += torch.as_tensor(move).to(moved)
            return moved

        with self.model.editing(self.site, add):
            hidden = self.model.read(tokens, [FINAL])[0][at]
        return self.process.marginals(self.model.logits(hidden).double().softmax(1).cpu().numpy())


def _score(
    reader: _Reader,
    index: RowIndex,
    move: np.ndarray,
    component: str,
    exact: np.ndarray,
    rng: np.random.Generator,
) -> dict[str, Any]:
    random = random_like(move, rng)
    before, after, by_chance = (reader.predictions(index, m) for m in (0 * move, move, random))
    gaps = np.stack([rel_entr(exact, p[component]).sum(1) for p in (before, after, by_chance)], 1)
    moved = {name: rel_entr(before[name], after[name]).sum(1).mean() for name in before}
    own = moved.pop(component)
    sums = group_sums(gaps, index.document)
    start, steered, chance = sums.sum(0).clip(1e-12)
    draws = bootstrap_counts(len(sums), RESAMPLES, rng) @ sums
    effects = (draws[:, [0, 2]].min(1) - draws[:, 1]) / draws[:, 0].clip(1e-12)
    return {
        "score": 1 - steered / start,
        "effect": (min(start, chance) - steered) / start,
        "interval": np.quantile(effects, [0.025, 0.975]),
        "random": 1 - chance / start,
        "others_moved": sum(moved.values()) / max(own, 1e-12) if moved else None,
        "component": component,
        "kl_before": start / len(gaps),
        "kl_after": steered / len(gaps),
        "moves": len(gaps),
        "reason": None,
    }
