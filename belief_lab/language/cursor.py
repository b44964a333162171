"""The KV cache: read texts a piece at a time, with the result of one whole pass.

Some architectures, such as Mamba and RWKV, ignore the cache or the padding without a word, so
each model is tried on a few tokens before either is trusted.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from belief_lab.language import wiring
from belief_lab.language.edits import Edit
from belief_lab.language.loaded import FINAL, Hooks, LoadedModel

if TYPE_CHECKING:
    from torch import Tensor

PIECE = 512
"""Attention holds this many rows for each head, in place of one for every token."""
CACHE_ERRORS = (TypeError, ValueError, AttributeError, IndexError, KeyError, RuntimeError)
"""What a model raises when it has a cache of its own kind."""


@dataclass
class Cursor:
    """A place in some texts, which go on by the same number of tokens.

    Each reading equals one whole pass over the text so far, under every edit so far. Where the
    cache would not give that, the cursor has none, and makes that pass.
    """

    model: LoadedModel
    seen: np.ndarray
    """(texts, positions), padded on the left."""
    padding: np.ndarray
    """(texts,): how many of each text's positions are padding."""
    cache: Any
    limit: int
    """The longest text for which the cache is used."""
    edits: list[tuple[int, Edit]] = field(default_factory=list)
    """Each with the position at which it began."""

    @classmethod
    def start(cls, model: LoadedModel, texts: int = 1) -> Cursor:
        """Before the first token."""
        return cls._empty(model, np.zeros(texts, int), cached_length(model))

    @classmethod
    def before_last(cls, model: LoadedModel, prompts: Sequence[np.ndarray]) -> Cursor:
        """Before the last token of each prompt, whatever their lengths."""
        is_exact = cached_length(model) and model.tried(_pads_exactly)
        return cls._before_last(model, prompts, cached_length(model) if is_exact else 0)

    @classmethod
    def _empty(cls, model: LoadedModel, padding: np.ndarray, limit: int) -> Cursor:
        from transformers import DynamicCache

        cache = DynamicCache(config=model.bridge.original_model.config) if limit else None
        return cls(model, np.empty((len(padding), 0), np.int64), padding, cache, limit)

    @classmethod
    def _before_last(cls, model: LoadedModel, prompts: Sequence[np.ndarray], limit: int) -> Cursor:
        lengths = np.array([len(prompt) for prompt in prompts])
        cursor = cls._empty(model, lengths.max() - lengths, limit)
        padded = [np.pad(prompt, (lengths.max() - len(prompt), 0), "edge") for prompt in prompts]
        cursor.advance(np.array(padded)[:, :-1])
        return cursor

    @property
    def position(self) -> int:
        return self.seen.shape[1]

    def read(self, tokens: np.ndarray, sites: Hooks = (), edit: Edit | None = None) -> list[Tensor]:
        """Go on by (texts, new) tokens. Gives their activations at each site, then at `FINAL`.

        The edit's positions are those of the new tokens.
        """
        return self._read(tokens, [*sites, FINAL], edit)

    def pieces(
        self, texts: np.ndarray, hooks: Hooks, edit: Edit | None = None
    ) -> Iterator[tuple[slice, list[Tensor]]]:
        """Go on to the end of (texts, positions), whose start has been seen.

        The cache is filled only as far as the last hook.
        """
        length = texts.shape[1]
        self._expect(length)
        size = max(1, length) if self.cache is None else PIECE
        for first in range(self.position, length, size):
            span = slice(first, min(first + size, length))
            yield span, self._read(texts[:, span], hooks, edit and edit.during(span))

    def advance(self, texts: np.ndarray) -> None:
        """Go on to the end of one text, or of (texts, positions), and keep nothing."""
        texts = np.atleast_2d(texts)
        self._expect(texts.shape[1])
        if self.cache is None:
            self.seen = np.c_[self.seen, texts[:, self.position :]]
        for _ in self.pieces(texts, [FINAL]):
            pass

    def branch(self, texts: int | np.ndarray) -> Cursor:
        """Copies that go on without moving this cursor: so many of one text, or these by number."""
        import torch

        rows = np.zeros(texts, int) if isinstance(texts, int) else texts
        if (cache := copy.deepcopy(self.cache)) is not None and self.position:
            cache.reorder_cache(torch.from_numpy(rows).to(self.model.device))
        edits = [(first, edit[rows]) for first, edit in self.edits]
        return Cursor(self.model, self.seen[rows], self.padding[rows], cache, self.limit, edits)

    def _expect(self, length: int) -> None:
        if length > self.limit:
            self.cache = None

    def _read(self, tokens: np.ndarray, hooks: Hooks, edit: Edit | None) -> list[Tensor]:
        import torch

        first, self.seen = self.position, np.c_[self.seen, tokens]
        self._expect(self.position)
        if edit is not None:
            self.edits.append((first, edit))
        if self.cache is None:
            return self._reread(first, hooks)
        is_real = np.arange(self.position) >= self.padding[:, None]
        mask = torch.from_numpy(is_real).to(self.model.device, torch.long)
        with self.model.adding(edit):
            return self.model.read(
                tokens,
                hooks,
                attention_mask=mask,
                position_ids=(mask.cumsum(1)[:, first:] - 1).clamp_min(0),
                past_key_values=self.cache,
                use_cache=True,
            )

    def _reread(self, first: int, hooks: Hooks) -> list[Tensor]:
        """Whole passes, with the padding moved to the right, where no architecture sees it."""
        import torch

        lengths, batches, parts = self.position - self.padding, [], []
        for batch in self.model.batches(lengths):
            own, padding = np.arange(len(batch))[:, None], self.padding[batch, None]
            places = (np.arange(lengths[batch].max()) + padding).clip(max=self.position - 1)
            with ExitStack() as stack:
                for edit in self._edits_so_far(batch):
                    moved = Edit(edit.site, edit.vectors[own, places], edit.positions[own, places])
                    stack.enter_context(self.model.adding(moved))
                streams = self.model.read(self.seen[batch][own, places], hooks)
            new = np.arange(first, self.position) - padding
            batches.append(batch)
            parts.append([stream[own, new] for stream in streams])
        order = np.argsort(np.concatenate(batches))
        return [torch.cat(streams)[order] for streams in zip(*parts, strict=True)]

    def _edits_so_far(self, texts: np.ndarray) -> Iterator[Edit]:
        """One for each site, over all the positions seen."""
        for site in dict.fromkeys(edit.site for _, edit in self.edits):
            shifts = np.zeros((len(texts), self.position, self.model.width), np.float32)
            for first, edit in self.edits:
                if edit.site == site:
                    shifts[:, first : first + edit.positions.shape[1]] = edit[texts].shifts()
            yield Edit(site, shifts, np.ones(shifts.shape[:2], bool))


