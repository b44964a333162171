"""Stages that score the findings against a known process."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csc_array, vstack

from belief_lab.datamodules.rows import RowIndex, Rows
from belief_lab.geometry.candidates import Cluster
from belief_lab.geometry.recovery import Recovery, belief_r2, densities, match, state_accuracy
from belief_lab.geometry.simplex import alignment_error, belief_plane
from belief_lab.pipelines.geometry.proposals import Proposals
from belief_lab.pipelines.geometry.targets import Tested
from belief_lab.processes.product import Process
from belief_lab.runs.stages import Job, stage
from belief_lab.runs.store import write_arrays, write_json
from belief_lab.settings.process import ProcessSettings
from belief_lab.stats.regression import lookup, principal_axes, r2
from belief_lab.stats.ridge import least_squares
from belief_lab.stats.splits import Split

SCORED_ROWS = 100_000
PARTITIONS = 3
DRAWN_POINTS, DENSITY_BINS = 15_000, 20


def true_beliefs(process: Process, rows: Rows, index: RowIndex) -> dict[str, np.ndarray]:
    """Each component's belief after each row's token: (rows, states)."""
    beliefs = {n: np.empty((len(index), len(h.start))) for n, h in process.components.items()}
    for shard in np.unique(index.shard):
        mine = index.shard == shard
        for name, values in process.beliefs(rows.chunks(shard)["tokens"]).items():
            beliefs[name][mine] = values[index.chunk[mine], index.position[mine]]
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
    def read(cls, process: Process, rows: Rows) -> Self:
        sizes = np.cumsum([len(rows.index(shard)) for shard in rows.dense_shards])
        shards = rows.dense_shards[: np.searchsorted(sizes, SCORED_ROWS) + 1]
        index = RowIndex.concatenate(map(rows.index, shards))
        kept = index.split != Split.SELECT
        dense = np.concatenate([rows.dense(shard) for shard in shards])[kept]
        latents = vstack([rows.sparse(shard) for shard in shards]).tocsr()[kept].tocsc()
        index = index[kept]
        beliefs = true_beliefs(process, rows, index)
        return cls(index, dense, latents, beliefs, index.split == Split.FIT)

    def score(self, features: np.ndarray) -> np.ndarray:
        return belief_r2(features, self.beliefs, self.train)

    def recover(self, clusters: dict[str, np.ndarray]) -> Recovery:
        scores = {n: self.score(self.latents[:, c].toarray()) for n, c in clusters.items()}
        return match(scores, list(self.beliefs))


@stage("recovery", version=1)
def score_recovery(
    job: Job, *, process: ProcessSettings, proposals: Proposals, untrained: Proposals | None
) -> None:
    """Each method's recovery, the baselines, and what the figures of the truth need."""
    built = process.build()
    known = _Known.read(built, proposals.rows)
    test = ~known.train
    by_token = [
        r2(b[test], lookup(known.index.token, b, known.train)[test]) for b in known.beliefs.values()
    ]
    by_residual = known.score(known.dense)
    baselines = {
        "current_token": np.mean(by_token),
        "random_partition": None,
        "untrained_model": None,
        "full_residual": by_residual.mean(),
    }
    found: dict[str, Any] = {"k_subspaces": None, "independent_subspaces": None}
    if clusters := _first_clustering(proposals):
        found["k_subspaces"] = known.recover(clusters)
        draws = [_repartition(clusters, job.rng("partition", n)) for n in range(PARTITIONS)]
        baselines["random_partition"] = np.mean([known.recover(d).mean_r2 for d in draws])
    if untrained:
        before = _Known.read(built, untrained.rows)
        baselines["untrained_model"] = before.recover(_first_clustering(untrained)).mean_r2
    real = proposals.load(entry["id"] for entry in proposals.listing() if not entry["is_null"])
    scores = {
        name: known.score(candidate.features(known.dense, known.index.position))
        for name, candidate in real.items()
        if not isinstance(candidate, Cluster)
    }
    if scores:
        found["independent_subspaces"] = match(scores, list(known.beliefs))
    found["baselines"] = baselines
    found["by_component"] = {
        name: {"current_token": by_token[i], "full_residual": by_residual[i]}
        | {"is_simplex": hmm.is_simplex, "states": len(hmm.start)}
        for i, (name, hmm) in enumerate(built.components.items())
    }
    write_json(job.path / "recovery.json", found)
    write_arrays(job.path / "drawings.safetensors", _drawings(built, known, clusters))


