"""Stages that score the findings against a known process."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csc_array, vstack

from belief_lab.datamodules.rows import RowIndex, Rows
from belief_lab.processes.planes import planes
from belief_lab.processes.product import Process
from belief_lab.runs import console
from belief_lab.runs.files import as_json, as_named_arrays
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.stats.regression import lookup, principal_axes, r2
from belief_lab.stats.ridge import least_squares
from belief_lab.stats.simplex import alignment_error
from belief_lab.stats.splits import Split
from belief_lab.studies.geometry.maths.candidates import Candidate, Cluster
from belief_lab.studies.geometry.maths.recovery import (
    Recovery,
    belief_r2,
    densities,
    match,
    state_accuracy,
)
from belief_lab.studies.geometry.results import Alignment, Baselines, ComponentBaselines
from belief_lab.studies.geometry.stages.proposals import CandidatePool
from belief_lab.studies.geometry.stages.targets import Shortlist

SCORED_ROWS = 100_000
PARTITIONS = 3
DRAWN_POINTS, DENSITY_BINS = 15_000, 20


def true_beliefs(process: Process, rows: Rows, index: RowIndex) -> dict[str, np.ndarray]:
    """Each informative component's belief after each row's token: (rows, states)."""
    beliefs = {n: np.empty((len(index), len(h.start))) for n, h in process.informative.items()}
    for shard in np.unique(index.shard):
        mine = index.shard == shard
        values = process.beliefs(rows.chunks(shard).tokens)
        for name, own in beliefs.items():
            own[mine] = values[name][index.chunk[mine], index.position[mine]]
    return beliefs


@dataclass(frozen=True)
class _Known:
    """Fit and test rows, active or not, with their true beliefs."""

    index: RowIndex
    dense: np.ndarray
    latents: csc_array
    beliefs: dict[str, np.ndarray]
    train: np.ndarray

    @classmethod
    def read(cls, process: Process, proposals: CandidatePool) -> Self:
        rows = proposals.rows
        sizes = np.cumsum([len(rows.index(shard)) for shard in rows.dense_shards])
        shards = rows.dense_shards[: np.searchsorted(sizes, SCORED_ROWS) + 1]
        index = RowIndex.concatenate(map(rows.index, shards))
        kept = index.split != Split.SELECT
        dense = np.concatenate([rows.dense(shard) for shard in shards])[kept]
        latents = csc_array((len(dense), 0))
        if proposals.sae:
            latents = vstack([rows.sparse(shard) for shard in shards]).tocsr()[kept].tocsc()
        index = index[kept]
        beliefs = true_beliefs(process, rows, index)
        return cls(index, dense, latents, beliefs, index.split == Split.FIT)

    def score(self, features: np.ndarray) -> np.ndarray:
        return belief_r2(features, self.beliefs, self.train)

    def features(self, candidate: Candidate) -> np.ndarray:
        if isinstance(candidate, Cluster):
            return self.latents[:, candidate.latents].toarray()
        return candidate.features(self.dense, self.index.position)

    def recover(self, clusters: dict[str, np.ndarray]) -> Recovery:
        scores = {n: self.score(self.latents[:, c].toarray()) for n, c in clusters.items()}
        return match(scores, list(self.beliefs))


class Scored(Stage):
    recovery = as_json(tuple[dict[str, Recovery], Baselines, dict[str, ComponentBaselines]])
    drawings = as_named_arrays()


class Alignments(Stage):
    file = as_json(dict[str, Alignment])


@stage("recovery")
def score_recovery(
    job: Job,
    out: Scored,
    *,
    process: Process,
    proposals: CandidatePool,
    untrained: CandidatePool | None,
) -> None:
    """Each method's recovery, the baselines, and what the figures of the truth need."""
    known = _Known.read(process, proposals)
    test = ~known.train
    by_token = [
        r2(b[test], lookup(known.index.token, b, known.train)[test]) for b in known.beliefs.values()
    ]
    by_residual = known.score(known.dense)
    found: dict[str, Recovery] = {}
    by_chance = before = None
    if clusters := _first_clustering(proposals):
        found["k_subspaces"] = known.recover(clusters)
        draws = [_repartition(clusters, job.rng("partition", n)) for n in range(PARTITIONS)]
        by_chance = float(np.mean([known.recover(d).mean_r2 for d in draws]))
    if untrained:
        before = _Known.read(process, untrained).recover(_first_clustering(untrained)).mean_r2
    real = [proposal for proposal in proposals.listing() if not proposal.is_null]
    scores: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    candidates = proposals.load(p.id for p in real)
    for proposal in real:
        if not isinstance(each := candidates[proposal.id], Cluster):
            scores[proposal.method][proposal.id] = known.score(known.features(each))
    found |= {method: match(own, list(known.beliefs)) for method, own in scores.items()}
    found = {name: replace(own, unscored=process.unscored or None) for name, own in found.items()}
    console.say(*(f"{name} is left out: {why}." for name, why in process.unscored.items()))
    baselines = Baselines(float(np.mean(by_token)), by_chance, before, by_residual.mean())
    by_component = {
        name: ComponentBaselines(by_token[i], by_residual[i], hmm.is_simplex, len(hmm.start))
        for i, (name, hmm) in enumerate(process.informative.items())
    }
    out.recovery.write((found, baselines, by_component))
    matches = sorted((m for own in found.values() for m in own.components), key=lambda m: m.r2)
    best = {m.name: candidates[m.candidate] for m in matches if m.candidate}
    out.drawings.write(_drawings(process, known, clusters, best))


