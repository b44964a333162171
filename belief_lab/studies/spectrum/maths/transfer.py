"""Does a frozen probe read the ratings of another file?"""

from dataclasses import dataclass

import numpy as np

from belief_lab.stats.resampling import bootstrap_counts, bootstrap_interval, group_sums
from belief_lab.studies.spectrum.maths.holdouts import Ratings
from belief_lab.studies.spectrum.maths.metrics import r2

RESAMPLES, AT_ONCE = 2000, 100
MIN_GROUPS = 5
NEARLY_ONE = 1 - 1e-12


@dataclass(frozen=True)
class Agreement:
    r: float
    """Pearson's correlation, which no change of scale affects; 0 for a constant prediction."""
    interval: tuple[float, float] | None
    """95%, for r, from resampling the other file's groups. None if they are too few."""
    r2: float
    """With each file's ratings in its own standard units. Unlike r², it counts bias as error."""


def agreement(
    predicted: np.ndarray, trained_on: np.ndarray, other: Ratings, rng: np.random.Generator
) -> Agreement:
    """Of predictions (rows,), on the scale of the scores `trained_on`, with another file's."""
    x = (predicted - trained_on.mean()) / trained_on.std()
    y = (other.score - other.score.mean()) / other.score.std()
    centred = x - np.median(x)
    terms = np.c_[np.ones(len(x)), centred, y, centred**2, y**2, centred * y]
    sums = group_sums(terms, other.group)
    r, groups = float(_correlation(sums.sum(axis=0))), len(sums)
    if groups < MIN_GROUPS:
        return Agreement(r, None, float(r2(y, x)))
    draws = [bootstrap_counts(groups, AT_ONCE, rng) @ sums for _ in range(RESAMPLES // AT_ONCE)]
    z = np.arctanh(np.r_[r, _correlation(np.concatenate(draws).T)].clip(-NEARLY_ONE, NEARLY_ONE))
    low, high = np.tanh(bootstrap_interval(z[0], z[1:], groups))
    return Agreement(r, (float(low), float(high)), float(r2(y, x)))


def _correlation(sums: np.ndarray) -> np.ndarray:
    x, y, xx, yy, xy = sums[1:] / sums[0]
    return (xy - x * y) / np.sqrt(((xx - x**2) * (yy - y**2)).clip(1e-24))
