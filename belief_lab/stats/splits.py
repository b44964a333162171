"""Every document belongs to one split, for every stage."""

from enum import IntEnum

import numpy as np

from belief_lab.stats.groups import Groups


class Split(IntEnum):
    FIT = 0
    """Trains SAEs and simplices."""
    SELECT = 1
    """Makes every choice: stopping, K, ranking, targets."""
    TEST = 2
    """Scores the result, and nothing else."""


_CYCLE = np.repeat(np.array(list(Split), np.int8), [9, 5, 6])
_FILLING_ORDER = (Split.FIT, Split.TEST, Split.SELECT)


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


def split_groups(groups: Groups, seed: int, strata: np.ndarray | None = None) -> np.ndarray:
    """Each row's split: about 45% of the rows fit, 25% select and 30% test, and no group is parted.

    Groups are dealt from the largest down, equals at random, each to the split that is furthest
    below its share. The first three cover the three splits. With `strata`, such as each row's
    label, that holds within each stratum; a group counts under its first row's.
    """
    sizes, shares = groups.sizes, np.bincount(_CYCLE) / len(_CYCLE)
    stratum = np.zeros(groups.count, int) if strata is None else strata[groups.firsts]
    order = np.lexsort((np.random.default_rng(seed).random(groups.count), -sizes))
    splits = np.empty(groups.count, np.int8)
    for each in np.unique(stratum):
        loads = np.zeros(len(Split))
        for group in order[stratum[order] == each]:
            splits[group] = min(_FILLING_ORDER, key=lambda split: loads[split] / shares[split])
            loads[splits[group]] += sizes[group]
    return splits[groups.ids]
