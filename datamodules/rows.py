"""Rows: one for each token position, stored in shards that later stages stream.

Shard `i` of each stage covers the same chunks of text:

    tokens       chunks-i   tokens (chunks, context) padded on the right; length, document, split
    activations  rows-i     the fields of `RowIndex`, one entry for each kept row
                 dense-i    activations (rows, width) float32; only the first shards may have one
    latents      latents-i  indptr, indices, data, shape: a CSR matrix of (rows, latents)

With a pretrained SAE the activations stage writes the latents too.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from belief_lab.runs.stages import Stage
from belief_lab.runs.store import read_arrays


def shard_file(folder: Path, kind: str, shard: int) -> Path:
    return folder / f"{kind}-{shard:05d}.safetensors"


def count_shards(folder: Path, kind: str) -> int:
    return len(list(folder.glob(f"{kind}-*.safetensors")))


@dataclass(frozen=True)
class RowIndex:
    """Where each row comes from. Every field is an integer array of (rows,)."""

    shard: np.ndarray
    chunk: np.ndarray
    """Within its shard."""
    position: np.ndarray
    """Within its chunk, where a BOS is position 0."""
    token: np.ndarray
    previous: np.ndarray
    """The token before, or -1."""
    document: np.ndarray
    split: np.ndarray

    def __len__(self) -> int:
        return len(self.token)

    def __getitem__(self, which: np.ndarray | slice) -> Self:
        return type(self)(**{name: values[which] for name, values in vars(self).items()})

    @classmethod
    def of(cls, arrays: dict[str, np.ndarray]) -> Self:
        return cls(**{field.name: arrays[field.name] for field in fields(cls)})

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        tables = [vars(part) for part in parts]
        return cls(**{name: np.concatenate([t[name] for t in tables]) for name in tables[0]})


@dataclass(frozen=True)
class Rows:
    """The stages that hold a corpus's rows."""

    tokens: Stage
    activations: Stage
    latents: Stage | None = None

    @property
    def shards(self) -> range:
        return range(count_shards(self.activations.path, "rows"))

    @property
    def dense_shards(self) -> range:
        """Documents are shuffled before they are sharded, so these are a fair sample."""
        return range(count_shards(self.activations.path, "dense"))

    def chunks(self, shard: int) -> dict[str, np.ndarray]:
        return read_arrays(shard_file(self.tokens.path, "chunks", shard))

    def index(self, shard: int) -> RowIndex:
        return RowIndex.of(read_arrays(shard_file(self.activations.path, "rows", shard)))

    def dense(self, shard: int) -> np.ndarray:
        return read_arrays(shard_file(self.activations.path, "dense", shard))["activations"]

    def sparse(self, shard: int) -> csr_array:
        stored = read_arrays(shard_file((self.latents or self.activations).path, "latents", shard))
        parts = stored["data"], stored["indices"], stored["indptr"]
        return csr_array(parts, shape=tuple(stored["shape"]))

    def prefixes(self, index: RowIndex) -> list[np.ndarray]:
        """For each row, its chunk's tokens up to and including its own."""
        found = {}
        for shard in np.unique(index.shard):
            tokens = self.chunks(shard)["tokens"]
            for row in np.flatnonzero(index.shard == shard):
                found[row] = tokens[index.chunk[row], : index.position[row] + 1].copy()
        return [found[row] for row in sorted(found)]
