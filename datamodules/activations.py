"""Batches of stored activations, from a window of a few shards at a time."""

from collections.abc import Iterator
from itertools import count

import numpy as np
import torch

from belief_lab.datamodules.rows import Rows
from belief_lab.datamodules.stepped import SteppedData
from belief_lab.errors import require
from belief_lab.runs.stages import derive_seed
from belief_lab.stats.splits import Split

WINDOW_BYTES = 100_000_000
VALIDATION_ROWS = 2048


class ActivationData(SteppedData):
    """FIT rows, centred and scaled so that their entries have a mean square of 1.

    Each epoch deals the shards into windows at random and shuffles the rows of each window.
    """

    _batches: np.ndarray

    def __init__(self, rows: Rows, batch_size: int, seed: int) -> None:
        super().__init__()
        self.rows, self.batch_size, self.seed = rows, batch_size, seed
        self.counts = np.array([self._in(shard, Split.FIT).sum() for shard in rows.dense_shards])
        require(self.counts.sum() > 1, "No rows are left to fit an SAE on; raise data.tokens.")
        self.width = rows.dense(0).shape[1]
        needed = -(-int(self.counts.sum()) * self.width * 4 // WINDOW_BYTES)
        self.windows = min(needed, np.count_nonzero(self.counts))
        self._shards: list[int] = []
        self._held = np.empty((0, self.width), np.float32)
        self._rewind()
        first = self._load(next(self._schedule())[0])
        self.mean = first.mean(0, dtype=np.float64).astype(np.float32)
        spread = np.mean([np.square(part - self.mean).mean() for part in _blocks(first)])
        require(spread > 0, "The activations do not vary; check the model and the corpus.")
        self.scale = float(spread**-0.5)

    def batch(self, step: int) -> torch.Tensor:
        if step < self._start:
            self._rewind()
        while step >= self._start + len(self._batches):
            self._start += len(self._batches)
            self._window, self._batches = next(self._upcoming)
        chosen = self.my_share(self._batches[step - self._start])
        return self._standard(self._load(self._window)[chosen])

    def examples(self, number: int) -> torch.Tensor:
        """Rows from which to start an SAE; the same on every rank."""
        held = self._load(next(self._schedule())[0])
        return self._standard(held[np.resize(self._rng("examples").permutation(len(held)), number)])

    def val_dataloader(self) -> torch.utils.data.DataLoader:
        """One batch of SELECT rows, the same on every rank."""
        parts: list[np.ndarray] = []
        for shard in self.rows.dense_shards:
            parts.append(self.rows.dense(shard)[self._in(shard, Split.SELECT)][:VALIDATION_ROWS])
            if sum(map(len, parts)) >= VALIDATION_ROWS:
                break
        batches = [self._standard(np.concatenate(parts)[:VALIDATION_ROWS])]
        return torch.utils.data.DataLoader(batches, batch_size=None)  # type: ignore[arg-type]

    def _rewind(self) -> None:
        self._upcoming, self._start = self._schedule(), 0
        self._window, self._batches = next(self._upcoming)

    def _schedule(self) -> Iterator[tuple[list[int], np.ndarray]]:
        """Each window's shards, and its batches as (steps, batch) places among their rows."""
        for epoch in count():
            rng = self._rng("epoch", epoch)
            for shards in np.array_split(
                rng.permutation(np.flatnonzero(self.counts)), self.windows
            ):
                order = rng.permutation(self.counts[shards].sum())
                steps = max(1, len(order) // self.batch_size)
                yield sorted(shards.tolist()), np.resize(order, (steps, self.batch_size))

    def _load(self, shards: list[int]) -> np.ndarray:
        if shards != self._shards:
            self._shards = shards
            self._held = np.empty((self.counts[shards].sum(), self.width), np.float32)
            for shard, end in zip(shards, self.counts[shards].cumsum(), strict=True):
                part = self.rows.dense(shard)[self._in(shard, Split.FIT)]
                self._held[end - len(part) : end] = part
        return self._held

    def _standard(self, activations: np.ndarray) -> torch.Tensor:
        return torch.from_numpy((activations - self.mean) * self.scale)

    def _in(self, shard: int, split: Split) -> np.ndarray:
        return self.rows.index(shard).split == split

    def _rng(self, *purpose: str | int) -> np.random.Generator:
        return np.random.default_rng(derive_seed(self.seed, "activations", *purpose))


def _blocks(values: np.ndarray) -> list[np.ndarray]:
    return np.array_split(values, -(-len(values) // 2048))
