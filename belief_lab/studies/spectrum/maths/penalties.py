"""Choose the linear probes' penalties from training rows alone, with groups kept whole."""

from collections.abc import Callable, Iterator
from functools import cache, cached_property
from typing import Literal, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from belief_lab.stats.arrays import Matrix
from belief_lab.stats.ridge import PENALTIES
from belief_lab.studies.spectrum.maths.batched_logistic import LogisticPath
from belief_lab.studies.spectrum.maths.design import Design
from belief_lab.studies.spectrum.maths.holdouts import Holdout, inner_holdouts

AUTO: Literal["auto"] = "auto"
Penalty: TypeAlias = float | Literal["auto"]

INNER_PARTS = 5
SMALL_GROUP = 32
"""Groups up to this size are left out one at a time, in closed form."""
RIDGE_JUDGES, LOGISTIC_JUDGES = 1000, 250
"""Inner folds are added until they hold out this many rows, or all."""
LOGISTIC_ROWS = 2000
"""The most rows of an inner logistic fit. The best C hardly depends on their number."""
CLEARLY_WORSE = 1.02


class Tuner:
    """The choices for one set of training rows: `x` is (rows, width) and `group` (rows,)."""

    def __init__(self, x: Matrix, group: np.ndarray, rng: np.random.Generator) -> None:
        self.design, self.group = Design(x), group
        self._order = rng.permutation(len(group))
        self._folds = inner_holdouts(group, np.arange(len(group)), INNER_PARTS, INNER_PARTS, rng)

    @property
    def label_free(self) -> float:
        """A row's mean squared distance from the centre: an α, or 1 / C, that needs no labels."""
        return float(self.design.energies.sum()) / len(self.group) or 1.0

    @cached_property
    def alphas(self) -> np.ndarray:
        """Those that are tried, from strong to weak."""
        scale = self.label_free * len(self.group) / min(self.design.x.shape)
        grid = scale * PENALTIES[::-1]
        if sparse.issparse(self.design.x):  # weaker ones converge slowly, and fit the same
            return grid[grid >= 1e-3 * scale]
        return grid[grid >= self.design.least_alpha]

    def alpha(self, score: np.ndarray, given: Penalty = AUTO) -> float:
        """The Ridge penalty that best predicts held-out scores, unless one is given."""
        if given != AUTO:
            return float(given)
        if self.design.spectral:
            return float(self.alpha_of_each(score[:, None])[0])
        standard = (score[:, None] - score.mean()) / (score.std() or 1)
        error = cache(lambda n: self.errors(standard, self.alphas[n : n + 1]).item())
        start = int(np.abs(np.log(self.alphas / self.label_free)).argmin())
        return float(self.alphas[_descend(error, start, len(self.alphas))])

    def alpha_of_each(self, scores: np.ndarray) -> np.ndarray:
        """The choice for each column of (rows, draws), from the whole grid."""
        return self.alphas[self.errors(scores, self.alphas).argmin(axis=0)]

    def errors(self, scores: np.ndarray, alphas: np.ndarray) -> np.ndarray:
        """Ridge's mean squared error on rows that it did not see: (alphas, draws)."""
        scores = scores - scores.mean(axis=0)
        if self.design.spectral and np.bincount(self.group).max() <= min(
            SMALL_GROUP, len(scores) / 2
        ):
            return _leave_groups_out(self.design, self.group, scores, alphas)
        total, judged = np.zeros((len(alphas), scores.shape[1])), 0
        for fold, design in self._ridge_folds:
            train, held = scores[fold.train], self.design.x[fold.test]
            wanted = scores[fold.test] - train.mean(axis=0)
            for errors, predicted in zip(total, _path(design, train, held, alphas), strict=True):
                errors += np.square(wanted - predicted).sum(axis=0)
            judged += len(fold.test)
        return total / judged

    def c(self, tier: np.ndarray, given: Penalty = AUTO) -> float:
        """The logistic C of least held-out log loss, unless one is given.

        The penalty is weakened step by step, until the loss is clearly past its minimum.
        """
        if given != AUTO:
            return float(given)
        x = self.design.principal if self.design.spectral else self.design.x
        n_tiers, paths = int(tier.max()) + 1, []
        for fold in self._enough(LOGISTIC_JUDGES):
            train = self._order[np.isin(self._order, fold.train)][:LOGISTIC_ROWS]
            held = fold.test[np.isin(tier[fold.test], tier[train])]
            paths.append((LogisticPath(x[train], tier[train], n_tiers), x[held], tier[held, None]))
        scale = self.label_free * max(1, len(self.group) / min(self.design.x.shape))
        grid, losses = np.logspace(-1.5, 4, 12) / scale, list[float]()
        for c in grid:
            losses.append(
                -sum(
                    np.take_along_axis(log_softmax(path.logits(held, c), 1), true, 1).sum()
                    for path, held, true in paths
                )
            )
            if losses[-1] > CLEARLY_WORSE * min(losses):
                break
        return float(grid[np.argmin(losses)])

    @cached_property
    def _ridge_folds(self) -> list[tuple[Holdout, Design]]:
        folds = self._enough(1 if self.design.large else RIDGE_JUDGES)
        return [(fold, Design(self.design.x[fold.train])) for fold in folds]

    def _enough(self, rows: int) -> list[Holdout]:
        folds = self._folds[: max(2, len(np.unique(self.group)))]
        return folds[: np.searchsorted(np.cumsum([len(fold.test) for fold in folds]), rows) + 1]


def _path(
    design: Design, scores: np.ndarray, held: Matrix, alphas: np.ndarray
) -> Iterator[np.ndarray]:
    """Centred predictions (held rows, draws) at each penalty."""
    if not design.spectral:
        return (design.apply(held, design.ridge(scores, alpha)) for alpha in alphas)
    gram = design.gram
    rotated, along = design.apply(held, gram.vectors), gram.vectors.T @ design.correlate(scores)
    return (rotated / (gram.values + alpha) @ along for alpha in alphas)


def _leave_groups_out(
    design: Design, group: np.ndarray, scores: np.ndarray, alphas: np.ndarray
) -> np.ndarray:
    """Exactly what refitting without each group in turn would give, for centred scores.

    With the hat matrix H and the residuals e, a group's held-out residuals are (I − H_bb)⁻¹ e_b.
    """
    _, index, sizes = np.unique(group, return_inverse=True, return_counts=True)
    order, rotated = np.argsort(index, kind="stable"), design.principal
    alike = [order[sizes[index[order]] == size].reshape(-1, size) for size in np.unique(sizes)]
    stacks = [rotated[rows] for rows in alike]
    along, errors = rotated.T @ scores, np.zeros((len(alphas), scores.shape[1]))
    for total, alpha in zip(errors, alphas, strict=True):
        shrink = 1 / (design.gram.values + alpha)
        residuals = scores - rotated @ (shrink[:, None] * along)
        for rows, stack in zip(alike, stacks, strict=True):
            kept = np.eye(rows.shape[1]) - (stack * shrink) @ stack.mT - 1 / len(group)
            total += np.square(np.linalg.inv(kept) @ residuals[rows]).sum(axis=(0, 1))
    return errors / len(group)


def _descend(error: Callable[[int], float], place: int, count: int) -> int:
    """From `place`, go downhill to a minimum of `error` over range(count)."""
    for step in (1, -1):
        while 0 <= place + step < count and error(place + step) < error(place):
            place += step
    return place
