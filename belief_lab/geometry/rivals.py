"""Simpler accounts of a cloud, which barycentric weights must improve on.

Each is a design matrix (rows, columns) for all rows, made from the rows that `train` marks.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.cluster import KMeans

from belief_lab.stats.regression import least_squares, principal_axes

KNOTS = 10
LANDMARKS = 600
SHORT_STEP = 0.3
"""In units of the cloud's root mean squared radius."""


def bent(values: np.ndarray, train: np.ndarray, knots: int = KNOTS) -> np.ndarray:
    """A basis for piecewise-linear functions of (rows,), with knots at its quantiles."""
    corners = np.quantile(values[train], np.arange(1, knots + 1) / (knots + 1))
    return np.c_[values, (values[:, None] - corners).clip(0)]


def best_direction(inputs: np.ndarray, targets: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Any function of the one linear summary that predicts most: reduced-rank regression."""
    predicted = least_squares(inputs[train], targets[train])(inputs)
    return bent(predicted @ principal_axes(predicted[train])[1][:, 0], train)


def along_curve(points: np.ndarray, train: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Any function of the place between the cloud's two ends, measured along paths within it.

    Long steps cost extra, so a path follows a curve however it bends. The place is continuous:
    it cannot snake through a filled shape, nor tell apart the two sides of a closed one.
    """
    landmarks = points[rng.permutation(np.flatnonzero(train))[:LANDMARKS]]

    def steps(starts: np.ndarray) -> np.ndarray:
        lengths = cdist(starts, landmarks)
        return lengths * (1 + lengths / SHORT_STEP) + 1e-7

    graph = csr_array(steps(landmarks))
    from_one = dijkstra(graph, indices=dijkstra(graph, indices=0).argmax())
    from_other = dijkstra(graph, indices=from_one.argmax())
    last = steps(points)
    return bent((last + from_one).min(1) - (last + from_other).min(1), train)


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
