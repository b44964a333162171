"""Follow candidates along the text: their features on rows that are kept in order."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, vstack

from belief_lab.datamodules.rows import RowIndex, RowSource
from belief_lab.states.timeline import Timeline
from belief_lab.stats.groups import place_in_group
from belief_lab.stats.splits import Split
from belief_lab.studies.geometry.maths.candidates import Candidate, Cluster

ENOUGH_DOCUMENTS, MOST_EXCESS = 300, 5
"""Shards are read until there are so many documents, or so many times the rows that are wanted."""
LEAST_LENGTH = 32
"""Rows of a document that are always kept."""


@dataclass(frozen=True)
class FeatureSeries:
    """The stretches of text in which a candidate is ever active. Inactive rows are zeros."""

    index: RowIndex
    features: csr_array

    @property
    def active(self) -> np.ndarray:
        return np.diff(self.features.indptr) > 0


def timeline_of(index: RowIndex, scored: Split = Split.TEST) -> Timeline:
    return Timeline(index.document, index.position, index.token, index.split != scored)


def features_in(
    rows: RowSource, shard: int, candidates: Mapping[str, Candidate]
) -> dict[str, csr_array]:
    """Each candidate's features on all rows of a shard."""
    clusters = {n: c for n, c in candidates.items() if isinstance(c, Cluster)}
    subspaces = {n: c for n, c in candidates.items() if not isinstance(c, Cluster)}
    found: dict[str, csr_array] = {}
    if clusters:
        latents = rows.sparse(shard).tocsc()
        found |= {name: latents[:, each.latents].tocsr() for name, each in clusters.items()}
    if subspaces:
        dense, positions = rows.dense(shard), rows.index(shard).position
        found |= {n: csr_array(each.features(dense, positions)) for n, each in subspaces.items()}
    return found


def follow(
    rows: RowSource, candidates: Mapping[str, Candidate], most: int, last: Split = Split.TEST
) -> dict[str, FeatureSeries]:
    """Up to about `most` rows of each, in the splits up to `last`, in one pass."""
    parts: dict[str, list[FeatureSeries]] = {name: [] for name in candidates}
    for shard in rows.shards:
        waiting = {n: c for n, c in candidates.items() if not _is_enough(parts[n], most)}
        if shard not in rows.dense_shards:
            waiting = {n: c for n, c in waiting.items() if isinstance(c, Cluster)}
        if not waiting:
            break
        index = rows.index(shard)
        timeline = timeline_of(index)
        for name, features in features_in(rows, shard, waiting).items():
            active = FeatureSeries(index, features).active
            kept = np.flatnonzero(timeline.around(active) & (index.split <= last))
            parts[name].append(FeatureSeries(index[kept], features[kept]))
    return {name: _shortened(own, most) for name, own in parts.items()}


def _is_enough(parts: list[FeatureSeries], most: int) -> bool:
    rows = sum(len(part.index) for part in parts)
    if rows < most:
        return False
    if rows >= MOST_EXCESS * most:
        return True
    documents = np.unique(np.concatenate([part.index.document for part in parts]))
    return len(documents) >= ENOUGH_DOCUMENTS


def _shortened(parts: list[FeatureSeries], most: int) -> FeatureSeries:
    """Long documents are cut, so that none is lost."""
    index = RowIndex.concatenate(part.index for part in parts)
    places = place_in_group(index.document)
    longest = max(LEAST_LENGTH, int((np.bincount(places).cumsum() <= most).sum()))
    kept = np.flatnonzero(places < longest)[:most]
    return FeatureSeries(index[kept], vstack([part.features for part in parts], format="csr")[kept])
