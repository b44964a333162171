"""Scores of many predictions at once, and their spread over splits."""

from dataclasses import dataclass

import numpy as np
from scipy import stats


def r2(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """R² along the first axis of (rows, ...); 0 where the truth is constant."""
    total = ((truth - truth.mean(axis=0)) ** 2).sum(axis=0)
    varies = np.ptp(truth, axis=0) > 0
    return varies * (1 - ((truth - predicted) ** 2).sum(axis=0) / np.where(varies, total, 1))


def confusions(truth: np.ndarray, predicted: np.ndarray, n_tiers: int) -> np.ndarray:
    """Counts (draws, true tier, predicted tier) from two arrays of (rows, draws)."""
    draws = truth.shape[1]
    cells = (np.arange(draws) * n_tiers + truth) * n_tiers + predicted
    return np.bincount(cells.ravel(), minlength=draws * n_tiers**2).reshape(draws, n_tiers, -1)


def weighted_f1(counts: np.ndarray) -> np.ndarray:
    """Each tier's F1, weighted by its true rows, from (..., true tier, predicted tier)."""
    support = counts.sum(axis=-1)
    f1 = 2 * np.diagonal(counts, 0, -2, -1) / np.maximum(support + counts.sum(axis=-2), 1)
    return (f1 * support).sum(axis=-1) / support.sum(axis=-1)


def spread(by_split: np.ndarray) -> float | None:
    """The standard deviation over splits. They overlap, so it is not a standard error."""
    return float(np.std(by_split, ddof=1)) if len(by_split) > 1 else None


@dataclass(frozen=True)
class PairedGain:
    """A mean paired difference and its 95% interval."""

    mean: float
    low: float
    high: float


def paired_gain(
    ours: np.ndarray, baseline: np.ndarray, test_to_train: float, *, groups: int
) -> PairedGain:
    """The gain over a baseline on the same splits, with the corrected resampled t interval.

    Splits share training rows, so the variance of the mean is taken as
    (1 / splits + test rows / training rows) times the variance over splits (Nadeau and Bengio).
    More splits of a few groups bring nothing new, so the groups limit the degrees of freedom.
    """
    difference = np.asarray(ours) - np.asarray(baseline)
    error = difference.std(ddof=1) * np.sqrt(1 / len(difference) + test_to_train)
    mean, reach = difference.mean(), stats.t.ppf(0.975, min(len(difference), groups) - 1) * error
    return PairedGain(float(mean), float(mean - reach), float(mean + reach))
