"""Multinomial logistic regression for many labellings of the same rows at once.

For each labelling this minimises scikit-learn's objective, Σ cross-entropy + ‖W‖² / 2C with a
free intercept, by preconditioned nonlinear conjugate gradients. Dense rows are first turned to
their principal axes. There the Hessian of a shuffled labelling is nearly diagonal, so a few
iterations suffice, and each is two matrix products for all labellings together.
"""

import numpy as np
from scipy import sparse

from belief_lab.errors import require
from belief_lab.stats.arrays import Matrix
from belief_lab.studies.spectrum.maths.design import MAX_ITERATIONS, Design

CHUNK_VALUES = 2**21
LOSS_TOLERANCE = 1e-8
"""Stop when the loss per row is about this close to its minimum."""
PATH_TOLERANCE, PATH_ITERATIONS = 1e-4, 100
"""Rougher fits are enough to compare penalties."""


def logistic_logits(
    design: Design, x_test: Matrix, tiers: np.ndarray, n_tiers: int, c: float
) -> np.ndarray:
    """Test logits (test rows, tiers, draws) of a fit to each column of `tiers` (rows, draws)."""
    x_train = design.x
    if not sparse.issparse(x_train):
        x_train, x_test = design.principal, design.apply(x_test, design.gram.vectors)
    compact, x_test = Design(x_train, np.float32), x_test.astype(np.float32)
    at_once = max(1, CHUNK_VALUES // (max(x_train.shape) * n_tiers))
    logits = []
    for start in range(0, tiers.shape[1], at_once):
        weights, bias, converged = _fit(compact, tiers[:, start : start + at_once], n_tiers, c)
        require(converged, f"The logistic null did not converge with probes.c {c}; lower it.")
        logits.append(_logits(compact, x_test, weights) + bias)
    return np.concatenate(logits, axis=2)


class LogisticPath:
    """Fits of one labelling (rows,) at one C after another, each starting from the last."""

    def __init__(self, x: Matrix, tier: np.ndarray, n_tiers: int) -> None:
        self.design, self.tiers, self.n_tiers = Design(x, np.float32), tier[:, None], n_tiers
        self.last: tuple[np.ndarray, np.ndarray] | None = None

    def logits(self, x: Matrix, c: float) -> np.ndarray:
        """Of other rows: (rows, tiers)."""
        weights, bias, _ = _fit(
            self.design, self.tiers, self.n_tiers, c, self.last, PATH_TOLERANCE, PATH_ITERATIONS
        )
        self.last = weights, bias
        return (_logits(self.design, x, weights) + bias)[:, :, 0]


def _fit(
    design: Design,
    tiers: np.ndarray,
    n_tiers: int,
    c: float,
    begin: tuple[np.ndarray, np.ndarray] | None = None,
    tolerance: float = LOSS_TOLERANCE,
    iterations: int = MAX_ITERATIONS,
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Weights (width, tiers, draws), intercepts (tiers, draws), and whether all converged."""
    target = (tiers[:, None, :] == np.arange(n_tiers)[:, None]).astype(np.float32)
    prior = target.mean(axis=0)
    present = prior > 0
    # scikit-learn drops absent classes, and fits two with one weight vector, not a pair.
    penalty = np.where(present.sum(axis=0) == 2, 2 / c, 1 / c).astype(np.float32)
    scale = 1 / (design.energies[:, None, None] * prior + penalty)
    bias_scale = present / (len(tiers) * prior).clip(1)

    weights = np.zeros_like(scale)
    bias = np.where(present, np.log(prior.clip(1e-30)), np.float32(-1e4))
    logits = np.broadcast_to(bias, target.shape)
    if begin:
        weights, bias = begin
        logits = _logits(design, design.x, weights) + bias
    p = _softmax(logits)
    move, bias_move = np.zeros_like(weights), np.zeros_like(bias)
    size = np.full(tiers.shape[1], np.inf, np.float32)
    last, bias_last = move, bias_move
    for _ in range(iterations):
        error = p - target
        slope = design.correlate(error.reshape(len(error), -1)).reshape(weights.shape)
        slope += penalty * weights
        bias_slope = error.sum(axis=0)
        descent, bias_descent = scale * slope, bias_scale * bias_slope
        size, earlier = _dot(slope, descent) + _dot(bias_slope, bias_descent), size
        active = size > tolerance * len(tiers)
        if not active.any():
            return weights, bias, True
        overlap = _dot(slope, last) + _dot(bias_slope, bias_last)
        momentum = active * ((size - overlap) / earlier.clip(1e-30)).clip(0)  # Polak-Ribière
        move, bias_move = momentum * move - descent, momentum * bias_move - bias_descent
        last, bias_last = descent, bias_descent

        shift = _logits(design, design.x, move) + bias_move
        start = active * (_dot(slope, move) + _dot(bias_slope, bias_move))
        step, logits, p = _line_search(logits, p, shift, start, penalty * _dot(move, move))
        weights += step * move
        bias += step * bias_move
    return weights, bias, False


def _line_search(
    logits: np.ndarray, p: np.ndarray, shift: np.ndarray, slope: np.ndarray, stiffness: np.ndarray
) -> tuple[np.ndarray, ...]:
    """A Newton step along `shift` for each draw, halved while it overshoots the minimum."""
    weighted = p * shift
    mean = weighted.sum(axis=1)
    curvature = (_dot(weighted, shift) - _dot(mean, mean)).clip(0) + stiffness
    step = -slope / curvature.clip(1e-30)
    for _ in range(30):
        moved = logits + step * shift
        q = _softmax(moved)
        arrival = slope + _dot(q - p, shift) + step * stiffness
        overshot = arrival * slope < -0.25 * slope**2
        if not overshot.any():
            break
        step = np.where(overshot, step / 2, step)
    return step, moved, q


def _logits(design: Design, x: Matrix, weights: np.ndarray) -> np.ndarray:
    width, n_tiers, draws = weights.shape
    return design.apply(x, weights.reshape(width, n_tiers * draws)).reshape(-1, n_tiers, draws)


def _softmax(logits: np.ndarray) -> np.ndarray:
    p = logits - logits.max(axis=1, keepdims=True)
    np.exp(p, out=p)
    p /= p.sum(axis=1, keepdims=True)
    return p


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Inner products over all but the last axis."""
    return np.einsum("id,id->d", a.reshape(-1, a.shape[-1]), b.reshape(-1, b.shape[-1]))
