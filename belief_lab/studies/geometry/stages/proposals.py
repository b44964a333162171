"""Ways to propose candidates. Each is a stage that writes candidates and matched nulls."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from belief_lab.datamodules.rows import Rows
from belief_lab.errors import require
from belief_lab.language.saes import Sae
from belief_lab.runs.files import as_json, as_named_arrays
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.stats.regression import lookup
from belief_lab.stats.splits import Split
from belief_lab.studies.geometry.analysis_settings import ClusteringSettings, SubspaceSettings
from belief_lab.studies.geometry.maths.candidates import Candidate, Subspace, candidate_of
from belief_lab.studies.geometry.maths.independent import independent_subspaces
from belief_lab.studies.geometry.maths.k_subspaces import Directions, k_subspaces, matched_labels
from belief_lab.studies.geometry.results import NULL_PREFIX, Proposal

OWN_POSITIONS = 16
"""The first positions each have a mean of their own; beyond them, positions are pooled."""


class Proposed(Stage):
    listing = as_json(list[Proposal])
    parts = as_named_arrays()
    """As `id/field`: a cluster's `latents`, or all the fields of a subspace."""

    def write(self, found: Mapping[str, tuple[Proposal, Mapping[str, np.ndarray]]]) -> None:
        self.parts.write({f"{n}/{k}": a for n, (_, own) in found.items() for k, a in own.items()})
        self.listing.write([proposal for proposal, _ in found.values()])


@dataclass(frozen=True)
class CandidatePool:
    """Every method's candidates and nulls, and the rows that they are read from."""

    rows: Rows
    sae: Sae | None
    methods: list[Proposed]

    def listing(self) -> list[Proposal]:
        return [proposal for method in self.methods for proposal in method.listing.read()]

    def load(self, ids: Iterable[str]) -> dict[str, Candidate]:
        stored: dict[str, dict[str, np.ndarray]] = {name: {} for name in ids}
        for method in self.methods:
            for key, values in method.parts.read().items():
                name, _, part = key.partition("/")
                stored.get(name, {})[part] = values
        clusters = [arrays for arrays in stored.values() if "latents" in arrays]
        if clusters and self.sae:
            decoder = self.sae.decoder.read().decoder
            for arrays in clusters:
                arrays["write"] = decoder[arrays["latents"]]
        return {name: candidate_of(arrays) for name, arrays in stored.items()}


@stage("k_subspaces")
def cluster_latents(
    job: Job, out: Proposed, *, rows: Rows, sae: Sae, settings: ClusteringSettings
) -> None:
    """Nulls take the same latents, permuted among the clusters."""
    rates = _firing_rates(rows)
    frequent = np.flatnonzero((rates >= settings.min_firing) & (rates > 0))
    directions = Directions(sae.decoder.read().decoder[frequent])
    kept = directions.distinct()
    require(
        len(kept) >= max(settings.clusters),
        f"Only {len(kept)} distinct latents fire on {settings.min_firing:.2%} of rows, too few for"
        f" {max(settings.clusters)} clusters. Lower clustering.clusters or clustering.min_firing.",
    )
    proposed = {}
    for count in settings.clusters:
        found = k_subspaces(directions, kept, count, settings.rounds)
        permuted = matched_labels(found.labels, rates[frequent], job.rng("nulls", count))
        for is_null, labels in ((False, found.labels), (True, permuted)):
            for cluster in range(count):
                name = f"{NULL_PREFIX if is_null else ''}{count}_{cluster}"
                latents = frequent[labels == cluster]
                latents = latents[np.argsort(-rates[latents], kind="stable")]
                firing = rates[latents].mean()
                about = Proposal(name, "k_subspaces", is_null, len(latents), count, firing)
                proposed[name] = about, {"latents": latents}
    out.write(proposed)


@stage("independent_subspaces")
def separate_subspaces(
    job: Job, out: Proposed, *, rows: Rows, sae: Sae | None, settings: SubspaceSettings
) -> None:
    x, before, centres = _centred_rows(job, rows, settings.rows)
    found = independent_subspaces(x, before, settings.max_dimension, job.rng("ica"))
    groups = {f"isa_{n}": found.groups == n for n in range(found.groups.max() + 1)}
    parts = {name: (found.read[:, own], found.write[own]) for name, own in groups.items()}
    write_subspaces(job, out, "independent_subspaces", parts, centres, sae)


def write_subspaces(
    job: Job,
    out: Proposed,
    method: str,
    parts: dict[str, tuple[np.ndarray, np.ndarray]],
    centres: np.ndarray,
    sae: Sae | None,
) -> None:
    """From what reads and writes each. Nulls are random subspaces of the same dimensions."""
    decoder, proposed = sae.decoder.read().decoder if sae else None, {}
    for is_null in (False, True):
        for number, (name, (read, write)) in enumerate(parts.items()):
            if is_null:
                read = np.linalg.qr(job.rng("nulls", number).normal(size=read.shape))[0]
                name, write = NULL_PREFIX + name, read.T
            within = None if decoder is None else _latents_within(decoder, write)
            about = Proposal(name, method, is_null, len(write), latents_within=within)
            proposed[name] = about, vars(Subspace(write, read, centres @ read))
    out.write(proposed)


def _firing_rates(rows: Rows) -> np.ndarray:
    fired, total = np.zeros(1), 0
    for shard in rows.shards:
        latents = rows.sparse(shard)[rows.index(shard).split == Split.FIT]
        fired = fired + np.bincount(latents.indices, minlength=latents.shape[1])
        total += latents.shape[0]
    return fired / total


def _centred_rows(job: Job, rows: Rows, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit rows and the rows before them, less their position's mean; and those means."""
    x, before, positions, follows = _fit_rows(job, rows, most)
    cells = np.arange(OWN_POSITIONS + 1)
    known = np.arange(len(x) + len(cells)) < len(x)
    padded = np.r_[x, np.zeros((len(cells), x.shape[1]), x.dtype)]
    own, earlier = (p.clip(0, OWN_POSITIONS) for p in (positions, positions - 1))
    centres = lookup(np.r_[own, cells], padded, known)[~known]
    return x - centres[own], (before - centres[earlier]) * follows[:, None], centres


def _fit_rows(job: Job, rows: Rows, most: int) -> list[np.ndarray]:
    """About `most` fit rows, drawn evenly from the dense shards.

    With them: the rows stored before them, their positions, and whether each follows that row.
    """
    total = sum(int((rows.index(shard).split == Split.FIT).sum()) for shard in rows.dense_shards)
    parts = []
    for shard in rows.dense_shards:
        index, dense = rows.index(shard), rows.dense(shard)
        drawn = job.rng("ica rows", shard).random(len(index)) < most / total
        at = np.flatnonzero(drawn & (index.split == Split.FIT))
        own, above = index[at], index[at - 1]
        follows = (own.chunk == above.chunk) & (own.position == above.position + 1)
        parts.append((dense[at], dense[at - 1], own.position, follows))
    return [np.concatenate(part) for part in zip(*parts, strict=True)]


def _latents_within(decoder: np.ndarray, write: np.ndarray) -> list[int]:
    """Latents with over half of their decoder row's squared length in the span, most first."""
    inside = np.square(decoder @ np.linalg.qr(write.T)[0].astype(decoder.dtype)).sum(1)
    shares = inside / np.einsum("ij,ij->i", decoder, decoder).clip(1e-12)
    return np.argsort(-shares)[: np.count_nonzero(shares > 0.5)].tolist()
