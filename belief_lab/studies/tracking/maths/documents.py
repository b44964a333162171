"""Texts with the belief after each token, and the rows of them that are probed."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from belief_lab.stats.splits import Split

DEAL = np.array([0, 2, 1, 0, 2, 0, 1, 0, 2, 0], np.int8)
"""The splits of ten documents in a row: five fit, two select and three test."""
POSITION_BINS = 24


@dataclass(frozen=True)
class Rows:
    """One row is one position of one document."""

    document: np.ndarray
    position: np.ndarray
    """From 0, not counting BOS."""
    split: np.ndarray
    group: np.ndarray
    symbol: np.ndarray
    belief: np.ndarray
    state: np.ndarray | None
    exact: np.ndarray | None

    def __len__(self) -> int:
        return len(self.document)

    def __getitem__(self, which: np.ndarray) -> Self:
        return replace(self, **{n: a[which] for n, a in vars(self).items() if a is not None})

    @property
    def is_test(self) -> np.ndarray:
        return self.split == Split.TEST

    def by_position(self) -> list[np.ndarray]:
        """Masks of like positions, in order: each position alone, or in ever longer runs."""
        bins, count = self.position, self.position.max() + 1
        if count > POSITION_BINS:
            bins = np.digitize(self.position + 1, np.geomspace(1, count + 1, POSITION_BINS + 1))
        return [bins == each for each in np.unique(bins)]


@dataclass(frozen=True)
class Documents:
    """Arrays are (documents, positions, ...), padded on the right.

    A label holds for a whole text, so its `beliefs` and `states` have one position.
    """

    tokens: np.ndarray
    """What the model reads, without BOS."""
    symbols: np.ndarray
    """The process's own tokens; for natural text, the same as `tokens`."""
    lengths: np.ndarray
    split: np.ndarray
    group: np.ndarray
    """Documents of one group share a split, and are resampled together."""
    beliefs: np.ndarray
    """The exact belief after each token, or the label as a one-hot vector."""
    states: np.ndarray | None = None
    """The hidden state or label of natural text."""
    exact: np.ndarray | None = None
    """A process's distribution of the next symbol."""

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        columns = ([getattr(part, f.name) for part in parts] for f in fields(cls))
        return cls(*(None if c[0] is None else np.concatenate(c) for c in columns))  # type: ignore[arg-type]

    def probed(self, limit: int) -> np.ndarray:
        """A mask of every real position or, if they are too many, of about `limit` at random."""
        real = np.arange(self.tokens.shape[1]) < self.lengths[:, None]
        return real & (np.random.default_rng(0).random(real.shape) < limit / real.sum())

    def rows(self, document: np.ndarray, position: np.ndarray) -> Rows:
        at = document, position
        held = document, position.clip(max=self.beliefs.shape[1] - 1)
        return Rows(
            document=document,
            position=position,
            split=self.split[document],
            group=self.group[document],
            symbol=self.symbols[at],
            belief=self.beliefs[held].astype(float),
            state=None if self.states is None else self.states[held],
            exact=None if self.exact is None else self.exact[at],
        )


def deal(numbers: np.ndarray) -> np.ndarray:
    """The splits of documents that are in no order of their own."""
    return DEAL[numbers % len(DEAL)]
