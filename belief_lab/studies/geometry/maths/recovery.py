"""Scores against known beliefs. They judge a method, and never choose its settings."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csc_array, csr_array

from belief_lab.stats.arrays import Absent
from belief_lab.stats.regression import r2
from belief_lab.stats.ridge import least_squares


@dataclass(frozen=True)
class Match:
    name: str
    candidate: str | None
    r2: float
    leakage: float | None
    """The candidate's mean R² for the other components."""


@dataclass(frozen=True)
class Recovery:
    mean_r2: float
    mean_leakage: float | None
    components: list[Match]
    unscored: Absent[dict[str, str]] = None
    """Components that are left out of the means, each with the reason."""


def belief_r2(x: np.ndarray, beliefs: Mapping[str, np.ndarray], train: np.ndarray) -> np.ndarray:
    """Held-out R² of each component's belief from (rows, features): (components,)."""
    joined = np.hstack(list(beliefs.values()))
    predicted = least_squares(x[train], joined[train])(x[~train])
    ends = np.cumsum([b.shape[1] for b in beliefs.values()])[:-1]
    pairs = zip(beliefs.values(), np.split(predicted, ends, axis=1), strict=True)
    return np.array([r2(truth[~train], guess) for truth, guess in pairs])


def match(scores: Mapping[str, np.ndarray], names: list[str]) -> Recovery:
    """Pair candidates, given by their `belief_r2`, with components one to one.

    A component that is left without a candidate scores 0.
    """
    ids, table = list(scores), np.reshape(list(scores.values()), (len(scores), len(names)))
    matches = [Match(name, None, 0.0, None) for name in names]
    for row, column in zip(*linear_sum_assignment(table, maximize=True), strict=True):
        others = np.delete(table[row], column).clip(0)
        leakage = float(others.mean()) if len(others) else None
        matches[column] = Match(names[column], ids[row], float(table[row, column]), leakage)
    leakages = [m.leakage for m in matches if m.leakage is not None]
    mean_leakage = float(np.mean(leakages)) if leakages else None
    return Recovery(float(np.mean([m.r2 for m in matches])), mean_leakage, matches)


def state_accuracy(weights: np.ndarray, beliefs: np.ndarray, train: np.ndarray) -> float:
    """How often the likeliest state, read linearly from the weights, is the true likeliest."""
    read = least_squares(weights[train], beliefs[train])(weights[~train])
    return float(np.mean(read.argmax(1) == beliefs[~train].argmax(1)))


def densities(plane: np.ndarray, latents: csc_array, bins: int) -> np.ndarray:
    """Summed activations over a grid on [−1, 1]²: (latents, y, x); −1 where no row is."""
    x, y = ((plane + 1) / 2 * bins).astype(int).clip(0, bins - 1).T
    cells = csr_array((np.ones(len(x)), (y * bins + x, np.arange(len(x)))), (bins**2, len(x)))
    sums = np.where(cells.sum(1)[:, None], (cells @ latents).toarray(), -1)
    return sums.T.reshape(-1, bins, bins)
