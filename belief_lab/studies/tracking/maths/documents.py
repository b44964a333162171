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
class ProbedRows:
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
    turn: np.ndarray | None

    def __len__(self) -> int:
        return len(self.document)

    def __getitem__(self, which: np.ndarray) -> Self:
        return replace(self, **{n: a[which] for n, a in vars(self).items() if a is not None})

    @property
    def is_test(self) -> np.ndarray:
        return self.split == Split.TEST

    @property
    def test_groups(self) -> int:
        return len(np.unique(self.group[self.is_test]))

    def by_position(self) -> list[np.ndarray]:
        """Masks of like positions, in order: each position alone, or in ever longer runs."""
        bins, count = self.position, self.position.max() + 1
        if count > POSITION_BINS:
            bins = np.digitize(self.position + 1, np.geomspace(1, count + 1, POSITION_BINS + 1))
        return [bins == each for each in np.unique(bins)]


@dataclass(frozen=True)
class Documents:
    """Arrays are (documents, positions, ...), padded on the right."""

    tokens: np.ndarray
    """What the model reads, without BOS."""
    symbols: np.ndarray
    """The process's own tokens; for natural text, the same as `tokens`."""
    lengths: np.ndarray
    split: np.ndarray
    group: np.ndarray
    """Documents of one group share a split, and are resampled together."""
    beliefs: np.ndarray | None = None
    """The exact belief after each token. Labelled text has none."""
    states: np.ndarray | None = None
    """The hidden state or label of natural text. A position without a label has −1."""
    exact: np.ndarray | None = None
    """A process's distribution of the next symbol."""
    openings: np.ndarray | None = None
    """(documents,): the token before each, where that need not be the model's start token."""
    turns: np.ndarray | None = None
    """In chats, the turn that each position lies in."""

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        columns = ([getattr(part, f.name) for part in parts] for f in fields(cls))
        return cls(*(None if c[0] is None else np.concatenate(c) for c in columns))  # type: ignore[arg-type]

    def probed(self, limit: int) -> np.ndarray:
        """A mask of every position with a target, or of about `limit` of them at random."""
        known = np.arange(self.tokens.shape[1]) < self.lengths[:, None]
        if self.states is not None:
            known &= self.states >= 0
        return known & (np.random.default_rng(0).random(known.shape) < limit / known.sum())

    def rows(self, document: np.ndarray, position: np.ndarray) -> ProbedRows:
        """A label stands for the belief as a one-hot vector."""
        at = document, position
        if self.beliefs is None:
            assert self.states is not None
            belief = np.eye(self.states.max() + 1)[self.states[at]]
        else:
            belief = self.beliefs[at].astype(float)
        return ProbedRows(
            document=document,
            position=position,
            split=self.split[document],
            group=self.group[document],
            symbol=self.symbols[at],
            belief=belief,
            state=None if self.states is None else self.states[at],
            exact=None if self.exact is None else self.exact[at],
            turn=None if self.turns is None else self.turns[at],
        )


def deal(numbers: np.ndarray) -> np.ndarray:
    """The splits of documents that are in no order of their own."""
    return DEAL[numbers % len(DEAL)]
