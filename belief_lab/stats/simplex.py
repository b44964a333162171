"""Regular simplices, barycentric coordinates, and views of them in the plane."""

import numpy as np
from scipy.linalg import helmert, orthogonal_procrustes
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist, pdist


def regular_simplex(k: int) -> np.ndarray:
    """Vertices (k, k − 1), centred, each at distance 1 from the origin."""
    return helmert(k).T * np.sqrt(k / (k - 1))


def barycentric(points: np.ndarray, vertices: np.ndarray) -> np.ndarray:
    """Weights (rows, k) that sum to 1 and give each point's projection onto the vertices' span."""
    rest = (points - vertices[0]) @ np.linalg.pinv(vertices[1:] - vertices[0])
    return np.c_[1 - rest.sum(1), rest]


def polygon(k: int) -> np.ndarray:
    """Where k vertices are drawn: (k, 2), the first on top. For k = 3 it is the ternary plot."""
    angles = np.pi / 2 + 2 * np.pi * np.arange(k) / k
    return np.c_[np.cos(angles), np.sin(angles)]


def belief_plane(beliefs: np.ndarray, is_simplex: bool) -> np.ndarray:
    """Beliefs (rows, states) as points to draw: within a polygon, or a Bloch Walk's disc."""
    return beliefs @ polygon(beliefs.shape[1]) if is_simplex else beliefs[:, 1:3]


def vertex_errors(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Distances between vertices matched one to one, as shares of the truth's mean edge."""
    distances = cdist(found, truth)
    return distances[linear_sum_assignment(distances)] / pdist(truth).mean()


def alignment_error(weights: np.ndarray, beliefs: np.ndarray) -> float:
    """How far fitted vertices lie from the true states, in edges, after a Procrustes fit.

    Both (rows, k) tables are drawn in a regular simplex; the rotation, scale and shift that best
    carry the fitted points onto the true ones are then applied to the fitted vertices.
    """
    corners = regular_simplex(weights.shape[1])
    fitted, true = weights @ corners, beliefs @ corners
    centred = fitted - fitted.mean(0)
    rotation, overlap = orthogonal_procrustes(centred, true - true.mean(0))
    scale = overlap / np.square(centred).sum()
    moved = scale * (corners - fitted.mean(0)) @ rotation + true.mean(0)
    return float(vertex_errors(moved, corners).mean())
