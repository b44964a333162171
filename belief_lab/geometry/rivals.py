"""Simpler accounts of a cloud, which barycentric weights must improve on.

Each is a design matrix (rows, columns) for all rows, made from the rows that `train` marks.
"""

from itertools import combinations

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.cluster import KMeans

from belief_lab.stats.regression import least_squares, principal_axes

KNOTS = 10


def bent(values: np.ndarray, train: np.ndarray) -> np.ndarray:
    """A basis for piecewise-linear functions of (rows,), with knots at its quantiles."""
    corners = np.quantile(values[train], np.arange(1, KNOTS + 1) / (KNOTS + 1))
    return np.c_[values, (values[:, None] - corners).clip(0)]


def best_directions(
    inputs: np.ndarray, targets: np.ndarray, train: np.ndarray, count: int
) -> np.ndarray:
    """Any function of each of the linear summaries that predict most, and their products."""
    predicted = least_squares(inputs[train], targets[train])(inputs)
    centred = predicted - predicted[train].mean(0)
    summaries = (centred @ principal_axes(predicted[train])[1][:, :count]).T
    products = [one * other for one, other in combinations(summaries, 2)]
    return np.column_stack([*(bent(summary, train) for summary in summaries), *products])


def star(weights: np.ndarray) -> np.ndarray:
    """The nearest vertex and the nearness to it: separate rays, each with an intensity."""
    nearest = nearest_vertex(weights)
    return np.c_[nearest, nearest * weights]


def nearest_vertex(weights: np.ndarray) -> np.ndarray:
    return np.eye(weights.shape[1])[weights.argmax(1)]


def hard_states(
    points: np.ndarray, count: int, train: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The chance of each of `count` hard states, if the cloud were those states seen in noise."""
    count = min(count, len(np.unique(points[train], axis=0)))
    states = KMeans(count, n_init=4, random_state=rng.integers(2**31)).fit(points[train])
    variance = max(states.inertia_ / points[train].size, 1e-9)
    return softmax(-cdist(points, states.cluster_centers_, "sqeuclidean") / (2 * variance), axis=1)
