"""A split's centred training matrix, dense or sparse, shared by every fit on that split."""

from functools import cached_property

import numpy as np
from scipy import sparse

from belief_lab.errors import UserError
from belief_lab.probing.holdouts import Matrix
from belief_lab.stats.ridge import Gram

MAX_ITERATIONS = 5000


class Design:
    """X_c = X − mean, for training rows X of (rows, width). Sparse X is never made dense."""

    def __init__(self, x: Matrix, dtype: type = np.float64) -> None:
        self.x: Matrix = x.astype(dtype, copy=False)
        self.mean = np.asarray(self.x.mean(axis=0)).ravel()

    def apply(self, x: Matrix, weights: np.ndarray) -> np.ndarray:
        """(x − mean) @ weights, for any rows x and weights of (width, draws)."""
        product = x @ weights
        product -= self.mean @ weights
        return product

    def correlate(self, targets: np.ndarray) -> np.ndarray:
        """X_cᵀ @ targets, for targets of (rows, draws)."""
        return self.x.T @ (targets - targets.mean(axis=0))

    @cached_property
    def energies(self) -> np.ndarray:
        """The diagonal of X_cᵀX_c."""
        squares = np.asarray((self.x * self.x).sum(axis=0)).ravel()
        return (squares - self.x.shape[0] * self.mean**2).clip(0)

    @cached_property
    def gram(self) -> Gram:
        """Of dense rows."""
        return Gram.of_rows(self.x - self.mean)

    def solve(self, right: np.ndarray, alpha: float) -> np.ndarray:
        """(X_cᵀX_c + αI)⁻¹ @ right, for right of (width, draws)."""
        if sparse.issparse(self.x):
            return self._conjugate_gradients(right, alpha)
        return self.gram.solve(right, alpha)

    def ridge(self, targets: np.ndarray, alpha: float) -> np.ndarray:
        """Ridge weights (width, draws) for each column of targets, with a free intercept."""
        return self.solve(self.correlate(targets), alpha)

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
