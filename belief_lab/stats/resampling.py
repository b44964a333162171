"""Resampling by group, and corrections for many tests."""

from collections.abc import Sequence
from typing import Literal

import numpy as np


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


def mean_interval(
    values: np.ndarray, groups: np.ndarray, rng: np.random.Generator, resamples: int = 2000
) -> tuple[float, float]:
    """A 95% percentile interval for the mean of (rows,), resampling whole groups."""
    sums = group_sums(np.c_[values, np.ones(len(values))], groups)
    totals = bootstrap_counts(len(sums), resamples, rng) @ sums
    low, high = np.quantile(totals[:, 0] / totals[:, 1], [0.025, 0.975])
    return float(low), float(high)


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
