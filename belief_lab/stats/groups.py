"""Related rows form a group, which no split parts and which is permuted and resampled whole."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components


@dataclass(frozen=True)
class Groups:
    ids: np.ndarray
    """(rows,): each row's group, numbered from 0 in order of first appearance."""
    notes: tuple[str, ...] = ()
    """Sentences that say which rows are kept together, and why."""

    @classmethod
    def of(cls, keys: Iterable[Hashable], *notes: str) -> Self:
        """Rows with equal keys form a group."""
        return cls(number_keys(keys), notes)

    @property
    def count(self) -> int:
        return int(self.ids.max(initial=-1)) + 1

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.ids)

    @property
    def firsts(self) -> np.ndarray:
        """(groups,): each one's first row."""
        return np.unique(self.ids, return_index=True)[1]

    def take(self, rows: np.ndarray) -> Self:
        """The groups of some of the rows, numbered anew."""
        return self.of(self.ids[rows], *self.notes)

    def describe(self, unit: str = "rows") -> list[str]:
        """The notes and the count, for the terminal, results.json and the report."""
        if self.count == len(self.ids):
            return [*self.notes, f"Each of the {self.count:,} {unit} is its own group."]
        return [
            *self.notes,
            f"The {len(self.ids):,} {unit} form {self.count:,} independent groups; the largest"
            f" has {self.sizes.max():,}.",
        ]


def number_keys(keys: Iterable[Hashable]) -> np.ndarray:
    """Equal keys get equal numbers, from 0 in order of first appearance."""
    seen: dict[Hashable, int] = {}
    return np.array([seen.setdefault(key, len(seen)) for key in keys], np.int64)


def place_in_group(groups: np.ndarray) -> np.ndarray:
    """For each row, how many earlier rows share its group."""
    order = np.argsort(groups, kind="stable")
    places = np.empty(len(groups), int)
    places[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return places


def join(*groupings: Groups) -> Groups:
    """Rows are together if any grouping has them together, directly or through other rows."""
    rows = len(groupings[0].ids)
    firsts = [each.firsts[each.ids] for each in groupings]
    ids = linked(rows, np.tile(np.arange(rows), len(groupings)), np.concatenate(firsts))
    notes = dict.fromkeys(note for each in groupings for note in each.notes)
    return Groups.of(ids, *notes)


def linked(rows: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Each row's connected component, where `first[n]` is linked to `second[n]`."""
    links = sparse.coo_array((np.ones(len(first)), (first, second)), shape=(rows, rows))
    return connected_components(links, directed=False)[1]
