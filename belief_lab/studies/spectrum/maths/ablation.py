"""Remove one direction, found on the training rows alone, and see what a probe can still read."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsqr

from belief_lab.stats.arrays import Matrix
from belief_lab.stats.erasure import Erasure
from belief_lab.studies.spectrum.maths.design import Design, is_large
from belief_lab.studies.spectrum.maths.holdouts import Holdout, Ratings
from belief_lab.studies.spectrum.maths.linear import fit_ridge
from belief_lab.studies.spectrum.maths.metrics import r2
from belief_lab.studies.spectrum.maths.permutation import shuffles

PACKAGE_WIDTH = 1024
"""Up to this width, LEACE is `concept_erasure`'s own."""


def unit(weights: np.ndarray) -> np.ndarray:
    """Columns of length 1; a zero column stays zero, and so removes nothing."""
    return weights / np.linalg.norm(weights, axis=0).clip(np.finfo(weights.dtype).tiny)


def _standard(score: np.ndarray) -> np.ndarray:
    return (score - score.mean()) / (score.std() or 1)


def variance_share(x: Matrix, directions: np.ndarray) -> np.ndarray:
    """‖X_c u‖² / ‖X_c‖² for each unit column u of (width, draws)."""
    whole = Design(x)
    return (whole.apply(whole.x, directions) ** 2).sum(axis=0) / whole.energies.sum()


def ablated_r2(
    design: Design,
    x: Matrix,
    holdout: Holdout,
    score: np.ndarray,
    directions: np.ndarray,
    alpha: float,
) -> np.ndarray:
    """Ridge's test R² after removing each unit column u of (width, draws), without refitting.

    Ridge on X(I − uuᵀ) is Ridge on X under the constraint u·w = 0, whose solution is
    w − A⁻¹u (u·w) / (u·A⁻¹u), where A = X_cᵀX_c + αI.
    """
    score = _standard(score)
    train = score[holdout.train, None]
    weights = design.ridge(train, alpha)
    pulled = design.solve(directions, alpha)
    give = (directions * pulled).sum(axis=0).clip(np.finfo(float).tiny)
    constrained = weights - pulled * ((directions * weights).sum(axis=0) / give)
    predicted = design.apply(x[holdout.test], constrained) + train.mean()
    return r2(score[holdout.test, None], predicted)


def refit_r2(
    x: Matrix, holdout: Holdout, score: np.ndarray, erasure: Erasure, alpha: float
) -> float:
    """Ridge's test R², refitted on erased vectors."""
    train = score[holdout.train]
    if isinstance(x, np.ndarray):
        erased = erasure(x, x.dtype if is_large(x) else float)
        predicted = fit_ridge(erased[holdout.train], train, alpha)(erased[holdout.test])
        return float(r2(score[holdout.test], predicted))
    # Erased rows are dense, so for sparse ones the erasure acts on the weights.
    design, read, write = Design(x[holdout.train]), erasure.read, erasure.write

    def predict(rows: Matrix, weights: np.ndarray) -> np.ndarray:
        return design.apply(rows, weights - read * (write @ weights))

    def correlate(targets: np.ndarray) -> np.ndarray:
        product = design.correlate(targets)
        return product - write * (read @ product)

    operator = LinearOperator(design.x.shape, partial(predict, design.x), correlate, dtype=float)
    weights = lsqr(operator, train - train.mean(), np.sqrt(alpha), atol=1e-10, btol=1e-10)[0]
    return float(r2(score[holdout.test], predict(x[holdout.test], weights) + train.mean()))


def fit_ablation(x: Matrix, score: np.ndarray, alpha: float) -> Erasure:
    """The removal of the direction along which Ridge reads these rows' score."""
    direction = unit(fit_ridge(x, score, alpha).weights)
    return Erasure(direction, direction)


def fit_leace(x: Matrix, score: np.ndarray) -> Erasure:
    """The least change to these rows that leaves no linear trace of their score."""
    standard = _standard(score)
    if not isinstance(x, np.ndarray) or x.shape[1] > PACKAGE_WIDTH:
        return _wide_leace(Design(x), standard)
    import torch
    from concept_erasure import LeaceEraser

    eraser = LeaceEraser.fit(
        torch.tensor(x, dtype=torch.float64),
        torch.tensor(standard),
        svd_tol=1e-9,  # the default would leave a weak trace unerased
        constrain_cov_trace=False,
    )
    return Erasure(eraser.proj_right[0].numpy(), eraser.proj_left[:, 0].numpy())


def _wide_leace(design: Design, score: np.ndarray) -> Erasure:
    """What `concept_erasure` gives, without its (width, width) matrices.

    For one concept, LEACE writes along c = X_cᵀz and reads along Σ⁻¹c. The package shrinks the
    covariance Σ towards the identity (Bodnar, Gupta and Parolya), which makes Σ⁻¹c a Ridge fit.
    """
    (rows, width), mean = design.x.shape, design.mean
    trace = float(design.energies.sum())
    if isinstance(design.x, np.ndarray):
        squared_norm = np.square(design.product).sum(dtype=float)
    else:
        squared_norm = (
            np.square((design.x.T @ design.x).data).sum()
            - 2 * rows * ((design.x @ mean) ** 2).sum()
            + (rows * mean @ mean) ** 2
        )
    shrinkage = trace**2 / rows / (squared_norm - trace**2 / width)
    read = write = design.correlate(score)
    if 0 < shrinkage < 1:
        read = design.solve(write[:, None], shrinkage / (1 - shrinkage) * trace / width)[:, 0]
    return Erasure(read / (read @ write or 1), write)


@dataclass(frozen=True)
class Removal:
    """What removing a kind of direction did on one split; a mean where there are several."""

    r2: float
    variance_share: float


@dataclass(frozen=True)
class Removals:
    score: Removal
    random: Removal
    permuted: Removal


def remove_directions(
    design: Design,
    x: Matrix,
    holdout: Holdout,
    labels: Ratings,
    direction: np.ndarray,
    *,
    alpha: float,
    controls: int,
    rng: np.random.Generator,
) -> Removals:
    """Remove the score's direction, random directions, and directions of permuted scores."""
    train = labels.take(holdout.train)
    random = rng.standard_normal((x.shape[1], controls))
    permuted = design.ridge(_standard(train.score)[shuffles(train.group, controls, rng)], alpha)
    others = unit(np.c_[random, permuted])
    left = ablated_r2(design, x, holdout, labels.score, others, alpha).reshape(2, -1).mean(axis=1)
    shares = variance_share(x, np.c_[direction, others])
    share = shares[1:].reshape(2, -1).mean(axis=1, dtype=float)
    learned = refit_r2(x, holdout, labels.score, Erasure(direction, direction), alpha)
    return Removals(
        score=Removal(learned, float(shares[0])),
        random=Removal(left[0], share[0]),
        permuted=Removal(left[1], share[1]),
    )
