"""Read and edit a loaded model's residual stream, going no further than is needed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from belief_lab.errors import require
from belief_lab.language import wiring
from belief_lab.language.cursor import Cursor, suits_pieces
from belief_lab.language.edits import Edit
from belief_lab.language.hooks import hook_block
from belief_lab.language.loaded import FINAL as FINAL
from belief_lab.language.loaded import Hooks, LoadedModel, as_site, finite
from belief_lab.language.sites import Site

if TYPE_CHECKING:
    from torch import Tensor

LOGIT_ROWS = 256
"""Rows whose logits are held at once."""


@dataclass(frozen=True)
class Start:
    """Activations at a site, from which a pass goes on without running the blocks before it."""

    site: Site
    activations: np.ndarray
    """(rows, width)."""
    rows: np.ndarray
    """(chunks, positions): each position's row, BOS included. Padding may name any."""

    @classmethod
    def of(cls, site: Site, stream: np.ndarray) -> Self:
        """From (chunks, positions, width)."""
        rows = np.arange(stream[..., 0].size).reshape(stream.shape[:2])
        return cls(site, stream.reshape(rows.size, -1), rows)

    def __getitem__(self, chunks: np.ndarray | slice) -> Self:
        return replace(self, rows=self.rows[chunks])


@dataclass(frozen=True)
class Model(LoadedModel):
    """A causal language model with unprocessed weights.

    Chunks of tokens are (chunks, positions), padded on the right with any valid token. A mask of
    the same shape marks the positions that are wanted. Each is a row, in the order of `np.nonzero`.
    """

    @property
    def sites(self) -> list[Site]:
        """The output of every block."""
        return [Site(block) for block in range(self.layers)]

    @property
    def is_causal(self) -> bool:
        """Whether no position sees a later token."""
        return self.tried(wiring.is_causal)

    def scan(
        self,
        chunks: np.ndarray,
        sites: Hooks,
        positions: np.ndarray,
        *,
        edit: Edit | None = None,
        start: Start | None = None,
        batch_size: int | None = None,
    ) -> Iterator[tuple[np.ndarray, list[Tensor]]]:
        """Read all the sites in one pass over each chunk, as far as its last marked position.

        Each step gives the numbers of some rows, and their activations (rows, width) at each site.
        A batch has `batch_size` chunks, or as many as suit the device. Long ones go in pieces.
        """
        rows = positions.cumsum().reshape(positions.shape) - 1
        lengths = (positions * np.arange(1, positions.shape[1] + 1)).max(1, initial=0)
        for batch in self.batches(lengths, batch_size):
            tokens = chunks[batch, : lengths[batch].max()]
            own_edit, own_start = edit and edit[batch], start and start[batch]
            for span, streams in self._pieces(tokens, lengths[batch], sites, own_edit, own_start):
                chunk, place = np.nonzero(positions[batch, span])
                if len(chunk):
                    numbers = rows[batch[chunk], span.start + place]
                    yield numbers, [stream[chunk, place] for stream in streams]

    def gather(
        self,
        chunks: np.ndarray,
        sites: Hooks,
        positions: np.ndarray,
        edit: Edit | None = None,
        start: Start | None = None,
    ) -> list[np.ndarray]:
        """All rows of a `scan` at once: (rows, width) for each site."""
        found: list[np.ndarray] = []
        for rows, streams in self.scan(chunks, sites, positions, edit=edit, start=start):
            found = found or [np.empty((positions.sum(), s.shape[1]), np.float32) for s in streams]
            for into, stream in zip(found, streams, strict=True):
                into[rows] = stream.cpu().numpy()
        return found

    def output(
        self,
        chunks: np.ndarray,
        positions: np.ndarray,
        edit: Edit | None = None,
        start: Start | None = None,
    ) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Each step gives the numbers of a few rows, and their logits (rows, vocabulary)."""
        for rows, [hidden] in self.scan(chunks, [FINAL], positions, edit=edit, start=start):
            for first in range(0, len(rows), LOGIT_ROWS):
                block = slice(first, first + LOGIT_ROWS)
                yield rows[block], finite(self.logits(hidden[block]))

    def losses(
        self,
        chunks: np.ndarray,
        positions: np.ndarray,
        edit: Edit | None = None,
        start: Start | None = None,
    ) -> np.ndarray:
        """For each row, -log p of the token that follows it in its chunk: (rows,), in nats."""
        chunk, position = np.nonzero(positions)
        following, losses = chunks[chunk, position + 1].astype(np.int64), np.empty(len(chunk))
        for rows, logits in self.output(chunks, positions, edit, start):
            true = logits[np.arange(len(rows)), following[rows]]
            losses[rows] = (logits.logsumexp(1) - true).cpu().numpy()
        return losses

    def probabilities(
        self,
        chunks: np.ndarray,
        positions: np.ndarray,
        edit: Edit | None = None,
        start: Start | None = None,
        columns: np.ndarray | None = None,
    ) -> np.ndarray:
        """For each row, those of the next token, as `next_token` gives them: (rows, tokens)."""
        [hidden] = self.gather(chunks, [FINAL], positions, edit, start)
        return self.next_token(hidden, columns)

    def read(
        self,
        tokens: Tensor | np.ndarray,
        hooks: Hooks,
        *,
        start: Start | None = None,
        **inputs: Any,
    ) -> list[Tensor]:
        """Activations at each hook, from one pass that stops once it has them all."""
        with self._resuming(start, hooks, tokens.shape[1]):
            return super().read(tokens, hooks, **inputs)

    @contextmanager
    def editing_given(self, site: Site, edit: Callable[[Tensor], Tensor]) -> Iterator[None]:
        """As `editing`, for the passes that a user makes through `given`."""
        if not self.borrowed_blocks:
            with self.editing(site, edit):
                yield
            return
        self.check(site)
        require(
            site.place != "mid",
            f"A Hugging Face model has no hook at {site}; give a TransformerLens bridge.",
        )

        def swap(stream: Tensor) -> Tensor:
            return edit(stream.float().to(self.device)).to(stream)

        with hook_block(self.borrowed_blocks[site.block], site, swap):
            yield

    def check(self, hook: Site | str) -> None:
        site = as_site(hook)
        if site and site.place == "mid" and site.block < self.layers:
            cause = self.tried(wiring.why_no_middle, site.block)
            require(
                not cause,
                f"Block {site.block} of this model has no hook_resid_mid: {cause}."
                " Use its hook_resid_pre or hook_resid_post.",
            )
        super().check(hook)

    def _pieces(
        self,
        tokens: np.ndarray,
        lengths: np.ndarray,
        sites: Hooks,
        edit: Edit | None,
        start: Start | None,
    ) -> Iterator[tuple[slice, list[Tensor]]]:
        """Each span of a batch's positions, with its activations at each site."""
        import torch

        whole, inputs = slice(0, tokens.shape[1]), dict[str, Any]()
        needs_whole = start is not None or bool(self._edits)  # they count positions from the first
        if not needs_whole and suits_pieces(self, tokens.shape[1]):
            yield from Cursor.start(self, len(tokens)).pieces(tokens, sites, edit)
            return
        is_real = np.arange(tokens.shape[1]) < lengths[:, None]
        if not is_real.all() and not self.is_causal:
            mask = torch.from_numpy(is_real).to(self.device, torch.long)
            inputs = {"attention_mask": mask, "use_cache": False}
        with self.adding(edit, whole):
            streams = self.read(tokens, sites, start=start, **inputs)
        yield whole, streams

    def _resuming(
        self, start: Start | None, sites: Hooks, length: int
    ) -> AbstractContextManager[None]:
        import torch

        if start is None:
            return nullcontext()
        for site in map(as_site, [*sites, *self._edits.values()]):
            if site and (site.depth, site.block) < (start.site.depth, start.site.block):
                raise ValueError(f"A pass that starts at {start.site} never reaches {site}.")
        stream = torch.from_numpy(start.activations[start.rows[:, :length]])
        return wiring.resuming(self, start.site, stream, self.tried(wiring.stand_in, start.site))
