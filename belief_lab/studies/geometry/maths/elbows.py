"""Choose K from loss curves, and the paper's filter on them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from belief_lab.studies.geometry.maths.k_subspaces import GAP

LOSS_FLOOR = 0.01
"""Gains below about this share of the variance do not earn a vertex."""
LEAST_FALL = 0.2
LEAST_AXIS = 0.1
"""An axis that is shorter than this share of the longest adds nothing to a rank."""
MOST_BEYOND = 0.25
"""And one that is longer than this is never left beyond a gap."""


@dataclass(frozen=True)
class Elbow:
    k: int
    strength: float
    falls: bool
    """By a fifth or more, and without rising before the elbow."""


def find_elbow(losses: Sequence[float] | np.ndarray, first_k: int) -> Elbow:
    """The point farthest below the chord, once K and the losses are scaled to [0, 1]."""
    curve = np.asarray(losses, float)
    if len(curve) < 3 or not np.ptp(curve):
        return Elbow(first_k + min(1, len(curve) - 1), 0.0, False)
    below = (np.linspace(curve[0], curve[-1], len(curve)) - curve) / np.ptp(curve)
    at = 1 + int(below[1:-1].argmax())
    falls = curve[-1] <= (1 - LEAST_FALL) * curve[0] and (np.diff(curve[: at + 1]) <= 0).all()
    return Elbow(first_k + at, max(0.0, float(below[at])), bool(falls))


def choose_vertices(losses: Sequence[float], most: int) -> Elbow:
    """Our K, from held-out losses for K = 2, 3, …, as shares of the variance.

    The curve starts at K = 1 (the mean, with loss 1), so that K = 2 can win. It is read on a log
    scale: the last vertex of a large simplex adds little variance, but it removes most of what
    was left. A cloud of d dimensions has at most d + 1 vertices, and gains nothing beyond `most`.
    """
    curve = np.minimum.accumulate(np.r_[1.0, losses])
    curve[most:] = curve[:most][-1]
    return find_elbow(np.log(curve + LOSS_FLOOR), 1)


def linear_rank(lengths: np.ndarray) -> int | None:
    """The axes before the last wide gap in some singular values, largest first; None if no gap."""
    wide = (lengths[:-1] > GAP * lengths[1:]) & (lengths[:-1] >= LEAST_AXIS * lengths[0])
    wide &= lengths[1:] < MOST_BEYOND * lengths[0]
    return int(np.flatnonzero(wide)[-1]) + 1 if wide.any() else None


def published_filter(reconstruction: Sequence[Elbow], penalty: Sequence[Elbow]) -> list[bool]:
    """For each cluster: both curves fall to elbows within 1, whose strengths stand out."""
    if not reconstruction:
        return []
    strengths = np.array([[e.strength for e in curves] for curves in (reconstruction, penalty)]).T
    scores = (strengths - strengths.mean(0)) / strengths.std(0).clip(1e-12)
    return [
        a.falls
        and b.falls
        and abs(a.k - b.k) <= 1
        and bool((z > 1).all() or (z > 3).any() or (a.k == b.k and (z > 0).all()))
        for a, b, z in zip(reconstruction, penalty, scores, strict=True)
    ]
