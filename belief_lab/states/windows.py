"""Texts of any length as rows that a model reads: one for each token but a text's first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike, path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor

from belief_lab.errors import require
from belief_lab.language.reader import Model
from belief_lab.language.sites import Site
from belief_lab.language.tokens import start_token
from belief_lab.language.whole_texts import FramedText, frame_texts
from belief_lab.states.sinks import sink_norm

if TYPE_CHECKING:
    from belief_lab.states.state import State

NO_PATH = "The texts are given as a path; read them, and give a list of strings or chats."


@dataclass(frozen=True)
class Windows:
    """A text longer than the context is read in windows that overlap by half.

    So states meet only the positions at which they were found, and every token has text before it.
    """

    model: Model
    texts: list[FramedText]
    chunks: np.ndarray
    """(windows, context)."""
    wanted: np.ndarray
    """(windows, context): marks the rows, in the order of their texts."""

    @classmethod
    def of(cls, model: Model, texts: Any, context: int) -> Self:
        """From strings or chats or, for a model without a tokenizer, lists of token ids."""
        require(not isinstance(texts, PathLike), NO_PATH)
        if model.tokenizer is None:
            framed = [_numbered(own) for own in token_lists(texts, model.vocabulary)]
        else:
            framed = frame_texts(model.tokenizer, texts)
        context = min(context, model.context)
        windows = [window for text in framed for window in _windows(model, text.tokens, context)]
        chunks = np.zeros((len(windows), context), np.int64)
        wanted = np.zeros(chunks.shape, bool)
        for number, (tokens, first) in enumerate(windows):
            chunks[number, : len(tokens)], wanted[number, first : len(tokens)] = tokens, True
        return cls(model, framed, chunks, wanted)

    @classmethod
    def of_sample(cls, model: Model, texts: Any, context: int, least: int) -> Self:
        """As `of`, for texts over which something is averaged, and which need `least` rows."""
        is_a_path = isinstance(texts, str) and path.exists(texts)  # noqa: PTH110 (any length)
        require(not is_a_path, NO_PATH)
        windows = cls.of(model, texts, context)
        require(
            len(windows) >= least,
            f"The texts have {len(windows):,} tokens, and this needs {least:,} or more.",
        )
        return windows

    def __len__(self) -> int:
        return int(self.wanted.sum())

    @property
    def owners(self) -> np.ndarray:
        """(rows,): the number of each row's text."""
        return np.repeat(np.arange(len(self.texts)), [len(own.tokens) - 1 for own in self.texts])

    @property
    def tokens(self) -> np.ndarray:
        return self.chunks[self.wanted]

    @property
    def positions(self) -> np.ndarray:
        """(rows,): each row's place in its window."""
        return np.nonzero(self.wanted)[1]

    def scan(self, sites: Sequence[Site | str]) -> Iterator[tuple[np.ndarray, list[Tensor]]]:
        return self.model.scan(self.chunks, sites, self.wanted)

    def sinks(self, site: Site | str, stream: Tensor) -> np.ndarray:
        """Marks the attention sinks among some rows of a site."""
        return (stream.norm(dim=1) > sink_norm(self.model, Site.parse(str(site)))).cpu().numpy()

    def values(self, states: Sequence[State]) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Each state's (rows, r) by its id, and the mark of each row that is a sink at any site.

        One sink's values would swamp any correlation, so there a state keeps its last value.
        """
        values = {own.id: np.empty((len(self), own.dimensions), np.float32) for own in states}
        sinks = {state.site: np.zeros(len(self), bool) for state in states}
        for rows, streams in self.scan(list(sinks)) if sinks else []:
            by_site = dict(zip(sinks, streams, strict=True))
            for site, stream in by_site.items():
                sinks[site][rows] = self.sinks(site, stream)
            for state in states:
                values[state.id][rows] = read_values(state, by_site[state.site])
        require(
            all(np.isfinite(own).all() for own in values.values()),
            "The model gave NaN or overflowed. Check its weights, or run it in float32.",
        )
        is_sink, owners = np.zeros(len(self), bool), self.owners
        for state in states:
            is_sink |= sinks[state.site]
            _carry_over(values[state.id], sinks[state.site], owners)
        return values, is_sink


def _carry_over(values: np.ndarray, is_sink: np.ndarray, owners: np.ndarray) -> None:
    """Give each sink the values of the row before it or, if it opens its text, the mean."""
    for row in np.flatnonzero(is_sink).tolist():
        opens_text = row == 0 or owners[row - 1] != owners[row]
        values[row] = 0 if opens_text else values[row - 1]


def read_values(state: State, stream: Tensor) -> np.ndarray:
    """As `State.values`, with the product on the stream's device."""
    read = torch.from_numpy(state.read_directions).to(stream)
    return (stream @ read.T).cpu().numpy() - state.offset


def token_lists(texts: Any, vocabulary: int) -> list[np.ndarray]:
    """The texts of a model that has no tokenizer."""
    listed = texts.tolist() if hasattr(texts, "tolist") else texts
    lists = [np.asarray(own) for own in listed] if isinstance(listed, list | tuple) else []
    require(
        lists and all(own.ndim == 1 and own.dtype.kind in "iu" for own in lists),
        "This model has no tokenizer, so give a list of lists of token ids, or give a tokenizer.",
    )
    require(
        all(own.min() >= 0 and own.max() < vocabulary for own in lists),
        f"The model's token ids run from 0 to {vocabulary - 1}, and the texts hold others.",
    )
    return lists


def _numbered(tokens: np.ndarray) -> FramedText:
    """Each token counts as one character."""
    offsets = np.arange(len(tokens))[:, None] + [0, 1]
    return FramedText("·" * len(tokens), tokens, offsets, messages=[])


def _windows(model: Model, tokens: np.ndarray, context: int) -> Iterator[tuple[np.ndarray, int]]:
    """Each window's tokens, and its first position that no earlier window has read."""
    yield tokens[:context], 1
    overlap = context // 2
    for first in range(context, len(tokens), context - overlap):
        window = tokens[first - overlap : first - overlap + context].copy()
        if model.tokenizer is not None:
            window[0] = start_token(model.tokenizer)
        yield window, overlap
