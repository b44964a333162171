"""A split's centred training matrix, dense or sparse, shared by every fit on that split."""

from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from belief_lab.errors import UserError
from belief_lab.stats.arrays import Matrix
from belief_lab.stats.ridge import Gram

MAX_ITERATIONS = 5000
MAX_SPECTRAL = 2048
"""With more rows and more columns than this, eigenvectors cost dozens of Cholesky factors."""
SINGLE_CONDITION = 1e6
"""The largest condition number that is factored in single precision."""


def is_large(x: Matrix) -> bool:
    return not sparse.issparse(x) and min(x.shape) > MAX_SPECTRAL


class Design:
    """X_c = X − mean, for training rows X of (rows, width). Sparse X is never made dense."""

    def __init__(self, x: Matrix, dtype: type | None = None) -> None:
        self.large = is_large(x)
        self.spectral = not self.large and not sparse.issparse(x)
        """Whether one decomposition serves every penalty."""
        self.x: Matrix = x.astype(dtype or (np.float32 if self.large else np.float64), copy=False)
        self.mean = np.asarray(self.x.mean(axis=0, dtype=float), self.x.dtype).ravel()
        self._factors: dict[float, tuple[np.ndarray, bool]] = {}

    def apply(self, x: Matrix, weights: np.ndarray) -> np.ndarray:
        """(x − mean) @ weights, for any rows x and weights of (width, draws)."""
        weights = weights.astype(self.x.dtype, copy=False)
        product = x @ weights
        product -= self.mean @ weights
        return product

    def correlate(self, targets: np.ndarray) -> np.ndarray:
        """X_cᵀ @ targets, for targets of (rows, draws)."""
        return ((targets - targets.mean(axis=0)).astype(self.x.dtype, copy=False).T @ self.x).T

    @cached_property
    def energies(self) -> np.ndarray:
        """The diagonal of X_cᵀX_c."""
        if isinstance(self.x, np.ndarray):
            centred = self.x - self.mean
            return np.einsum("rw,rw->w", centred, centred)
        return ((self.x * self.x).sum(axis=0) - self.x.shape[0] * self.mean**2).clip(0)

    @cached_property
    def gram(self) -> Gram:
        """Of dense rows."""
        return Gram.of_rows(self.x - self.mean.astype(float))

    @cached_property
    def principal(self) -> np.ndarray:
        """Dense rows on their principal axes: (rows, rank)."""
        return self.apply(self.x, self.gram.vectors)

    @property
    def least_alpha(self) -> float:
        """The lowest penalty that is solved quickly."""
        return float(self.energies.sum()) / SINGLE_CONDITION if self.large else 0.0

    def solve(self, right: np.ndarray, alpha: float) -> np.ndarray:
        """(X_cᵀX_c + αI)⁻¹ @ right, for right of (width, draws)."""
        if sparse.issparse(self.x):
            return self._conjugate_gradients(right, alpha)
        if self.spectral or alpha < self.least_alpha:
            return self.gram.solve(right, alpha)
        if not self._wide:
            return self._divide(right, alpha)
        return (right - self.correlate(self._divide(self.apply(self.x, right), alpha))) / alpha

    def ridge(self, targets: np.ndarray, alpha: float) -> np.ndarray:
        """Ridge weights (width, draws) for each column of targets, with a free intercept."""
        if self.large and self._wide and alpha >= self.least_alpha:
            return self.correlate(self._divide(targets - targets.mean(axis=0), alpha))
        return self.solve(self.correlate(targets), alpha)

    @property
    def _wide(self) -> bool:
        return self.x.shape[1] > self.x.shape[0]

    @cached_property
    def product(self) -> np.ndarray:
        """The smaller of X_cᵀX_c and X_cX_cᵀ, for dense rows."""
        centred = self.x - self.mean
        return centred @ centred.T if self._wide else centred.T @ centred

    def _divide(self, right: np.ndarray, alpha: float) -> np.ndarray:
        """(product + αI)⁻¹ @ right. The latest factor is kept."""
        if alpha not in self._factors:
            shifted = self.product.copy().T  # symmetric, and now in LAPACK's order
            shifted[np.diag_indices_from(shifted)] += alpha
            factor = linalg.cho_factor(shifted, lower=True, overwrite_a=True, check_finite=False)
            self._factors = {alpha: factor}
        right = right.astype(self.x.dtype)
        return linalg.cho_solve(self._factors[alpha], right, check_finite=False).astype(float)

    def _conjugate_gradients(self, right: np.ndarray, alpha: float) -> np.ndarray:
        """All columns at once, which SciPy's solver cannot do."""
        solution, residual, direction = np.zeros_like(right), right.copy(), right.copy()
        size = np.einsum("wd,wd->d", residual, residual)
        goal, tiny = size * 1e-12, np.finfo(size.dtype).tiny
        for _ in range(MAX_ITERATIONS):
            if (size <= goal).all():
                return solution
            image = self.correlate(self.x @ direction)
            image += alpha * direction
            step = size / (np.einsum("wd,wd->d", direction, image) + tiny)
            solution += step * direction
            residual -= step * image
            size, earlier = np.einsum("wd,wd->d", residual, residual), size
            direction *= size / (earlier + tiny)
            direction += residual
        raise UserError(f"Ridge did not converge with probes.alpha {alpha}; raise it.")
