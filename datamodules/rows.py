"""Rows: one for each token position, stored in shards that later stages stream.

Shard `i` of each stage covers the same chunks of text.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Protocol, Self

import numpy as np
from scipy.sparse import csr_array

from belief_lab.runs.files import Format, as_array, as_arrays, as_json
from belief_lab.runs.stages import Stage
from belief_lab.runs.store import read_arrays, write_arrays
from belief_lab.stats.arrays import Absent


@dataclass(frozen=True)
class Chunks:
    tokens: np.ndarray
    """(chunks, context), padded on the right."""
    length: np.ndarray
    document: np.ndarray
    """Its group: related text, which lies in one split and is resampled as one."""
    split: np.ndarray
    file: np.ndarray | None = None
    """Its number among the corpus's files, where there are files."""
    skipped: np.ndarray | None = None
    """(chunks, context): marks the tokens that the model reads, but that get no row."""
    opens: np.ndarray | None = None
    """Marks the first chunk of each document of a corpus. A group may hold several."""

    @property
    def real(self) -> np.ndarray:
        """Marks the positions that are not padding."""
        return np.arange(self.tokens.shape[1]) < self.length[:, None]


@dataclass(frozen=True)
class TokenCounts:
    tokens: int
    documents: int
    """The number of groups."""
    repeats: Absent[int] = None
    empty: Absent[int] = None
    bos: Absent[bool] = None
    sampled: Absent[bool] = None
    grouping: Absent[list[str]] = None
    """Sentences that say what the groups are, and what an interval covers."""


class Tokens(Stage):
    summary = as_json(TokenCounts)
    chunks = as_arrays(Chunks).each("chunks-{:05d}")

    @property
    def shards(self) -> range:
        return self.count("chunks")

    def openings(self, size: int) -> Iterator[tuple[int, bytes]]:
        """Each document's group, and a hash of its first `size` tokens."""
        last = -1
        for chunks in (self.chunks(shard).read() for shard in self.shards):
            opens = chunks.opens
            if opens is None:  # each group is one document
                opens = np.diff(chunks.document, prepend=last) != 0
            for row in np.flatnonzero(opens):
                ids = chunks.tokens[row, : min(chunks.length[row], size)]
                yield int(chunks.document[row]), sha256(ids.tobytes()).digest()
            last = chunks.document[-1]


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
    """Its chunk's group."""
    split: np.ndarray

    def __len__(self) -> int:
        return len(self.token)

    def __getitem__(self, which: np.ndarray | slice) -> Self:
        return type(self)(**{name: values[which] for name, values in vars(self).items()})

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        tables = [vars(part) for part in parts]
        return cls(**{name: np.concatenate([t[name] for t in tables]) for name in tables[0]})


def _read_sparse(path: Path) -> csr_array:
    stored = read_arrays(path)
    return csr_array((stored["data"], stored["indices"], stored["indptr"]), tuple(stored["shape"]))


def _write_sparse(path: Path, matrix: csr_array) -> None:
    write_arrays(path, {n: getattr(matrix, n) for n in ("indptr", "indices", "data", "shape")})


class Activations(Stage):
    """Only the first shards may have dense rows, and the latents may have a stage of their own."""

    index = as_arrays(RowIndex).each("rows-{:05d}")
    dense = as_array().each("dense-{:05d}")
    latents = Format(_read_sparse, _write_sparse).each("latents-{:05d}")


class RowSource(Protocol):
    """Rows in shards, which are stored or in memory."""

    @property
    def shards(self) -> range: ...

    @property
    def dense_shards(self) -> range: ...

    def index(self, shard: int) -> RowIndex: ...

    def dense(self, shard: int) -> np.ndarray: ...

    def sparse(self, shard: int) -> csr_array: ...


@dataclass(frozen=True)
class Rows:
    """The stages that hold a corpus's rows."""

    tokens: Tokens
    activations: Activations
    latents: Activations | None = None

    @property
    def shards(self) -> range:
        return self.activations.count("rows")

    @property
    def dense_shards(self) -> range:
        """Documents are shuffled before they are sharded, so these are a fair sample."""
        return self.activations.count("dense")

    def chunks(self, shard: int) -> Chunks:
        return self.tokens.chunks(shard).read()

    def index(self, shard: int) -> RowIndex:
        return self.activations.index(shard).read()

    def dense(self, shard: int) -> np.ndarray:
        return self.activations.dense(shard).read()

    def sparse(self, shard: int) -> csr_array:
        return (self.latents or self.activations).latents(shard).read()

    def prefixes(self, index: RowIndex) -> list[np.ndarray]:
        """For each row, its chunk's tokens up to and including its own."""
        found = {}
        for shard in np.unique(index.shard):
            tokens = self.chunks(shard).tokens
            for row in np.flatnonzero(index.shard == shard):
                found[row] = tokens[index.chunk[row], : index.position[row] + 1].copy()
        return [found[row] for row in sorted(found)]
