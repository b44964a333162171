"""Resampling by group, and corrections for many tests."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from scipy.special import ndtri, stdtrit

Effect = Callable[[np.ndarray], np.ndarray]
"""From counts of the groups, (resamples, groups), to effects, (resamples,)."""


def group_sums(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Sum (rows, ...) within groups, in the order of their sorted ids: (groups, ...)."""
    ids, index = np.unique(groups, return_inverse=True)
    sums = np.zeros((len(ids), *values.shape[1:]))
    np.add.at(sums, index, values)
    return sums


def bootstrap_counts(n_groups: int, resamples: int, rng: np.random.Generator) -> np.ndarray:
    """How often each group is drawn in each resample: (resamples, groups)."""
    draws = rng.integers(n_groups, size=(resamples, n_groups))
    draws += np.arange(resamples)[:, None] * n_groups
    return np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape)


def bootstrap_interval(point: float, draws: np.ndarray, n_groups: int) -> tuple[float, float]:
    """95%. Percentiles lie too close when groups are few, so they are widened as Student's t is."""
    n = max(2, n_groups)
    widening = np.sqrt(n / (n - 1)) * stdtrit(n - 1, 0.975) / ndtri(0.975)
    low, high = point + widening * (np.quantile(draws, [0.025, 0.975]) - point)
    return float(low), float(high)


def least_share(gains: Sequence[np.ndarray], whole: np.ndarray, groups: np.ndarray) -> Effect:
    """The smallest of several gains as a share of a whole; each has a value for each row."""
    sums = group_sums(np.stack([*gains, whole], 1), groups)

    def effect(counts: np.ndarray) -> np.ndarray:
        totals = counts @ sums
        return totals[:, :-1].min(1) / totals[:, -1].clip(1e-12)

    return effect


def paired_effect(
    gains: Sequence[np.ndarray],
    groups: np.ndarray,
    rng: np.random.Generator,
    *,
    whole: np.ndarray | None = None,
    resamples: int = 2000,
) -> tuple[float, tuple[float, float]]:
    """The mean gain over the strongest control, or its share of a whole, and its 95% interval.

    There is a gain of (rows,) for each control. Whole groups are resampled.
    """
    effect = least_share(gains, np.ones(len(groups)) if whole is None else whole, groups)
    n = len(np.unique(groups))
    point = float(effect(np.ones((1, n)))[0])
    return point, bootstrap_interval(point, effect(bootstrap_counts(n, resamples, rng)), n)


def monte_carlo_p(as_extreme: np.ndarray) -> float:
    """(1 + hits) / (1 + draws): never zero, with a floor of 1 / (1 + draws)."""
    return float((1 + np.count_nonzero(as_extreme)) / (1 + len(as_extreme)))


def correct(
    p_values: Sequence[float | None], method: Literal["holm", "bonferroni"]
) -> list[float | None]:
    """Corrected p-values. A test that could not run stays None and still counts as a test."""
    from statsmodels.stats.multitest import multipletests

    if not p_values:
        return []
    adjusted = multipletests([1.0 if p is None else p for p in p_values], method=method)[1]
    return [None if p is None else float(q) for p, q in zip(p_values, adjusted, strict=True)]
