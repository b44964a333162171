"""Every document belongs to one split, for every stage."""

from enum import IntEnum

import numpy as np


class Split(IntEnum):
    FIT = 0
    """Trains SAEs and simplices."""
    SELECT = 1
    """Makes every choice: stopping, K, ranking, targets."""
    TEST = 2
    """Scores the result, and nothing else."""


_CYCLE = np.repeat(np.array(list(Split), np.int8), [9, 5, 6])


def assign_splits(documents: np.ndarray, seed: int) -> np.ndarray:
    """The split of documents numbered from 0: of each 20 in a row, 9 fit, 5 select and 6 test.

    A document's split does not depend on how many others there are, and the first three
    documents cover the three splits.
    """
    block, place = np.divmod(np.asarray(documents), len(_CYCLE))
    splits = np.empty(len(block), np.int8)
    for number in np.unique(block):
        order = np.random.default_rng([seed, number]).permutation(_CYCLE)
        if number == 0:
            first = np.sort(np.unique(order, return_index=True)[1])
            order = np.r_[order[first], np.delete(order, first)]
        splits[block == number] = order[place[block == number]]
    return splits