def cached_length(model: LoadedModel) -> int:
    """The longest text for which the KV cache is exact, which is 0 if it never is."""
    if model.tokenizer is None or not model.tried(_caches_exactly):
        return 0
    return min(model.context, model.rescaled_after or model.context)


def suits_pieces(model: LoadedModel, length: int) -> bool:
    return length > PIECE and length <= cached_length(model)


def _caches_exactly(model: LoadedModel) -> bool:
    """The trial reads pieces of several tokens, branches, and then reads single tokens."""
    import torch

    tokens = wiring.trial_text(model.vocabulary).repeat(2, 0)[:, : model.context]
    tokens[1, -2:] = tokens[0, :2]
    try:
        cursor = Cursor._empty(model, np.zeros(1, int), model.context)
        cursor.read(tokens[:1, :3])
        parts = [cursor.read(tokens[:1, 3:-2])[0].expand(2, -1, -1)]
        cursor = cursor.branch(2)
        parts += [cursor.read(tokens[:, [place]])[0] for place in (-2, -1)]
    except torch.OutOfMemoryError:
        raise
    except CACHE_ERRORS:
        return False
    [whole] = model.read(tokens, [FINAL])
    [forgetful] = model.read(tokens[:, 3:], [FINAL])
    return _reads_alike(model, torch.cat(parts, 1), whole[:, 3:], forgetful)


def _pads_exactly(model: LoadedModel) -> bool:
    """Whether a prompt that is padded on the left is read as it is alone."""
    import torch

    [text] = wiring.trial_text(model.vocabulary)
    prompts, last = [text, text[-3:], text[-1:]], np.full((3, 1), text[-1])
    [whole] = Cursor._before_last(model, prompts, limit=0).read(last)
    try:
        [found] = Cursor._before_last(model, prompts, model.context).branch(np.arange(3)).read(last)
    except torch.OutOfMemoryError:
        raise
    except CACHE_ERRORS:
        return False
    return _reads_alike(model, found, whole, forgetful=whole[-1:])


def _reads_alike(model: LoadedModel, found: Tensor, whole: Tensor, forgetful: Tensor) -> bool:
    """Whether a stepwise reading is the whole pass's, and unlike one without the earlier tokens.

    The second test tells a lost cache from rounding where the earlier tokens matter little.
    """
    if found.shape != whole.shape:
        return False
    is_nearer = not (found - whole).norm() > 0.5 * (forgetful - whole).norm()
    return is_nearer and wiring.is_close(found, whole, 1e-3 if model.is_float32 else 0.25)
