"""Probe vectors that are already in memory."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from belief_lab.errors import UserError, require
from belief_lab.probing.holdouts import (
    MAX_TIERS,
    MIN_ROWS,
    Labels,
    check_holdouts,
    link_blocks,
    make_holdouts,
    number_keys,
)
from belief_lab.probing.study import Findings, study
from belief_lab.probing.tiers import quantile_tiers


def probe_vectors(
    vectors: ArrayLike,
    score: ArrayLike | None = None,
    tier: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    n_splits: int = 20,
    n_permutations: int = 200,
    alpha: float = 1.0,
    c: float = 1.0,
    random_state: int = 0,
) -> Findings:
    """Ridge and logistic probes on 80/20 splits, with permutation tests and directional ablation.

    Args:
        vectors: (rows, width). Each row is scaled to length 1. Equal rows are never split.
        score: (rows,). Without it, the score is the tier's rank.
        tier: (rows,) integers, low to high. Without them, up to seven quantile bins of the score.
        groups: (rows,). A group stays on one side of each split, and is permuted as a block.
        n_splits: Train-test splits.
        n_permutations: Shuffles of the labels; no p-value is below 1 / (1 + n_permutations).
        alpha: Ridge's penalty.
        c: The logistic probe's inverse penalty.
        random_state: Seeds the splits, shuffles and controls.

    Returns:
        Frozen results, such as `.ridge.r2`, `.logistic.f1`, `.permutation.score_p` and
        `.ablation.ridge_r2`.
    """
    require(n_splits >= 2, f"n_splits is {n_splits}; set it to 2 or more.")
    require(n_permutations >= 0, f"n_permutations is {n_permutations}; set it to 0 or more.")
    require(alpha > 0 and c > 0, f"alpha is {alpha} and c is {c}; set both above 0.")
    rated = rate_vectors(vectors, score, tier, groups)
    split_rng, rng = np.random.default_rng(random_state).spawn(2)
    holdouts = make_holdouts(rated.labels.block, n_splits, 5, split_rng)
    check_holdouts(rated.labels, holdouts, rated.tiers)
    return study(
        lambda _: rated.vectors,
        rated.labels,
        holdouts,
        alpha=alpha,
        c=c,
        permutations=n_permutations,
        controls=20,
        rng=rng,
    )[0]


@dataclass(frozen=True)
class RatedVectors:
    vectors: np.ndarray
    labels: Labels
    tiers: list[str]
    repeated: int
    """Rows whose vector an earlier row has."""


def rate_vectors(
    vectors: ArrayLike,
    score: ArrayLike | None,
    tier: ArrayLike | None,
    groups: ArrayLike | None,
    bins: int = 7,
) -> RatedVectors:
    """Check a user's arrays, and fill in whichever of score and tier is missing."""
    x = unit_rows(vectors)
    n = len(x)
    require(n >= MIN_ROWS, f"vectors has {n} rows; probing needs at least {MIN_ROWS}.")
    if tier is not None:
        given = _column("tier", tier, n)
        require((given == given.round()).all(), "tier must hold integers, ordered low to high.")
        values, rank = np.unique(given, return_inverse=True)
        require(
            len(values) <= MAX_TIERS,
            f"tier has {len(values):,} values; the limit is {MAX_TIERS}. Give them as score.",
        )
        names = [f"{value:.0f}" for value in values]
        scores = rank.astype(float) if score is None else _column("score", score, n)
    elif score is not None:
        scores = _column("score", score, n)
        rank, names = quantile_tiers(scores, bins)
    else:
        raise UserError("Give a score or a tier for each row, or both.")
    group = None
    if groups is not None:
        keys = np.asarray(groups)
        require(keys.shape == (n,), f"groups has shape {keys.shape}; it must be ({n},).")
        require((keys == keys).all(), "groups holds NaN; give every row a group.")
        group = number_keys(keys.tolist())
    content = number_keys([row.tobytes() for row in x])
    labels = Labels(scores, rank, link_blocks(content, group))
    return RatedVectors(x, labels, names, n - 1 - int(content.max()))


def unit_rows(vectors: ArrayLike) -> np.ndarray:
    """(rows, width) as float32 rows of length 1."""
    x = _finite("vectors", vectors)
    require(x.ndim == 2 and x.size, f"vectors has shape {x.shape}; it must be (rows, width).")
    largest = np.abs(x).max(axis=1, keepdims=True)
    require(largest.all(), f"Row {largest.argmin()} of vectors is all zeros; remove it.")
    x /= largest
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    return x.astype(np.float32)


def _column(name: str, values: ArrayLike, n: int) -> np.ndarray:
    column = _finite(name, values)
    require(
        column.shape in ((n,), (n, 1)),
        f"{name} has shape {column.shape}; it must be ({n},), one for each row of vectors.",
    )
    return column.ravel()


def _finite(name: str, values: ArrayLike) -> np.ndarray:
    try:
        given = np.asarray(values)
        require(given.dtype.kind != "c", "complex")
        array = np.atleast_1d(given.astype(np.float64))
    except (TypeError, ValueError):
        raise UserError(f"{name} must be an array of real numbers.") from None
    if not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(array))[0, 0]
        raise UserError(f"Row {row} of {name} holds NaN or infinity; mend or remove that row.")
    return array
