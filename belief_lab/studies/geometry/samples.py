"""Draw a bounded sample of each candidate's active rows, in one pass over the shards."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy.sparse import csc_array, csr_array, vstack

from belief_lab.datamodules.rows import RowIndex, RowSource
from belief_lab.runs.stages import derive_seed
from belief_lab.runs.threads import for_each
from belief_lab.stats.splits import Split
from belief_lab.studies.geometry.maths.candidates import Candidate, Cluster

JOINED_ROWS = 1_000_000


@dataclass(frozen=True)
class Sample:
    """Active rows in random order."""

    features: np.ndarray
    index: RowIndex
    active_share: float

    def __getitem__(self, which: np.ndarray) -> Self:
        return type(self)(self.features[which], self.index[which], self.active_share)

    def of_split(self, split: Split) -> Self:
        return self[self.index.split == split]

    def arrays(self) -> dict[str, np.ndarray]:
        share = np.array([self.active_share])
        return {"features": self.features, "active_share": share, **vars(self.index)}

    @classmethod
    def of(cls, arrays: dict[str, np.ndarray]) -> Self:
        features, share = arrays.pop("features"), arrays.pop("active_share")
        return cls(features, RowIndex(**arrays), float(share[0]))


def draw_samples(
    rows: RowSource, candidates: Mapping[str, Candidate], most: Mapping[Split, int], seed: int
) -> dict[str, Sample]:
    """For each candidate, a uniform sample of up to `most[split]` of its rows in each split."""
    return {name: pool.sample() for name, pool in fill_pools(rows, candidates, most, seed).items()}


def fill_pools(
    rows: RowSource, candidates: Mapping[str, Candidate], most: Mapping[Split, int], seed: int
) -> dict[str, "Pool"]:
    """The samples in sparse form, in which those of thousands of candidates fit in memory.

    Every row has one random key and a candidate keeps its lowest, so candidates share what rows
    they can, and a sample does not depend on which other candidates are drawn with it.
    """
    pools = {name: Pool(most) for name in candidates}
    clusters = {name: c for name, c in candidates.items() if isinstance(c, Cluster)}
    subspaces = {name: c for name, c in candidates.items() if not isinstance(c, Cluster)}
    if clusters:
        used = np.unique(np.concatenate([cluster.latents for cluster in clusters.values()]))
        columns = {name: used.searchsorted(cluster.latents) for name, cluster in clusters.items()}
        for index, keys, latents in _joined_shards(rows, used, seed):
            add = partial(_add_cluster, latents, keys, index)
            for_each([(pools[name], own) for name, own in columns.items()], add, "drawing rows")
    for shard in rows.dense_shards if subspaces else ():
        index, dense = rows.index(shard), rows.dense(shard)
        keys = _keys(index, shard, seed)
        for name, subspace in subspaces.items():
            new = pools[name].offer(np.arange(len(index)), keys, index)
            features = subspace.features(dense[new], index.position[new])
            pools[name].add(csr_array(features), keys[new], index[new])
    return pools


def _add_cluster(
    latents: csc_array, keys: np.ndarray, index: RowIndex, cluster: tuple["Pool", np.ndarray]
) -> None:
    pool, columns = cluster
    pool.add_latents(latents[:, columns], keys, index)


def _keys(index: RowIndex, shard: int, seed: int) -> np.ndarray:
    return np.random.default_rng(derive_seed(seed, "row keys", shard)).random(len(index))


def _joined_shards(
    rows: RowSource, latents: np.ndarray, seed: int
) -> Iterator[tuple[RowIndex, np.ndarray, csc_array]]:
    """Several shards at a time, since a visit to a small one costs more than the work there."""
    indices, keys, parts = [], [], []
    for shard in rows.shards:
        indices.append(rows.index(shard))
        keys.append(_keys(indices[-1], shard, seed))
        parts.append(rows.sparse(shard)[:, latents])
        if sum(map(len, keys)) >= JOINED_ROWS or shard == rows.shards[-1]:
            joined = vstack(parts, format="csr").tocsc()
            yield RowIndex.concatenate(indices), np.concatenate(keys), joined
            indices, keys, parts = [], [], []


class Pool:
    """The rows with the lowest keys so far, in each split."""

    def __init__(self, most: Mapping[Split, int]) -> None:
        self.most = most
        self.ceiling = np.array([float(split in most) for split in Split])
        self.parts: list[tuple[csr_array, np.ndarray, RowIndex]] = []
        self.active = self.seen = self.added = 0

    def offer(self, active: np.ndarray, keys: np.ndarray, index: RowIndex) -> np.ndarray:
        """Count some active rows, and return those that could still be kept."""
        self.active, self.seen = self.active + len(active), self.seen + len(index)
        low = active[keys[active] < self.ceiling.max()]
        return low[keys[low] < self.ceiling[index.split[low]]]

    def add_latents(self, latents: csc_array, keys: np.ndarray, index: RowIndex) -> None:
        """From a cluster's columns. A row is active where any of them fires."""
        is_active, is_new = np.zeros((2, len(keys)), bool)
        is_active[latents.indices] = True
        new = self.offer(np.flatnonzero(is_active), keys, index)
        is_new[new] = True
        entries = np.flatnonzero(is_new[latents.indices])
        row = new.searchsorted(latents.indices[entries]).astype(np.int32)
        column = (latents.indptr.searchsorted(entries, "right") - 1).astype(np.int32)
        features = csr_array((latents.data[entries], (row, column)), (len(new), latents.shape[1]))
        self.add(features, keys[new], index[new])

    def add(self, features: csr_array, keys: np.ndarray, index: RowIndex) -> None:
        self.parts.append((features, keys, index))
        self.added += len(keys)
        if self.added > sum(self.most.values()) / 2:
            self._prune()

    def sample(self) -> Sample:
        self._prune()
        features, keys, index = self.parts[0]
        order = np.argsort(keys)
        return Sample(features[order].toarray(), index[order], self.active / max(1, self.seen))

    def _prune(self) -> None:
        features = vstack([part[0] for part in self.parts], format="csr")
        keys = np.concatenate([part[1] for part in self.parts])
        index = RowIndex.concatenate(part[2] for part in self.parts)
        for split, most in self.most.items():
            if len(own := keys[index.split == split]) > most:
                self.ceiling[split] = np.partition(own, most)[most]
        kept = np.flatnonzero(keys < self.ceiling[index.split])
        self.parts, self.added = [(features[kept], keys[kept], index[kept])], 0
