"""The tightest simplex and the tightest ellipsoid around a cloud, in linear coordinates."""

from collections.abc import Callable
from dataclasses import dataclass
from math import lgamma, log, pi
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from belief_lab.stats.archetypes import to_weights
from belief_lab.stats.simplex import regular_simplex
from belief_lab.studies.geometry.maths.extrema import far_rows
from belief_lab.studies.geometry.maths.k_subspaces import GAP

COVERAGE = 0.95
SOFTNESS = (0.15, 0.04)
"""Of a shape's wall while it is fitted, in radii: first soft, then firm."""
FITTED_ROWS = 2500

Gauge = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def simplex_gauge(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far the regular simplex must grow to hold each of (rows, d), and the gradient of that."""
    normals = -z.shape[1] * regular_simplex(z.shape[1] + 1)
    heights = z @ normals.T
    face = heights.argmax(1)
    return heights[np.arange(len(z)), face], normals[face]


def ball_gauge(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.sqrt(np.einsum("ij,ij->i", z, z) + 1e-12)
    return lengths, z / lengths[:, None]


@dataclass(frozen=True)
class Hulls:
    """Affine maps (d + 1, d), bias last, from a frame's first d = K − 1 axes to standard shapes."""

    simplex: np.ndarray
    ellipsoid: np.ndarray

    @classmethod
    def fit(cls, points: np.ndarray, vertices: np.ndarray) -> Self:
        """points: (rows, width) on their principal axes. vertices: a first guess, (k, width).

        A cloud of fewer than k − 1 dimensions gets the largest simplex that it has room for.
        """
        d = min(len(vertices) - 1, points.shape[1])
        scale = np.r_[points[:, :d].std(0).clip(1e-9), 1]
        x = _with_bias(points[:FITTED_ROWS, :d]) / scale
        whitening = np.eye(d + 1, d)
        guesses = [vertices[: d + 1, :d] / scale[:d], x[far_rows(x[:, :d], d + 1), :d]]
        starts = [np.linalg.pinv(_with_bias(v)) @ regular_simplex(d + 1) for v in guesses]
        starts = [s for s in starts if np.linalg.matrix_rank(s[:d]) == d] or [whitening]
        simplex = min((_tighten(x, s, simplex_gauge) for s in starts), key=lambda fit: fit[0])[1]
        ellipsoid = _tighten(x, whitening, ball_gauge)[1]
        return cls(simplex / scale[:, None], ellipsoid / scale[:, None])

    @property
    def d(self) -> int:
        return self.simplex.shape[1]

    def log_sizes(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row, log volume / d of the simplex and of the ellipsoid that just hold it."""
        d, x = self.d, _with_bias(points[:, : self.d])
        corners = regular_simplex(d + 1)
        simplex = np.linalg.slogdet(corners[1:] - corners[0])[1] - lgamma(d + 1)
        ball = d / 2 * log(pi) - lgamma(d / 2 + 1)

        def sizes(affine: np.ndarray, gauge: Gauge, unit: float) -> np.ndarray:
            grown = np.log(gauge(x @ affine)[0].clip(1e-12))
            return grown + (unit - np.linalg.slogdet(affine[:d])[1]) / d

        return sizes(self.simplex, simplex_gauge, simplex), sizes(self.ellipsoid, ball_gauge, ball)

    def flatness(self, squares: np.ndarray) -> np.ndarray:
        """The log of the shortest axis within the span, over GAP times the longest beyond it.

        `squares` is (..., width): a cloud's sum of squares along each axis of the frame. GAP is
        the one that ends a rank in k-subspace clustering.
        """
        within, beyond = squares[..., : self.d].min(-1), squares[..., self.d :].max(-1, initial=0)
        return np.log(within.clip(1e-12) / beyond.clip(1e-12)) / 2 - log(GAP)

    def weights(self, points: np.ndarray) -> np.ndarray:
        """Linear barycentric weights: (rows, k)."""
        z = _with_bias(points[:, : self.d]) @ self.simplex
        return z @ to_weights(self.d + 1) + 1 / (self.d + 1)

    def vertices(self) -> np.ndarray:
        """(k, d)."""
        shifted = regular_simplex(self.d + 1) - self.simplex[-1]
        return shifted @ np.linalg.pinv(self.simplex[:-1])

    def misfit(self, points: np.ndarray) -> np.ndarray:
        """Each row's squared distance from the simplex, within its span and out of it."""
        inside = onto_simplex(self.weights(points)) @ self.vertices()
        return np.square(points[:, : self.d] - inside).sum(1) + (points[:, self.d :] ** 2).sum(1)


def onto_simplex(weights: np.ndarray) -> np.ndarray:
    """The nearest probability vector to each row."""
    sums = np.sort(weights, axis=1)[:, ::-1].cumsum(1)
    shift = ((sums - 1) / np.arange(1, weights.shape[1] + 1)).max(1, keepdims=True)
    return (weights - shift).clip(0)


def _with_bias(points: np.ndarray) -> np.ndarray:
    return np.c_[points, np.ones(len(points))]


def _tighten(x: np.ndarray, start: np.ndarray, gauge: Gauge) -> tuple[float, np.ndarray]:
    """Minimise log volume / d + mean softplus(gauge − 1) / (1 − COVERAGE) over affine maps."""
    d = start.shape[1]
    affine = start / max(np.quantile(gauge(x @ start)[0], COVERAGE), 1e-3)

    def objective(flat: np.ndarray, softness: float) -> tuple[float, np.ndarray]:
        current = flat.reshape(start.shape)
        lengths, slopes = gauge(x @ current)
        beyond, price = (lengths - 1) / softness, 1 / (len(x) * (1 - COVERAGE))
        value = price * softness * np.logaddexp(0, beyond).sum()
        gradient = price * x.T @ (expit(beyond)[:, None] * slopes)
        gradient[:d] -= np.linalg.pinv(current[:d]).T / d
        return value - np.linalg.slogdet(current[:d])[1] / d, gradient.ravel()

    for softness in SOFTNESS:
        found = minimize(
            objective,
            affine.ravel(),
            (softness,),
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": 60, "ftol": 1e-5},
        )
        affine = found.x.reshape(start.shape)
    return float(found.fun), affine
