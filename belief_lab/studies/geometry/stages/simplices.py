"""Stages that try every K on candidates, and fit the leading ones again with care."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from belief_lab.runs import console
from belief_lab.runs.files import as_arrays, as_json
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.stats.archetypes import Frame
from belief_lab.stats.splits import Split
from belief_lab.studies.geometry.analysis_settings import AanetSettings
from belief_lab.studies.geometry.maths.candidates import Candidate, Subspace, candidate_of
from belief_lab.studies.geometry.maths.elbows import linear_rank
from belief_lab.studies.geometry.maths.evidence import Simplex
from belief_lab.studies.geometry.samples import draw_samples
from belief_lab.studies.geometry.stages import archetypes
from belief_lab.studies.geometry.stages.archetypes import Search
from belief_lab.studies.geometry.stages.proposals import Proposals

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Fitted:
    """A candidate with its simplex: all that is needed to test it on any corpus."""

    candidate: Candidate
    simplex: Simplex
    target_tokens: np.ndarray | None = None
    """Set once it has been tested, so that a confirmation predicts the same tokens."""

    def arrays(self) -> dict[str, np.ndarray]:
        targets = {} if self.target_tokens is None else {"target_tokens": self.target_tokens}
        version = {"format_version": np.array([FORMAT_VERSION])}
        return version | vars(self.candidate) | self.simplex.arrays() | targets

    @classmethod
    def of(cls, arrays: dict[str, np.ndarray]) -> Self:
        return cls(candidate_of(arrays), Simplex.of(arrays), arrays.get("target_tokens"))

    def state(self, features: np.ndarray) -> np.ndarray:
        """The linear coordinates that its simplex spans: (rows, features) → (rows, k − 1)."""
        return self.simplex.frame(features)[:, : self.simplex.network.k - 1]

    def decode(self, weights: np.ndarray) -> np.ndarray:
        """What each mixture writes to the residual stream: (rows, k) → (rows, width)."""
        return (self.simplex.features(weights) @ self.candidate.write).astype(np.float32)


class Searches(Stage):
    bank = as_json(dict[str, Search | str]).each()
    """By id, what the search found, or the reason why nothing can be fitted."""

    def read(self) -> dict[str, Search | str]:
        banks = [self.bank(file.stem).read() for file in sorted(self.path.glob("bank-*.json"))]
        return {name: found for bank in banks for name, found in bank.items()}


class Fits(Stage):
    file = as_arrays(Fitted).each()
    spread = as_json(cast(Any, float | None)).each()
    """How many edges the other restarts' vertices lie from the chosen one's."""


@stage("aanet_search", parallel="shards")
def search_simplices(
    job: Job, out: Searches, *, proposals: Proposals, ids: list[str], settings: AanetSettings
) -> None:
    """Every K for each of some candidates."""
    sizes = {p.id: p.n_features for p in proposals.listing() if p.id in ids}
    banks = _banks(sizes, settings.bank_size // ((settings.max_vertices - 1) * settings.restarts))
    for bank in console.track(job.to_do(banks, out.bank), "AANet banks"):
        candidates = proposals.load(banks[bank])
        features, reasons = _features(job, proposals, candidates, settings)
        found = archetypes.search(job, features, settings, bank) if features else {}
        for name, material in features.items():
            found[name] = replace(found[name], linear_rank=_rank(candidates[name], material))
        out.bank(bank).write({**found, **reasons})


def _rank(candidate: Candidate, material: archetypes.SplitFeatures) -> int | None:
    """A subspace was cut where its method saw an end, so that end is a gap too."""
    lengths = material.frame(material.fit).std(0)
    size = len(candidate.write) + isinstance(candidate, Subspace)
    return linear_rank(np.pad(lengths, (0, size - len(lengths))))


@stage("aanet_refit", parallel="shards")
def refit_simplices(
    job: Job, out: Fits, *, proposals: Proposals, ks: dict[str, int], settings: AanetSettings
) -> None:
    sizes = {p.id: p.n_features for p in proposals.listing() if p.id in ks}
    banks = _banks(sizes, settings.bank_size // settings.final_restarts)
    for bank in job.to_do(banks, lambda b: [*map(out.file, banks[b]), *map(out.spread, banks[b])]):
        candidates = proposals.load(banks[bank])
        features, _ = _features(job, proposals, candidates, settings)
        found = archetypes.refit(job, features, ks, settings, f"final-{bank}")
        for name, (simplex, spread) in found.items():
            out.file(name).write(Fitted(candidates[name], simplex))
            out.spread(name).write(spread)


def _banks(sizes: Mapping[str, int], most: int) -> dict[str, list[str]]:
    """Ids in banks of like size, since a bank is padded to its widest candidate."""

    def groups() -> Iterator[list[str]]:
        bank: list[str] = []
        for name in sorted(sizes, key=sizes.__getitem__):
            if bank and (len(bank) >= most or sizes[name] > 2 * sizes[bank[0]] + 16):
                yield bank
                bank = []
            bank.append(name)
        if bank:
            yield bank

    return {f"bank-{number:04d}": bank for number, bank in enumerate(groups())}


def _features(
    job: Job, proposals: Proposals, candidates: Mapping[str, Candidate], settings: AanetSettings
) -> tuple[dict[str, archetypes.SplitFeatures], dict[str, str]]:
    """Those that can be fitted, and why the others cannot."""
    most = dict.fromkeys((Split.FIT, Split.SELECT), settings.rows)
    features, reasons = {}, {}
    for name, sample in draw_samples(proposals.rows, candidates, most, job.seed).items():
        fit, select = (sample.of_split(split).features for split in most)
        if reason := archetypes.unfit(fit, select, candidates[name].write):
            reasons[name] = reason
        else:
            frame = Frame.fit(fit, candidates[name].write)
            features[name] = archetypes.SplitFeatures(fit, select, frame, sample.active_share)
    return features, reasons
