"""A corpus as the atlas reads it: chunks of tokens, each with its group and its part to play."""

from dataclasses import dataclass, fields
from enum import IntEnum
from pathlib import Path
from typing import Self

import numpy as np

from belief_lab.datamodules.sequences import Chunk, Sequences, padded
from belief_lab.errors import require
from belief_lab.settings.corpus import DataSettings
from belief_lab.states.gains import LEAST_GROUPS
from belief_lab.states.timeline import Timeline
from belief_lab.stats.splits import Split, assign_splits
from belief_lab.studies.atlas.settings import SearchSettings

LEAST_TOKENS, LEAST_LENGTH = 5000, 12
ENOUGH_GROUPS = 100
"""Held-out groups are taken until there are so many, however many tokens they have."""


class Part(IntEnum):
    SEARCH = 0
    REFINE = 1
    TEST = 2


@dataclass(frozen=True)
class Text:
    tokens: np.ndarray
    """(chunks, positions), padded on the right."""
    lengths: np.ndarray
    analysed: np.ndarray
    """(chunks, positions): marks the tokens that have a row."""
    groups: np.ndarray
    parts: np.ndarray

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, chunks: np.ndarray | slice) -> Self:
        return type(self)(*(getattr(self, own.name)[chunks] for own in fields(self)))

    def part(self, part: Part) -> Self:
        return self[self.parts == part]

    def blocks(self, tokens: int) -> list[Self]:
        """Its chunks in order, in blocks of about equal size that have at most so many rows."""
        count = -(-int(self.analysed.sum()) // tokens)
        return [self[own] for own in np.array_split(np.arange(len(self)), count)] if count else []

    @property
    def timeline(self) -> Timeline:
        chunk, position = np.nonzero(self.analysed)
        is_train = self.parts[chunk] != Part.TEST
        return Timeline(self.groups[chunk], position, self.tokens[self.analysed], is_train)

    def on_grid(self, values: np.ndarray) -> np.ndarray:
        """From (rows, columns) to (chunks, positions, columns), with NaN where there is no row."""
        grid = np.full((*self.tokens.shape, values.shape[1]), np.nan, np.float32)
        grid[self.analysed] = values
        return grid

    @classmethod
    def joined(cls, texts: list[Self]) -> Self:
        names = [own.name for own in fields(cls)]
        return cls(*(np.concatenate([getattr(text, name) for text in texts]) for name in names))


def corpus_name(data: DataSettings) -> str:
    return Path(data.path).name if data.path else data.dataset or "Python's own library"


def divided(sequences: Sequences, settings: SearchSettings) -> Text:
    """Give each chunk its part, and refuse text that is too little to find or test a state on."""
    sizes = sequences.analysed.sum(1)
    _check_size(sizes)
    is_test = _held_out(sequences, sizes, settings.test_tokens)
    tested = len(np.unique(sequences.groups[is_test]))
    require(
        tested >= LEAST_GROUPS,
        f"Only {tested} groups of related text can be held out, and a verdict needs"
        f" {LEAST_GROUPS}. Give text from more documents, raise data.tokens, or lower"
        " data.context.",
    )
    is_searched = np.cumsum(np.where(is_test, 0, sizes)) - sizes < settings.tokens
    parts = np.select([is_test, is_searched], [Part.TEST, Part.SEARCH], Part.REFINE)
    lengths = sequences.real.sum(1)
    return Text(sequences.tokens, lengths, sequences.analysed, sequences.groups, parts)[sizes > 0]


def _check_size(sizes: np.ndarray) -> None:
    total = int(sizes.sum())
    require(
        total >= LEAST_TOKENS,
        f"The text has {total:,} tokens, and an atlas needs {LEAST_TOKENS:,} or more; 60,000 serve"
        " well. Give more text, or raise data.tokens.",
    )
    typical = float(np.median(np.repeat(sizes, sizes)))
    require(
        typical >= LEAST_LENGTH,
        f"The texts are too short: most tokens lie in one of {typical:.0f} tokens or fewer. A state"
        f" is followed along a text, so give passages of {LEAST_LENGTH} tokens or more.",
    )


def _held_out(sequences: Sequences, sizes: np.ndarray, tokens: int) -> np.ndarray:
    """Marks the chunks of the test split's groups: fewer if they are many, and more if few."""
    groups = sequences.groups
    test, spare = (
        list(dict.fromkeys(groups[(sequences.splits == split) & (sizes > 0)].tolist()))
        for split in (Split.TEST, Split.SELECT)
    )
    enough = 1 + int(np.searchsorted(np.bincount(groups, sizes)[test].cumsum(), tokens))
    count = max(LEAST_GROUPS, min(len(test), max(enough, ENOUGH_GROUPS)))
    return np.isin(groups, [*test, *spare][:count])


def sequences_of_ids(lists: list[np.ndarray], context: int, tokens: int, seed: int) -> Sequences:
    """Each list is a group, and is cut into chunks."""
    lists = lists[: 1 + np.searchsorted(np.cumsum([len(own) for own in lists]), tokens)]
    parts = [np.split(own, np.arange(context, len(own), context)) for own in lists]
    groups = np.repeat(np.arange(len(lists)), [len(own) for own in parts])
    chunks = [Chunk(own, np.zeros(len(own), bool)) for each in parts for own in each]
    ids, lengths, _ = padded(chunks, max(len(own.tokens) for own in chunks))
    positions = np.arange(ids.shape[1])
    real = positions < lengths[:, None]
    return Sequences(
        tokens=ids,
        real=real,
        analysed=real & (positions > 0),
        groups=groups,
        splits=assign_splits(groups, seed),
        sources=[f"text {group + 1}" for group in groups],
        notes=["Each list of tokens is a group."],
    )
