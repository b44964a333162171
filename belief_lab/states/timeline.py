"""Rows in the order in which they were read."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from belief_lab.stats.regression import lookup

OWN_MEAN_ROWS = 30
"""A position with fewer training rows shares its mean with its neighbours."""


@dataclass(frozen=True)
class Timeline:
    """Each field is (rows,). A row follows the one above it if its position is the next."""

    documents: np.ndarray
    positions: np.ndarray
    tokens: np.ndarray
    train: np.ndarray
    """Marks the documents on which anything is fitted. The others score it."""

    def __getitem__(self, which: np.ndarray) -> "Timeline":
        return Timeline(*(getattr(self, field.name)[which] for field in fields(self)))

    def ahead(self, lag: int) -> np.ndarray:
        """The rows that have a row `lag` positions later, which is `lag` rows below."""
        same = self.documents[lag:] == self.documents[:-lag]
        return np.flatnonzero(same & (self.positions[lag:] == self.positions[:-lag] + lag))

    def around(self, marked: np.ndarray) -> np.ndarray:
        """Marks each unbroken stretch of rows that holds a marked one."""
        return np.isin(self.starts, self.starts[marked])

    @cached_property
    def starts(self) -> np.ndarray:
        """For each row, the first row of its unbroken stretch."""
        first = np.arange(len(self.positions))
        first[self.ahead(1) + 1] = 0
        return np.maximum.accumulate(first)

    def accumulated(self, added: np.ndarray, decay: np.ndarray) -> np.ndarray:
        """The sums u(t) = u(t − 1) @ decay + added(t) of (rows, r) along each unbroken stretch."""
        sums, depth = added.astype(float), np.arange(len(added)) - self.starts
        by_depth = np.split(np.argsort(depth, kind="stable"), np.bincount(depth).cumsum()[:-1])
        for rows in by_depth[1:]:
            sums[rows] += sums[rows - 1] @ decay
        return sums

    @cached_property
    def places(self) -> np.ndarray:
        own = np.unique(self.positions, return_inverse=True)[1]
        enough = np.bincount(own, self.train)[own] >= OWN_MEAN_ROWS
        return np.where(enough, own, -1 - (4 * np.log2(1 + self.positions)).astype(int))

    def centred(self, values: np.ndarray) -> np.ndarray:
        """(rows, columns), less the training rows' mean at each position."""
        return values - lookup(self.places, values, self.train)

    @property
    def token_cells(self) -> np.ndarray:
        """Rows share a cell if they share their token and their side of the split."""
        return 2 * self.tokens + self.train

    def within_token(self, values: np.ndarray) -> np.ndarray:
        """Values less the mean of their cell, so that no table of tokens can predict them."""
        return values - lookup(self.token_cells, values, np.ones(len(values), bool))

    def covariance(self, values: np.ndarray | csr_array) -> np.ndarray:
        """That of the centred values on training rows. Sparse values are never made dense."""
        rows = np.flatnonzero(self.train)
        _, place, counts = np.unique(self.places[rows], return_inverse=True, return_counts=True)
        known = csr_array(values[rows], dtype=float)
        sums = (csr_array((counts[place] ** -0.5, (place, np.arange(len(rows))))) @ known).toarray()
        return ((known.T @ known).toarray() - sums.T @ sums) / len(rows)
