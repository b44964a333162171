"""The one linear fitter: ridge regression from streamed moments, for many targets at once.

It minimises ‖xW + c − y‖² + α‖W‖² for x of (rows, inputs) and y of (rows, targets).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

RANK_TOLERANCE = 1e-10
PENALTIES = np.logspace(-6, 3, 19)
"""Those that are tried, as multiples of an input's mean sum of squares."""


@dataclass(frozen=True)
class Probe:
    weights: np.ndarray
    """(inputs, targets)."""
    bias: np.ndarray
    alpha: float

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return x @ self.weights + self.bias


@dataclass(frozen=True)
class Gram:
    """A centred xᵀx as its non-zero eigenvalues (rank,) and their vectors (inputs, rank)."""

    values: np.ndarray
    vectors: np.ndarray

    @classmethod
    def of(cls, product: np.ndarray) -> Self:
        values, vectors = np.linalg.eigh(product)
        kept = values > values.max(initial=0) * 1e-12
        return cls(values[kept], vectors[:, kept])

    @classmethod
    def of_rows(cls, centred: np.ndarray) -> Self:
        """By way of the rows' own products, where they are fewer than the inputs."""
        if centred.shape[1] <= len(centred):
            return cls.of(centred.T @ centred)
        dual = cls.of(centred @ centred.T)
        return cls(dual.values, centred.T @ dual.vectors / np.sqrt(dual.values))

    def solve(self, right: np.ndarray, alpha: float) -> np.ndarray:
        """(xᵀx + αI)⁻¹ @ right, of (inputs, targets). At α = 0, the solution of least norm."""
        values, along = self.values[:, None], self.vectors.T @ right
        if alpha:
            return (right - self.vectors @ (values / (values + alpha) * along)) / alpha
        return self.vectors @ (along * (values > RANK_TOLERANCE * values.max(initial=0)) / values)


@dataclass(frozen=True)
class Moments:
    """Means and centred products of some rows. Those of two batches add up with `+`."""

    rows: int
    x: np.ndarray
    y: np.ndarray
    xx: np.ndarray
    xy: np.ndarray
    yy: np.ndarray
    """(targets,): each one's own."""

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray) -> Self:
        x_mean, y_mean = x.mean(0, dtype=float), y.mean(0, dtype=float)
        x, y = x - x_mean, y - y_mean
        return cls(len(x), x_mean, y_mean, x.T @ x, x.T @ y, np.einsum("rt,rt->t", y, y))

    def __add__(self, other: Self) -> Self:
        rows, dx, dy = self.rows + other.rows, other.x - self.x, other.y - self.y
        share, weight = other.rows / rows, self.rows * other.rows / rows
        xx = self.xx + other.xx + np.outer(weight * dx, dx)
        xy = self.xy + other.xy + np.outer(weight * dx, dy)
        yy = self.yy + other.yy + weight * dy**2
        return type(self)(rows, self.x + share * dx, self.y + share * dy, xx, xy, yy)

    def fit(self, alpha: float) -> Probe:
        return self._probe(Gram.of(self.xx), alpha)

    def tune(self, held_out: Self) -> Probe:
        """The fit whose penalty leaves the least error on other rows."""
        gram, scale = Gram.of(self.xx), np.trace(self.xx) / len(self.xx) or 1
        probes = (self._probe(gram, float(scale * penalty)) for penalty in PENALTIES)
        return min(probes, key=lambda probe: held_out.errors(probe).sum())

    def errors(self, probe: Probe) -> np.ndarray:
        """Each target's sum of squared errors on these rows."""
        about_mean = self.yy + (probe.weights * (self.xx @ probe.weights - 2 * self.xy)).sum(0)
        return about_mean + self.rows * np.square(probe(self.x) - self.y)

    def _probe(self, gram: Gram, alpha: float) -> Probe:
        weights = gram.solve(self.xy, alpha)
        return Probe(weights, self.y - self.x @ weights, alpha)


def least_squares(x: np.ndarray, y: np.ndarray) -> Probe:
    return Moments.of(x, y).fit(0)
