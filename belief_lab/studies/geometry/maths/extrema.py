"""The rows that anchor an AANet's vertices."""

from contextlib import suppress

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import ArpackNoConvergence, eigsh
from sklearn.neighbors import kneighbors_graph

from belief_lab.stats.simplex import barycentric

GRAPH_ROWS, NEIGHBOURS = 1500, 10
REACH, TIP = 0.1, 0.001
MUCH_LARGER = 1.1


def laplacian_extrema(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Rows at the far ends of a kNN graph of (rows, width), in order: K vertices take the first K.

    The first is the peak of the Fiedler vector. Each later one is the peak of the lowest
    eigenvector of the Laplacian with the earlier ones' rows and columns removed.
    """
    sample = rng.permutation(len(points))[:GRAPH_ROWS]
    graph = kneighbors_graph(points[sample], min(NEIGHBOURS, len(sample) - 1))
    matrix = csr_array(laplacian(graph.maximum(graph.T)))
    lowest, invert = _lowest_eigenvectors(matrix, 2, rng, invert=False)
    # The solver may or may not return the constant vector first.
    fiedler = next(v - v.mean() for v in lowest.T if v.var() * len(v) > 0.4)
    chosen = [int(np.abs(fiedler).argmax())]
    while len(chosen) < count:
        free = np.setdiff1d(np.arange(len(sample)), chosen)
        vector, invert = _lowest_eigenvectors(matrix[free][:, free], 1, rng, invert)
        chosen.append(int(free[np.abs(vector).argmax()]))
    return sample[chosen]


def far_rows(points: np.ndarray, count: int) -> list[int]:
    """Rows that span a large simplex: each is the farthest from the span of those before it."""
    chosen = [int(np.square(points - points.mean(0)).sum(1).argmax())]
    while len(chosen) < count:
        nearest = barycentric(points, points[chosen]) @ points[chosen]
        chosen.append(int(np.square(points - nearest).sum(1).argmax()))
    return chosen


def choose_anchors(points: np.ndarray, extrema: np.ndarray, far: np.ndarray) -> np.ndarray:
    """The graph's extrema (k, width), sharpened, unless k far rows span a much larger simplex.

    The graph of a clumpy cloud falls apart, and two of its extrema can then share a corner.
    """
    graph = sharpen(points, extrema)
    if not 2 < len(extrema) <= points.shape[1] + 1:
        return graph
    far = sharpen(points, far)
    volumes = [np.linalg.svdvals(anchors[1:] - anchors[0]).prod() for anchors in (graph, far)]
    return far if volumes[1] > MUCH_LARGER * volumes[0] else graph


def sharpen(points: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Walk each anchor of (k, width) to the tip of its corner.

    An eigenvector is flat near its peak, so the peak falls short of the corner. Each anchor moves
    to the mean of the few rows, among its nearest tenth, that weigh most on it.
    """
    anchors, squares = anchors.copy(), np.einsum("ij,ij->i", points, points)
    reach, tip = max(2, int(REACH * len(points))), max(1, round(TIP * len(points)))
    for _ in range(3):
        for k in range(len(anchors)):
            near = points[np.argpartition(squares - points @ (2 * anchors[k]), reach - 1)[:reach]]
            anchors[k] = near[np.argsort(-barycentric(near, anchors)[:, k])[:tip]].mean(0)
    return anchors


def _lowest_eigenvectors(
    matrix: csr_array, count: int, rng: np.random.Generator, invert: bool
) -> tuple[np.ndarray, bool]:
    """Also says whether the matrix was inverted, as the next one of this graph should then be.

    Lanczos' method is slow on a graph of chains or of several parts, which is quick to invert.
    """
    start = rng.random(matrix.shape[0])
    if not invert:
        with suppress(ArpackNoConvergence):
            return eigsh(matrix, count, which="SA", v0=start, tol=1e-3, maxiter=25)[1], False
    return eigsh(matrix.tocsc(), count, sigma=-1e-4, v0=start, tol=1e-6)[1], True
