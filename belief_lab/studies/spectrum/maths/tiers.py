"""Ordered tiers from scores alone."""

import numpy as np

from belief_lab.studies.spectrum.maths.holdouts import MIN_TIER_ROWS


def quantile_tiers(score: np.ndarray, count: int) -> tuple[np.ndarray, list[str]]:
    """Up to `count` bins of like size, and their names. Equal scores always share a bin.

    Each cut goes to the gap between distinct scores that is nearest to its quantile, so ties
    can leave fewer bins than were asked for.
    """
    values, sizes = np.unique(score, return_counts=True)
    below = np.cumsum(sizes)[:-1]
    gaps = np.arange(len(below))
    if len(values) > count:
        wanted = np.arange(1, count) * len(score) / count
        gaps = np.unique(np.abs(below[:, None] - wanted).argmin(axis=0))
    cuts, filled = [], 0
    for gap in gaps:
        if min(below[gap] - filled, len(score) - below[gap]) >= MIN_TIER_ROWS:
            cuts.append(values[gap])
            filled = below[gap]
    tier = np.searchsorted(cuts, score)
    ends = [(values.min(), values.max()) for values in (score[tier == n] for n in np.unique(tier))]
    digits = digits_to_tell_apart(np.ravel(ends))
    return tier, [_span(*pair, digits) for pair in ends]


def digits_to_tell_apart(values: np.ndarray) -> int:
    """The fewest significant digits, from four, at which unequal values print differently."""
    distinct = np.unique(values)
    return next(n for n in range(4, 18) if len({f"{v:.{n}g}" for v in distinct}) == len(distinct))


def _span(least: float, most: float, digits: int) -> str:
    low, high = (f"{value:.{digits}g}".replace("-", "−") for value in (least, most))
    return low if low == high else f"{low} to {high}"
