"""Follow candidates along the text: their features on rows that are kept in order."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from scipy.sparse import csr_array, vstack

from belief_lab.datamodules.rows import RowIndex, Rows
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


def follow(
    rows: Rows, candidates: Mapping[str, Candidate], most: int, last: Split = Split.TEST
) -> dict[str, FeatureSeries]:
    """Up to about `most` rows of each, in the splits up to `last`, in one pass."""
    parts: dict[str, list[FeatureSeries]] = {name: [] for name in candidates}
    for shard in rows.shards:
        waiting = {n: c for n, c in candidates.items() if not _is_enough(parts[n], most)}
        if shard not in rows.dense_shards:
            waiting = {n: c for n, c in waiting.items() if isinstance(c, Cluster)}
        if not waiting:
            break
        index, latents = rows.index(shard), rows.sparse(shard).tocsc()
        timeline, dense = timeline_of(index), cache(partial(rows.dense, shard))
        for name, each in waiting.items():
            if isinstance(each, Cluster):
                whole = FeatureSeries(index, latents[:, each.latents].tocsr())
            else:
                whole = FeatureSeries(index, csr_array(each.features(dense(), index.position)))
            kept = np.flatnonzero(timeline.around(whole.active) & (index.split <= last))
            parts[name].append(FeatureSeries(index[kept], whole.features[kept]))
    return {name: _shortened(own, most) for name, own in parts.items()}


def _is_enough(parts: list[FeatureSeries], most: int) -> bool:
    rows = sum(len(part.index) for part in parts)
    if rows < most or rows >= MOST_EXCESS * most:
        return rows >= most
    return sum(len(np.unique(part.index.document)) for part in parts) >= ENOUGH_DOCUMENTS


def _shortened(parts: list[FeatureSeries], most: int) -> FeatureSeries:
    """Long documents are cut, so that none is lost."""
    index = RowIndex.concatenate(part.index for part in parts)
    places = place_in_group(index.document)
    longest = max(LEAST_LENGTH, int((np.bincount(places).cumsum() <= most).sum()))
    kept = np.flatnonzero(places < longest)[:most]
    return FeatureSeries(index[kept], vstack([part.features for part in parts], format="csr")[kept])
