"""The directions of a stream that change most slowly along a text: time-lagged ICA."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from belief_lab.errors import require
from belief_lab.states.timeline import OWN_MEAN_ROWS, Timeline

Batches = Callable[[], Iterable[tuple[np.ndarray, Timeline]]]
"""Gives the same rows (rows, width) each time that it is called, a batch at a time."""
LEAST_AUTOCORRELATION = 0.1
CLEAR_GAP = 1.25
"""Between the rates at which two neighbouring directions forget."""


@dataclass(frozen=True)
class SlowDirections:
    """Slowest first. They are uncorrelated, and of unit variance, on the training rows."""

    read: np.ndarray
    """(width, directions)."""
    write: np.ndarray
    """(directions, width): what moves one and leaves all that is uncorrelated with it."""
    centres: np.ndarray
    """(positions, width). Later positions share the last."""
    autocorrelation: np.ndarray
    """On the other rows, averaged over the lags."""


def slow_directions(
    batches: Batches, lags: Sequence[int], components: int, count: int
) -> SlowDirections:
    """Whiten the leading components, and find where they most agree with their own future."""
    centres = position_means(batches)
    same, later = _covariances(batches, centres, lags, train=True)
    variances, axes = np.linalg.eigh(same)
    kept = np.flatnonzero(variances > 1e-8 * variances[-1])[-components:]
    require(len(kept), "The residual stream never varies at this site, but with position.")
    whiten = axes[:, kept] / np.sqrt(variances[kept])
    read = whiten @ np.linalg.eigh(whiten.T @ later @ whiten)[1][:, ::-1][:, : 2 * count]
    own, lagged = _covariances(batches, centres, lags, train=False, onto=read)
    autocorrelation = np.diag(lagged) / np.diag(own).clip(1e-12)
    order = np.argsort(-autocorrelation)[:count]
    return SlowDirections(read[:, order], read[:, order].T @ same, centres, autocorrelation[order])


def position_means(batches: Batches) -> np.ndarray:
    """The training rows' mean (positions, width). Later positions share the last."""
    sums: dict[int, np.ndarray] = {}
    for x, timeline in batches():
        for position in np.unique(timeline.positions[timeline.train]).tolist():
            own = x[timeline.train & (timeline.positions == position)]
            sums[position] = sums.get(position, 0) + np.r_[own.sum(0, dtype=float), len(own)]
    table = np.array([sums[position] for position in sorted(sums)])
    last = np.flatnonzero(table[:, -1] >= min(OWN_MEAN_ROWS, table[:, -1].max()))[-1]
    table[last] = table[last:].sum(0)
    nearest = np.searchsorted(sorted(sums), np.arange(sorted(sums)[last] + 1))
    return (table[:, :-1] / table[:, -1:])[nearest].astype(np.float32)


def _covariances(
    batches: Batches,
    centres: np.ndarray,
    lags: Sequence[int],
    train: bool,
    onto: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Of rows with themselves, and with those that follow at the lags, made symmetric."""
    same = later = np.zeros((1, 1), float)
    rows = pairs = 0
    for whole, timeline in batches():
        mine = timeline.train == train
        own = timeline[mine]
        x = whole[mine] - centres[own.positions.clip(max=len(centres) - 1)]
        x = x if onto is None else x @ onto.astype(x.dtype)
        following = np.zeros_like(x)
        for lag in lags:
            ahead = own.ahead(lag)
            following[ahead] += x[ahead + lag]
            pairs += len(ahead)
        same, later, rows = same + x.T @ x, later + x.T @ following, rows + len(x)
    return same / max(rows, 1), (later + later.T) / max(2 * pairs, 1)


def group_directions(autocorrelation: np.ndarray, most: int) -> list[range]:
    """Runs of up to `most` directions that end at a clear gap in how fast they forget.

    One variable may have several time scales, so while they fit, runs start from the slowest.
    """
    count = max(1, int((autocorrelation >= LEAST_AUTOCORRELATION).sum()))
    rates = -np.log(autocorrelation[:count].clip(1e-6, 1 - 1e-6))
    ends = [*(np.flatnonzero(rates[1:] > CLEAR_GAP * rates[:-1]) + 1).tolist(), count]
    return [
        range(end) if end <= most else range(start, min(end, start + most))
        for start, end in pairwise([0, *ends])
    ]
