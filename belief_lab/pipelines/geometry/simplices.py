"""Stages that fit a simplex to every candidate, and fit the leading ones again with care."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from belief_lab.datamodules.samples import draw_samples
from belief_lab.geometry.archetypes import Frame
from belief_lab.geometry.candidates import Candidate, candidate_of
from belief_lab.geometry.evidence import Simplex
from belief_lab.pipelines.geometry import fitting
from belief_lab.pipelines.geometry.proposals import Proposals
from belief_lab.runs import console
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.runs.store import is_whole, read_json, write_arrays, write_json
from belief_lab.settings.analysis import AanetSettings
from belief_lab.stats.splits import Split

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

    def decode(self, weights: np.ndarray) -> np.ndarray:
        """What each mixture writes to the residual stream: (rows, k) → (rows, width)."""
        return (self.simplex.features(weights) @ self.candidate.write).astype(np.float32)


@stage("aanet_search", version=2, parallel="shards")
def search_simplices(job: Job, *, proposals: Proposals, settings: AanetSettings) -> None:
    """Every K for every candidate. A bank's file maps ids to a `Search`, or to a reason."""
    sizes = {entry["id"]: entry["n_features"] for entry in proposals.listing()}
    banks = _banks(sizes, settings.bank_size // ((settings.max_vertices - 1) * settings.restarts))
    waiting = job.to_do(banks, lambda bank: job.path / f"{bank}.json")
    for bank in console.track(waiting, "AANet banks"):
        features, reasons = _features(job, proposals, proposals.load(banks[bank]), settings)
        found = fitting.search(job, features, settings, bank) if features else {}
        write_json(
            job.path / f"{bank}.json", found | {n: {"reason": r} for n, r in reasons.items()}
        )


@stage("aanet_refit", version=1, parallel="shards")
def refit_simplices(
    job: Job, *, proposals: Proposals, ks: dict[str, int], settings: AanetSettings
) -> None:
    """`<id>.safetensors` is a `Fitted`; a bank's file gives each id's spread over restarts."""
    sizes = {e["id"]: e["n_features"] for e in proposals.listing() if e["id"] in ks}
    banks = _banks(sizes, settings.bank_size // settings.final_restarts)
    for bank, ids in list(banks.items())[job.rank :: job.world_size]:
        files = [job.path / f"{bank}.json", *(job.path / f"{name}.safetensors" for name in ids)]
        if all(map(is_whole, files)):
            continue
        candidates = proposals.load(ids)
        features, _ = _features(job, proposals, candidates, settings)
        found = fitting.refit(job, features, ks, settings, f"final-{bank}")
        for name, (simplex, _) in found.items():
            fitted = Fitted(candidates[name], simplex)
            write_arrays(job.path / f"{name}.safetensors", fitted.arrays())
        write_json(files[0], {name: spread for name, (_, spread) in found.items()})


def read_banks(banks: Stage) -> dict[str, Any]:
    """By id, what either stage's banks recorded."""
    files = sorted(banks.path.glob("bank-*.json"))
    return {name: found for file in files for name, found in read_json(file).items()}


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
) -> tuple[dict[str, fitting.Features], dict[str, str]]:
    """Those that can be fitted, and why the others cannot."""
    most = dict.fromkeys((Split.FIT, Split.SELECT), settings.rows)
    features, reasons = {}, {}
    for name, sample in draw_samples(proposals.rows, candidates, most, job.seed).items():
        fit, select = (sample.of_split(split).features for split in most)
        if reason := fitting.unfit(fit, select, candidates[name].write):
            reasons[name] = reason
        else:
            frame = Frame.fit(fit, candidates[name].write)
            features[name] = fitting.Features(fit, select, frame, sample.active_share)
    return features, reasons
