"""The claims of the tracking study. Each is a share, measured on test documents."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from belief_lab.stats.claims import Claim
from belief_lab.stats.regression import r2
from belief_lab.stats.resampling import paired_effect
from belief_lab.stats.splits import Split
from belief_lab.studies.tracking.maths.documents import ProbedRows
from belief_lab.studies.tracking.maths.readouts import select_error

NOTHING_LEFT = 1e-4
"""A rival that leaves less than this share of the variance is taken to be exact."""


@dataclass(frozen=True)
class Estimate:
    effect: float
    interval: tuple[float, float]
    """95%, from resampling whole documents or groups."""

    def claim(self, groups: int, margin: float) -> Claim:
        return Claim.of(self.effect, self.interval, groups, margin)


@dataclass(frozen=True)
class RivalComparison:
    """What a second reading removes of the best rival's squared error."""

    rival: str
    removed_by_model: float | None
    removed_by_untrained: float | None


def share(
    gain: np.ndarray, whole: np.ndarray, groups: np.ndarray, rng: np.random.Generator
) -> Estimate:
    """Σ gain / Σ whole over rows."""
    point, (low, high) = paired_effect([gain], groups, rng, whole=whole)
    return Estimate(point, (low, min(high, 1.0) if (gain <= whole).all() else high))


def held_out_r2(values: np.ndarray, rows: ProbedRows) -> float:
    return r2(rows.belief[rows.is_test], values[rows.is_test])


def r2_gain(
    values: np.ndarray, other: np.ndarray | None, rows: ProbedRows, rng: np.random.Generator
) -> Estimate:
    """The R² of a reading less that of another, or of the mean."""
    mean = rows.belief[rows.is_test].mean(0)
    ours, theirs, whole = (
        _errors(v, rows) for v in (values, mean if other is None else other, mean)
    )
    return share(theirs - ours, whole, rows.group[rows.is_test], rng)


def beyond_rivals(
    stream: np.ndarray,
    untrained: np.ndarray,
    rivals: Mapping[str, np.ndarray],
    rows: ProbedRows,
    margin: float,
    rng: np.random.Generator,
) -> tuple[Claim, RivalComparison]:
    """The share of error that the stream removes after the best rival.

    Any network's random features remove some. So the error to beat is that of the best rival
    helped by the untrained model, and the stream takes the untrained model's place. Should any
    rival do better alone on the test rows, its error is the one to beat.
    """
    name = min(rivals, key=lambda name: select_error(rivals[name], rows.belief, rows.split))
    if held_out_r2(rivals[name], rows) > 1 - NOTHING_LEFT:
        reason = f"the {name.replace('_', ' ')} alone gives the whole belief"
        nothing = Claim(effect=0.0, interval=(0.0, 0.0), p=1.0, passed=False, reason=reason)
        return nothing, RivalComparison(name, None, None)
    alone = _errors(rivals[name], rows)
    helped, ours = (_errors(_blend(rivals[name], v, rows), rows) for v in (untrained, stream))
    unaided = (_errors(values, rows) for values in (*rivals.values(), untrained))
    strongest = min(helped, *unaided, key=np.sum)
    found = share(strongest - ours, strongest, rows.group[rows.is_test], rng)
    removed = (float(1 - errors.sum() / alone.sum()) for errors in (ours, helped))
    return found.claim(rows.test_groups, margin), RivalComparison(name, *removed)


def _blend(rival: np.ndarray, other: np.ndarray, rows: ProbedRows) -> np.ndarray:
    """Along each axis of the rival's errors, go the part of the way that suits select rows.

    A free linear blend would overfit the few select texts, and magnify the small differences
    between the probes that read them and those that read the test rows.
    """
    select = rows.split == Split.SELECT
    errors, gap = (rows.belief - rival)[select], other - rival
    axes = np.linalg.eigh(errors.T @ errors)[1]
    errors, gap = errors @ axes, gap @ axes
    parts = (errors * gap[select]).sum(0) / np.square(gap[select]).sum(0).clip(1e-300)
    return rival + (parts.clip(0, 1) * gap) @ axes.T


def _errors(values: np.ndarray, rows: ProbedRows) -> np.ndarray:
    return np.square(rows.belief - values).sum(1)[rows.is_test]