@stage("alignment", version=1, seeded=False)
def score_alignment(job: Job, *, process: ProcessSettings, rows: Rows, tested: Tested) -> None:
    """Each tested simplex against the component that its weights predict best on select rows."""
    built, found = process.build(), {}
    for name in tested.ids:
        sample = tested.sample(name)
        train = sample.index.split == Split.SELECT
        if min(train.sum(), (~train).sum()) < 2:
            continue
        weights = tested.fitted(name).simplex.weights(sample.features)
        beliefs = true_beliefs(built, rows, sample.index)
        x = weights[train]
        fits = {n: r2(b[train], least_squares(x, b[train])(x)) for n, b in beliefs.items()}
        component = max(fits, key=fits.__getitem__)
        belief, is_simplex = beliefs[component], built.components[component].is_simplex
        comparable = is_simplex and belief.shape == weights.shape
        found[name] = {
            "component": component,
            "r2": belief_r2(weights, {component: belief}, train)[0],
            "accuracy": state_accuracy(weights, belief, train) if is_simplex else None,
            "vertex_error": alignment_error(weights[~train], belief[~train])
            if comparable
            else None,
        }
    write_json(job.path / "alignment.json", found)


def _first_clustering(proposals: Proposals) -> dict[str, np.ndarray]:
    """Only the first is scored, so that the truth never picks among them."""
    real = [e for e in proposals.listing() if "clusters" in e and not e["is_null"]]
    loaded = proposals.load(e["id"] for e in real if e["clusters"] == real[0]["clusters"])
    return {name: c.latents for name, c in loaded.items() if isinstance(c, Cluster)}


def _repartition(
    clusters: dict[str, np.ndarray], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    latents = rng.permutation(np.concatenate(list(clusters.values())))
    ends = np.cumsum([len(members) for members in clusters.values()])[:-1]
    return dict(zip(clusters, np.split(latents, ends), strict=True))


def _drawings(
    process: Process, known: _Known, clusters: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    train = known.train
    shown = np.flatnonzero(~train)[: max(2500, DRAWN_POINTS // len(process.components))]
    centred = known.dense - lookup(known.index.position, known.dense, train)
    components = centred @ principal_axes(centred[train])[1][:, :12]
    drawings, planes = {"principal": components[shown].astype(np.float32)}, []
    for name, hmm in process.components.items():
        belief, emitted = known.beliefs[name], process.emissions(known.index.token)[name]
        read = least_squares(known.dense[train], belief[train])(known.dense[shown])
        by_token = lookup(emitted, components, train).var(0) / components.var(0).clip(1e-12)
        planes.append(belief_plane(belief, hmm.is_simplex))
        drawings |= {
            f"true/{name}": planes[-1][shown].astype(np.float32),
            f"read/{name}": belief_plane(read, hmm.is_simplex).astype(np.float32),
            f"token/{name}": emitted[shown].astype(np.int16),
            f"axes/{name}": np.sort(np.argsort(-by_token)[:2]),
        }
    for name, latents in clusters.items():
        values = known.latents[:, latents].toarray()
        sums = np.stack([densities(plane, values, DENSITY_BINS) for plane in planes], 1)
        shades = np.sqrt(sums.clip(0) / sums.max((2, 3), keepdims=True).clip(1e-12))
        drawings[f"density/{name}"] = np.where(sums < 0, 0, 1 + 254 * shades).astype(np.uint8)
        drawings[f"latents/{name}"] = latents
    return drawings
