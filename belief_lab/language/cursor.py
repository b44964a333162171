"""Read texts a piece at a time with the KV cache, so that a long one needs little memory."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from belief_lab.language.reader import FINAL, Hooks, Model
from belief_lab.language.stepwise import cache_inputs, cached_length, new_cache

if TYPE_CHECKING:
    from torch import Tensor

PIECE = 512
"""Attention holds this many rows for each head, in place of one for every token."""


@dataclass
class Cursor:
    """A place in some texts of one length.

    Each reading equals one whole pass over the text so far. Where the cache would not give that,
    the cursor has none, and makes that pass.
    """

    model: Model
    seen: np.ndarray
    """(texts, positions)."""
    cache: Any

    @classmethod
    def start(cls, model: Model) -> Cursor:
        """Before the first token of one text."""
        cache = new_cache(model) if cached_length(model) else None
        return cls(model, np.empty((1, 0), np.int64), cache)

    @property
    def position(self) -> int:
        return self.seen.shape[1]

    def read(self, tokens: np.ndarray, sites: Hooks = ()) -> list[Tensor]:
        """Go on by (texts, new) tokens. Gives their activations at each site, then at `FINAL`."""
        self._expect(self.position + tokens.shape[1])
        first, self.seen = self.position, np.c_[self.seen, tokens]
        if self.cache is None:
            return [stream[:, first:] for stream in self.model.read(self.seen, [*sites, FINAL])]
        inputs = cache_inputs(self.model, self.cache, tokens, first)
        return self.model.read(tokens, [*sites, FINAL], **inputs)

    def pieces(self, text: np.ndarray, sites: Hooks = ()) -> Iterator[tuple[slice, list[Tensor]]]:
        """Go on to the end of the one text, whose start has been seen."""
        self._expect(len(text))
        size = max(1, len(text)) if self.cache is None else PIECE
        for first in range(self.position, len(text), size):
            span = slice(first, first + size)
            yield span, self.read(text[None, span], sites)

    def advance(self, text: np.ndarray) -> None:
        self._expect(len(text))
        if self.cache is None:
            self.seen = np.c_[self.seen, text[None, self.position :]]
        for _ in self.pieces(text):
            pass

    def _expect(self, length: int) -> None:
        if length > cached_length(self.model):
            self.cache = None

    def branch(self, copies: int) -> Cursor:
        """So many copies of the one text, which go on without moving this cursor."""
        import torch

        if (cache := copy.deepcopy(self.cache)) is not None and self.position:
            cache.reorder_cache(torch.zeros(copies, dtype=torch.long, device=self.model.device))
        return Cursor(self.model, self.seen.repeat(copies, 0), cache)


def gather(
    model: Model, tokens: np.ndarray, sites: Hooks, positions: np.ndarray
) -> list[np.ndarray]:
    """As `Model.gather` does for the sites and then `FINAL`, but long texts go in pieces."""
    if tokens.shape[1] <= PIECE:
        return model.gather(tokens, [*sites, FINAL], positions)
    parts = [
        [stream[0].cpu().numpy()[marked[span][: stream.shape[1]]] for stream in streams]
        for text, marked in zip(tokens, positions, strict=True)
        if marked.any()
        for span, streams in Cursor.start(model).pieces(text[: marked.nonzero()[0][-1] + 1], sites)
    ]
    return [np.concatenate(each) for each in zip(*parts, strict=True)]