@stage("alignment", seeded=False)
def score_alignment(job: Job, out: Alignments, *, process: Process, tested: Shortlist) -> None:
    """Each tested simplex against the component that its weights predict best on select rows."""
    found = {}
    for name in tested.ids:
        sample = tested.sample(name)
        train = sample.index.split == Split.SELECT
        if min(train.sum(), (~train).sum()) < 2:
            continue
        weights = tested.fitted(name).simplex.weights(sample.features)
        beliefs = true_beliefs(process, tested.rows, sample.index)
        x = weights[train]
        fits = {n: r2(b[train], least_squares(x, b[train])(x)) for n, b in beliefs.items()}
        component = max(fits, key=fits.__getitem__)
        belief, is_simplex = beliefs[component], process.components[component].is_simplex
        comparable = is_simplex and belief.shape == weights.shape
        found[name] = Alignment(
            component,
            belief_r2(weights, {component: belief}, train)[0],
            state_accuracy(weights, belief, train) if is_simplex else None,
            alignment_error(weights[~train], belief[~train]) if comparable else None,
        )
    out.file.write(found)


def _first_clustering(proposals: CandidatePool) -> dict[str, np.ndarray]:
    """Only the first is scored, so that the truth never picks among them."""
    real = [p for p in proposals.listing() if p.clusters and not p.is_null]
    loaded = proposals.load(p.id for p in real if p.clusters == real[0].clusters)
    return {name: c.latents for name, c in loaded.items() if isinstance(c, Cluster)}


def _repartition(
    clusters: dict[str, np.ndarray], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    latents = rng.permutation(np.concatenate(list(clusters.values())))
    ends = np.cumsum([len(members) for members in clusters.values()])[:-1]
    return dict(zip(clusters, np.split(latents, ends), strict=True))


def _drawings(
    process: Process, known: _Known, clusters: dict[str, np.ndarray], best: dict[str, Candidate]
) -> dict[str, np.ndarray]:
    train = known.train
    shown = np.flatnonzero(~train)[: max(2500, DRAWN_POINTS // len(process.components))]
    centred = known.dense - lookup(known.index.position, known.dense, train)
    components = centred @ principal_axes(centred[train])[1][:, :12]
    drawings, drawn = {"principal": components[shown].astype(np.float32)}, []
    for name, hmm in process.informative.items():
        belief, emitted = known.beliefs[name], process.emissions(known.index.token)[name]
        read = least_squares(known.dense[train], belief[train])(known.dense[shown])
        by_token = lookup(emitted, components, train).var(0) / components.var(0).clip(1e-12)
        true, read = planes(hmm, belief, read)
        drawn.append(true)
        if name in best:
            x = known.features(best[name])
            found = least_squares(x[train], belief[train])(x[shown])
            drawings[f"found/{name}"] = planes(hmm, belief, found)[1].astype(np.float32)
        drawings |= {
            f"true/{name}": true[shown].astype(np.float32),
            f"read/{name}": read.astype(np.float32),
            f"token/{name}": emitted[shown].astype(np.int16),
            f"axes/{name}": np.sort(np.argsort(-by_token)[:2]),
        }
    for name, latents in clusters.items():
        values = known.latents[:, latents]
        sums = np.stack([densities(plane, values, DENSITY_BINS) for plane in drawn], 1)
        shades = np.sqrt(sums.clip(0) / sums.max((2, 3), keepdims=True).clip(1e-12))
        drawings[f"density/{name}"] = np.where(sums < 0, 0, 1 + 254 * shades).astype(np.uint8)
        drawings[f"latents/{name}"] = latents
    return drawings
