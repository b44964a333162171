"""Train-test splits that never look at the labels and never part related rows."""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from belief_lab.errors import UserError, require
from belief_lab.stats.arrays import Matrix

MIN_ROWS = 20
MIN_TIER_ROWS = 5
MAX_TIERS = 50


@dataclass(frozen=True)
class Holdout:
    """The row numbers on each side of one split, ascending."""

    train: np.ndarray
    test: np.ndarray


Features: TypeAlias = Callable[[Holdout], Matrix]
"""Every row's vector, (rows, width), from whatever was fitted on a split's training rows."""


@dataclass(frozen=True)
class Ratings:
    """What is known of each row; every array is (rows,)."""

    score: np.ndarray
    tier: np.ndarray
    group: np.ndarray
    """Rows of one group stay on one side of a split, and are permuted together."""

    @property
    def n_tiers(self) -> int:
        return int(self.tier.max()) + 1

    def take(self, rows: np.ndarray) -> "Ratings":
        return Ratings(self.score[rows], self.tier[rows], self.group[rows])


def make_holdouts(
    group: np.ndarray, count: int, parts: int, rng: np.random.Generator
) -> list[Holdout]:
    """Deal the groups at random into `parts` of like size, and hold out each part in turn.

    Dealing is repeated until there are `count` splits, so every row is held out equally often.
    """
    _, index, sizes = np.unique(group, return_inverse=True, return_counts=True)
    require(
        len(sizes) >= parts,
        f"The rows form {len(sizes)} independent group(s), counting groups that share a sentence"
        f" or its near copy as one, and splitting needs {parts}. Add distinct rows, give finer"
        " groups in --data.group_column, or lower --splits.parts.",
    )
    holdouts: list[Holdout] = []
    while len(holdouts) < count:
        loads = [(0, part) for part in range(parts)]
        home = np.empty(len(sizes), int)
        for chosen in rng.permutation(len(sizes)):
            load, home[chosen] = loads[0]
            heapq.heapreplace(loads, (load + int(sizes[chosen]), loads[0][1]))
        for part in range(parts):
            held = home[index] == part
            holdouts.append(Holdout(np.flatnonzero(~held), np.flatnonzero(held)))
    return holdouts[:count]


def inner_holdouts(
    group: np.ndarray, rows: np.ndarray, count: int, parts: int, rng: np.random.Generator
) -> list[Holdout]:
    """Splits of `rows` alone, for choices that must not see a test row."""
    if np.ptp(group[rows]) == 0:  # one group cannot be kept whole
        group = np.arange(len(group))
    parts = min(parts, len(np.unique(group[rows])))
    inner = make_holdouts(group[rows], count, parts, rng)
    return [Holdout(rows[split.train], rows[split.test]) for split in inner]


def check_holdouts(labels: Ratings, holdouts: Sequence[Holdout], tiers: Sequence[str]) -> None:
    """Refuse labels for which a probe's figures would be undefined on some split."""
    require(len(tiers) > 1, "Every row is in the same tier; probing needs at least two.")
    for name, size in zip(tiers, np.bincount(labels.tier, minlength=len(tiers)), strict=True):
        require(
            size >= MIN_TIER_ROWS,
            f"Tier {name!r} has {size} row(s), too few to split; it needs {MIN_TIER_ROWS}. Add"
            " rows, merge it with a neighbour, or bin the scores with --data.tier_column none.",
        )
    for number, holdout in enumerate(holdouts):
        absent = np.setdiff1d(np.arange(len(tiers)), labels.tier[holdout.train])
        if len(absent):
            raise UserError(
                f"Tier {tiers[absent[0]]!r} lies in so few groups or distinct sentences that split"
                f" {number} has none of it to train on. Use finer groups, or merge it with a"
                " neighbour."
            )
        require(
            np.ptp(labels.score[holdout.test]) > 0,
            f"All {len(holdout.test)} test row(s) of split {number} have the same score, so R² is"
            " undefined. Add rows, or use groups that each hold several scores.",
        )
