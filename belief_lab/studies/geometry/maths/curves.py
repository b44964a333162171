"""A cloud as one open curve: whether it could be one, and each row's place along it."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist

from belief_lab.stats.ridge import least_squares

LANDMARKS = 600
SHORT_STEP = 0.3
"""In units of the cloud's root mean squared radius."""
SEGMENTS, REFITS = 11, 2
CLEAR_LEAD = 0.25
"""By which a row's second weight must exceed its third, to head for that vertex."""
LEAST_TRAFFIC, LEAST_ROWS = 1 / 3, 3
"""On each way between vertices: as a share of the mean over all ways, and as a count."""


def is_closed(weights: np.ndarray) -> bool:
    """Whether rows head from every vertex for every other, given linear weights (rows, k ≥ 3).

    An open curve leaves some way unused. A cloud that uses them all mixes every pair of states,
    even if it keeps to the edges, where a curve cut open at any point could trace it.
    """
    k, order = weights.shape[1], np.argsort(-weights, axis=1)
    second, third = np.take_along_axis(weights, order[:, 1:3], axis=1).T
    start, goal = order[second - third > CLEAR_LEAD, :2].T
    ways = np.bincount(start * k + goal, minlength=k * k)[~np.eye(k, dtype=bool).ravel()]
    return bool(ways.min() >= max(LEAST_TRAFFIC * ways.mean(), LEAST_ROWS))


def place_on_curve(points: np.ndarray, train: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each row's distance along a principal curve through the rows that `train` marks."""
    place = _between_ends(points, points[rng.permutation(np.flatnonzero(train))[:LANDMARKS]])
    for _ in range(REFITS):
        knots = np.quantile(place[train], np.linspace(0, 1, SEGMENTS + 1))
        on_rows, on_knots = ((p[:, None] - knots[:-1]).clip(0) for p in (place[train], knots))
        place = _project(points, least_squares(on_rows, points[train])(on_knots))
    return place


def _between_ends(points: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """A first guess. Long steps cost extra, so paths follow the cloud however it bends."""

    def steps(starts: np.ndarray) -> np.ndarray:
        lengths = cdist(starts, landmarks)
        return lengths * (1 + lengths / SHORT_STEP) + 1e-7

    graph = csr_array(steps(landmarks))
    from_one = dijkstra(graph, indices=dijkstra(graph, indices=0).argmax())
    from_other = dijkstra(graph, indices=from_one.argmax())
    last = steps(points)
    return (last + from_one).min(1) - (last + from_other).min(1)


def _project(points: np.ndarray, joints: np.ndarray) -> np.ndarray:
    """The distance along a chain of segments to its nearest point."""
    starts, segments = joints[:-1], np.diff(joints, axis=0)
    lengths = np.linalg.norm(segments, axis=1).clip(1e-9)
    along = (points @ segments.T - (starts * segments).sum(1)) / lengths
    within = along.clip(0, lengths)
    nearest = (cdist(points, starts, "sqeuclidean") - along**2 + (along - within) ** 2).argmin(1)
    return (lengths.cumsum() - lengths)[nearest] + within[np.arange(len(points)), nearest]
