"""Train-test splits that never look at the labels and never part related rows."""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import sparse

from belief_lab.errors import require
from belief_lab.stats.groups import Groups, join, number_keys  # noqa: F401

Matrix: TypeAlias = np.ndarray | sparse.csr_array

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
class Labels:
    """What is known of each row; every array is (rows,)."""

    score: np.ndarray
    tier: np.ndarray
    block: np.ndarray
    """Rows of one block stay on one side of a split, and are permuted together."""

    @property
    def n_tiers(self) -> int:
        return int(self.tier.max()) + 1

    def take(self, rows: np.ndarray) -> "Labels":
        return Labels(self.score[rows], self.tier[rows], self.block[rows])


def link_blocks(content: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    return content if groups is None else join(Groups.of(content), Groups.of(groups)).ids


def make_holdouts(
    block: np.ndarray, count: int, parts: int, rng: np.random.Generator
) -> list[Holdout]:
    """Deal the blocks at random into `parts` of like size, and hold out each part in turn.

    Dealing is repeated until there are `count` splits, so every row is held out equally often.
    """
    _, index, sizes = np.unique(block, return_inverse=True, return_counts=True)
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
    block: np.ndarray, rows: np.ndarray, count: int, parts: int, rng: np.random.Generator
) -> list[Holdout]:
    """Splits of `rows` alone, for choices that must not see a test row."""
    if np.ptp(block[rows]) == 0:  # one block cannot be kept whole
        block = np.arange(len(block))
    parts = min(parts, len(np.unique(block[rows])))
    inner = make_holdouts(block[rows], count, parts, rng)
    return [Holdout(rows[split.train], rows[split.test]) for split in inner]


def check_holdouts(labels: Labels, holdouts: Sequence[Holdout], tiers: Sequence[str]) -> None:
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
        require(
            not len(absent),
            f"Tier {tiers[absent[0] if len(absent) else 0]!r} lies in so few groups or distinct"
            f" sentences that split {number} has none of it to train on. Use finer groups, or"
            " merge it with a neighbour.",
        )
        require(
            np.ptp(labels.score[holdout.test]) > 0,
            f"All {len(holdout.test)} test row(s) of split {number} have the same score, so R² is"
            " undefined. Add rows, or use groups that each hold several scores.",
        )
