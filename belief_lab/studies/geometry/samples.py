"""Draw a bounded sample of each candidate's active rows, in one pass over the shards."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from belief_lab.datamodules.rows import RowIndex, Rows
from belief_lab.runs.stages import derive_seed
from belief_lab.stats.splits import Split
from belief_lab.studies.geometry.maths.candidates import Candidate, Cluster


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
    rows: Rows, candidates: Mapping[str, Candidate], most: Mapping[Split, int], seed: int
) -> dict[str, Sample]:
    """For each candidate, a uniform sample of up to `most[split]` of its rows in each split.

    Every row has one random key and a candidate keeps its lowest, so candidates share what rows
    they can, and a sample does not depend on which other candidates are drawn with it.
    """
    pools = {name: _Pool(most) for name in candidates}
    clusters = {name: c for name, c in candidates.items() if isinstance(c, Cluster)}
    subspaces = {name: c for name, c in candidates.items() if not isinstance(c, Cluster)}
    dense_shards = rows.dense_shards if subspaces else range(0)
    for shard in rows.shards if clusters else dense_shards:
        index = rows.index(shard)
        keys = np.random.default_rng(derive_seed(seed, "row keys", shard)).random(len(index))
        latents = rows.sparse(shard).tocsc() if clusters else None
        for name, cluster in clusters.items():
            new = pools[name].offer(cluster.active_rows(latents), keys, index)
            pools[name].add(cluster.features(latents, new), keys[new], index[new])
        if shard in dense_shards:
            dense = rows.dense(shard)
            for name, subspace in subspaces.items():
                new = pools[name].offer(np.arange(len(index)), keys, index)
                features = subspace.features(dense[new], index.position[new])
                pools[name].add(features, keys[new], index[new])
    return {name: pool.sample() for name, pool in pools.items()}


class _Pool:
    """The rows with the lowest keys so far, in each split."""

    def __init__(self, most: Mapping[Split, int]) -> None:
        self.most = most
        self.ceiling = np.array([float(split in most) for split in Split])
        self.parts: list[tuple[np.ndarray, np.ndarray, RowIndex]] = []
        self.active = self.seen = self.added = 0

    def offer(self, active: np.ndarray, keys: np.ndarray, index: RowIndex) -> np.ndarray:
        """Count a shard's active rows, and return those that could still be kept."""
        self.active, self.seen = self.active + len(active), self.seen + len(index)
        return active[keys[active] < self.ceiling[index.split[active]]]

    def add(self, features: np.ndarray, keys: np.ndarray, index: RowIndex) -> None:
        self.parts.append((features, keys, index))
        self.added += len(keys)
        if self.added > sum(self.most.values()) or len(self.parts) > 100:
            self._prune()

    def sample(self) -> Sample:
        self._prune()
        features, _, index = self.parts[0]
        return Sample(features, index, self.active / max(1, self.seen))

    def _prune(self) -> None:
        features, keys = (np.concatenate([part[i] for part in self.parts]) for i in (0, 1))
        index = RowIndex.concatenate(part[2] for part in self.parts)
        order = np.argsort(keys)
        for split, most in self.most.items():
            if len(beyond := order[index.split[order] == split][most:]):
                self.ceiling[split] = keys[beyond[0]]
        kept = order[keys[order] < self.ceiling[index.split[order]]]
        self.parts, self.added = [(features[kept], keys[kept], index[kept])], 0
