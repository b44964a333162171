"""Stages that try every K on candidates, and fit the leading ones again with care."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self, cast

import numpy as np

from belief_lab.datamodules.rows import RowSource
from belief_lab.runs import console
from belief_lab.runs.files import File, as_arrays, as_json
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.stats.archetypes import Frame
from belief_lab.stats.splits import Split
from belief_lab.studies.geometry.analysis_settings import AanetSettings
from belief_lab.studies.geometry.maths.candidates import Candidate, Subspace, candidate_of
from belief_lab.studies.geometry.maths.elbows import linear_rank
from belief_lab.studies.geometry.maths.evidence import Simplex
from belief_lab.studies.geometry.samples import Pool, fill_pools
from belief_lab.studies.geometry.stages import archetypes
from belief_lab.studies.geometry.stages.archetypes import Search, SplitFeatures
from belief_lab.studies.geometry.stages.proposals import CandidatePool

FORMAT_VERSION = 1
FITTED_SPLITS = Split.FIT, Split.SELECT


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
    job: Job, out: Searches, *, proposals: CandidatePool, ids: list[str], settings: AanetSettings
) -> None:
    """Every K for each of some candidates."""
    sizes = {p.id: p.n_features for p in proposals.listing() if p.id in ids}
    banks = _banks(sizes, settings.bank_size // ((settings.max_vertices - 1) * settings.restarts))
    own = {bank: banks[bank] for bank in job.to_do(banks, out.bank)}
    for bank, candidates, features, reasons in _read_banks(job, proposals, own, settings):
        out.bank(bank).write(search_candidates(job, candidates, features, settings, bank) | reasons)


@stage("aanet_refit", parallel="shards")
def refit_simplices(
    job: Job, out: Fits, *, proposals: CandidatePool, ks: dict[str, int], settings: AanetSettings
) -> None:
    def files(bank: str) -> list[File]:
        return [file(name) for name in banks[bank] for file in (out.file, out.spread)]

    sizes = {p.id: p.n_features for p in proposals.listing() if p.id in ks}
    banks = _banks(sizes, settings.bank_size // settings.final_restarts)
    own = {bank: banks[bank] for bank in job.to_do(banks, files)}
    for bank, candidates, features, _ in _read_banks(job, proposals, own, settings):
        found = archetypes.refit(job, features, ks, settings, f"final-{bank}")
        for name, (simplex, spread) in found.items():
            out.file(name).write(Fitted(candidates[name], simplex))
            out.spread(name).write(spread)


def search_candidates(
    job: Job,
    candidates: Mapping[str, Candidate],
    features: Mapping[str, SplitFeatures],
    settings: AanetSettings,
    shard: str,
) -> dict[str, Search]:
    """Try every K on those that have features, in one bank."""
    found = archetypes.search(job, features, settings, shard) if features else {}
    return {
        name: replace(search, linear_rank=_rank(candidates[name], features[name]))
        for name, search in found.items()
    }


def split_features(
    rows: RowSource, candidates: Mapping[str, Candidate], settings: AanetSettings, seed: int
) -> tuple[dict[str, SplitFeatures], dict[str, str]]:
    """The features of those that can be fitted, and why the others cannot."""
    return _features(candidates, _pools(rows, candidates, settings, seed))


def _rank(candidate: Candidate, features: SplitFeatures) -> int | None:
    """A subspace was cut where its method saw an end, so that end is a gap too."""
    lengths = features.frame(features.fit).std(0)
    size = len(candidate.write) + isinstance(candidate, Subspace)
    return linear_rank(np.pad(lengths, (0, size - len(lengths))))


def _read_banks(
    job: Job, proposals: CandidatePool, banks: Mapping[str, list[str]], settings: AanetSettings
) -> Iterator[tuple[str, dict[str, Candidate], dict[str, SplitFeatures], dict[str, str]]]:
    """Each bank with its candidates and their `split_features`, from one pass over the shards."""
    candidates = proposals.load(chain.from_iterable(banks.values()))
    pools = _pools(proposals.rows, candidates, settings, job.seed)
    for bank in console.track(banks, "AANet banks"):
        own = {name: candidates[name] for name in banks[bank]}
        yield bank, own, *_features(own, pools)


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


def _pools(
    rows: RowSource, candidates: Mapping[str, Candidate], settings: AanetSettings, seed: int
) -> dict[str, Pool]:
    return fill_pools(rows, candidates, dict.fromkeys(FITTED_SPLITS, settings.rows), seed)


def _features(
    candidates: Mapping[str, Candidate], pools: Mapping[str, Pool]
) -> tuple[dict[str, SplitFeatures], dict[str, str]]:
    features, reasons = {}, {}
    for name, candidate in candidates.items():
        sample = pools[name].sample()
        fit, select = (sample.of_split(split).features for split in FITTED_SPLITS)
        if reason := archetypes.unfit(fit, select, candidate.write):
            reasons[name] = reason
        else:
            frame = Frame.fit(fit, candidate.write)
            features[name] = SplitFeatures(fit, select, frame, sample.active_share)
    return features, reasons
