"""Permutation tests: would shuffled labels, on the same splits, do as well?"""

from dataclasses import dataclass

import numpy as np

from belief_lab.stats.arrays import Matrix
from belief_lab.stats.resampling import monte_carlo_p
from belief_lab.studies.spectrum.maths.batched_logistic import logistic_logits
from belief_lab.studies.spectrum.maths.holdouts import Holdout
from belief_lab.studies.spectrum.maths.metrics import confusions, r2, weighted_f1
from belief_lab.studies.spectrum.maths.penalties import AUTO, Penalty, Tuner

MIN_POOL = 5
"""Groups trade labels within pools of at least this many, as alike in size as can be."""
TIE = 1e-9


def shuffles(group: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
    """For each row, the row whose labels it takes in each draw: (rows, draws).

    A group takes the labels of one other group of its pool, in their order from a random
    start, so neighbours' labels stay alike. Among groups of one size that is a permutation. Where
    sizes differ, the donor's labels are cut short or repeated, which keeps labels at least as
    clustered as they were.
    """
    _, index, sizes = np.unique(group, return_inverse=True, return_counts=True)
    starts = np.cumsum(sizes) - sizes
    order, place = np.argsort(index, kind="stable"), np.empty(len(group), int)
    place[order] = np.arange(len(group)) - np.repeat(starts, sizes)
    pools = _pools(sizes)
    sources = np.empty((len(group), draws), int)
    for draw in range(draws):
        donor = np.empty(len(sizes), int)
        for pool in pools:
            donor[pool] = rng.permutation(pool)
        turn = (rng.random(len(sizes)) * sizes[donor]).astype(int)
        sources[:, draw] = order[starts[donor[index]] + (place + turn[index]) % sizes[donor[index]]]
    return sources


def _pools(sizes: np.ndarray) -> list[np.ndarray]:
    pools: list[np.ndarray] = []
    waiting = np.empty(0, int)
    for size in np.unique(sizes)[::-1]:
        waiting = np.r_[waiting, np.flatnonzero(sizes == size)]
        if len(waiting) >= MIN_POOL:
            pools.append(waiting)
            waiting = waiting[:0]
    return [*pools[:-1], np.concatenate([*pools[-1:], waiting])]


def ridge_statistics(
    tuner: Tuner, x: Matrix, holdout: Holdout, scores: np.ndarray, alpha: Penalty
) -> np.ndarray:
    """One split's Ridge R² for each column of `scores` (rows, draws).

    Each column chooses its own penalty where that is quick. Elsewhere all get a label-free one.
    """
    scores = (scores - scores.mean()) / scores.std()
    design, train, test = tuner.design, scores[holdout.train], x[holdout.test]
    if alpha == AUTO and design.spectral:
        alphas = tuner.alpha_of_each(train)
    else:
        alphas = np.full(scores.shape[1], tuner.label_free if alpha == AUTO else alpha)
    predicted = np.empty(scores[holdout.test].shape)
    for value in np.unique(alphas):
        own = alphas == value
        predicted[:, own] = design.apply(test, design.ridge(train[:, own], value))
    return r2(scores[holdout.test], predicted + train.mean(axis=0))


def logistic_statistics(
    tuner: Tuner, x: Matrix, holdout: Holdout, tiers: np.ndarray, c: Penalty
) -> np.ndarray:
    """One split's weighted F1 for each column of `tiers` (rows, draws).

    To choose C for every column would take twenty times as long, so `auto` is label-free here.
    """
    n_tiers, fixed = int(tiers.max()) + 1, 1 / tuner.label_free if c == AUTO else float(c)
    logits = logistic_logits(tuner.design, x[holdout.test], tiers[holdout.train], n_tiers, fixed)
    return weighted_f1(confusions(tiers[holdout.test], logits.argmax(axis=1), n_tiers))


@dataclass(frozen=True)
class ShuffleTest:
    """One permutation test. `p` is None, with a reason, where it could not run."""

    p: float | None
    reason: str | None
    observed: float | None
    """The statistic of the true labels, from the same solver as the null's."""
    null: np.ndarray


def shuffle_test(labellings: np.ndarray, statistics: np.ndarray) -> ShuffleTest:
    """The test, from (rows, 1 + draws) labellings and their statistics; the true one is first."""
    if labellings.shape[1] == 1:
        return ShuffleTest(None, "no permutations were asked for", None, np.empty(0))
    if (labellings == labellings[:, :1]).all():
        reason = "no permutation changes the labels, which follow the groups' sizes; regroup"
        return ShuffleTest(None, reason, None, np.empty(0))
    observed, null = float(statistics[0]), statistics[1:]
    return ShuffleTest(monte_carlo_p(null >= observed - TIE), None, observed, null)
