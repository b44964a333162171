"""Probe vectors that are already in memory."""

import hashlib
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike
from sklearn.preprocessing import normalize

from belief_lab.errors import UserError, require
from belief_lab.stats.arrays import Matrix
from belief_lab.stats.copies import noted_copies
from belief_lab.stats.groups import Groups, join, number_keys
from belief_lab.stats.leaks import vector_groups
from belief_lab.studies.spectrum.maths.claims import resting_on_decodable
from belief_lab.studies.spectrum.maths.holdouts import (
    MAX_TIERS,
    MIN_ROWS,
    Features,
    Ratings,
    check_holdouts,
    make_holdouts,
)
from belief_lab.studies.spectrum.maths.inputs import as_column, as_groups, as_vectors
from belief_lab.studies.spectrum.maths.penalties import AUTO, Penalty
from belief_lab.studies.spectrum.maths.probing import LinearResults, probe_splits
from belief_lab.studies.spectrum.maths.scaling import dense_features
from belief_lab.studies.spectrum.maths.tiers import quantile_tiers


@dataclass(frozen=True)
class VectorResults(LinearResults):
    groups: Groups
    """The rows that were kept together: `.ids`, and `.describe()` for the reasons."""


def probe_vectors(
    vectors: ArrayLike,
    score: ArrayLike | None = None,
    tier: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    n_splits: int = 20,
    n_permutations: int = 200,
    alpha: Penalty = AUTO,
    c: Penalty = AUTO,
    random_state: int = 0,
    centre: bool = True,
) -> VectorResults:
    """Ridge and logistic probes on 80/20 splits, with permutation tests and directional ablation.

    Args:
        vectors: (rows, width): an array, a tensor, a table or a sparse matrix. Each row is scaled
            to length 1. Rows that are then equal are never split.
        score: (rows,). Without it, the score is the tier's rank.
        tier: (rows,) integers, low to high. Without them, up to seven quantile bins of the score.
        groups: (rows,). A group stays on one side of each split, and is permuted whole.
            If unset, near copies and neighbouring rows are grouped where they share their score.
        n_splits: Train-test splits.
        n_permutations: Shuffles of the labels; no p-value is below 1 / (1 + n_permutations).
        alpha: Ridge's penalty, or "auto" to choose it inside each training split.
        c: The logistic probe's inverse penalty, or "auto".
        random_state: Seeds the splits, shuffles and controls.
        centre: Whether dense rows lose the training rows' mean before they are scaled.

    Returns:
        Frozen results, such as `.claims["decodable"]`, `.ridge.r2`, `.logistic.f1`,
        `.permutation.score_p`, `.tier_order.p` and `.ablation.ridge_r2`.
    """
    for name, count, least in (("n_splits", n_splits, 2), ("n_permutations", n_permutations, 0)):
        require(
            isinstance(count, Integral) and count >= least,
            f"{name} is {count}; set it to a whole number, {least} or more.",
        )
    require(
        all(each == AUTO or (isinstance(each, Real) and 0 < each < np.inf) for each in (alpha, c)),
        f"alpha is {alpha} and c is {c}; set both above 0, or to 'auto'.",
    )
    rated = rate_vectors(vectors, score, tier, groups)
    split_rng, rng = np.random.default_rng(random_state).spawn(2)
    holdouts = make_holdouts(rated.labels.group, n_splits, 5, split_rng)
    check_holdouts(rated.labels, holdouts, rated.tiers)
    results, _ = probe_splits(
        _features(rated.vectors, centre is not False),
        rated.labels,
        holdouts,
        alpha=alpha,
        c=c,
        permutations=n_permutations,
        controls=20,
        rng=rng,
    )
    results = replace(results, claims=resting_on_decodable(results.claims))
    return VectorResults(**vars(results), groups=rated.groups)


def _features(x: Matrix, centre: bool) -> Features:
    if isinstance(x, np.ndarray):
        return dense_features(x, centre)
    scaled = normalize(x)
    return lambda _: scaled


@dataclass(frozen=True)
class RatedVectors:
    vectors: Matrix
    """As given: neither centred nor scaled."""
    labels: Ratings
    tiers: list[str]
    repeated: int
    """Rows whose vector an earlier row has."""
    groups: Groups


def rate_vectors(
    vectors: ArrayLike,
    score: ArrayLike | None,
    tier: ArrayLike | None,
    groups: ArrayLike | None,
    bins: int = 7,
) -> RatedVectors:
    """Check a user's arrays, and fill in whichever of score and tier is missing."""
    x = as_vectors(vectors)
    n = x.shape[0]
    require(n >= MIN_ROWS, f"vectors has {n} rows; probing needs at least {MIN_ROWS}.")
    if tier is not None:
        given = as_column("tier", tier, n)
        require((given == given.round()).all(), "tier must hold integers, ordered low to high.")
        values, rank = np.unique(given, return_inverse=True)
        require(
            len(values) <= MAX_TIERS,
            f"tier has {len(values):,} values; the limit is {MAX_TIERS}. Give them as score.",
        )
        names = [f"{value:.0f}" for value in values]
        scores = rank.astype(float) if score is None else as_column("score", score, n)
    elif score is not None:
        scores = as_column("score", score, n)
        rank, names = quantile_tiers(scores, bins)
    else:
        raise UserError("Give a score or a tier for each row, or both.")
    repeats = noted_copies(number_keys(fingerprints(x)), "rows")
    if groups is None:
        together = vector_groups(x, repeats, scores, None if tier is None else rank)
    else:
        together = join(as_groups(groups, n), repeats)
    labels = Ratings(scores, rank, together.ids)
    return RatedVectors(x, labels, names, repeated=n - repeats.count, groups=together)


def fingerprints(x: Matrix) -> list[bytes]:
    """Equal for rows that differ only in length, since a probe cannot tell those apart."""
    if isinstance(x, np.ndarray):
        return [_direction(row) for row in x]
    return [x.indices[a:b].tobytes() + _direction(x.data[a:b]) for a, b in pairwise(x.indptr)]


def _direction(row: np.ndarray) -> bytes:
    """Rounded far finer than float32, in which rows under a large offset would all be equal."""
    row = row.astype(float) / (np.abs(row).max(initial=0) or 1)
    steps = np.rint(row / (np.linalg.norm(row) or 1) * 2**40).astype(np.int64)
    return hashlib.sha256(steps.tobytes()).digest()
