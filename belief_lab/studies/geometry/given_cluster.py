"""The search for a simplex and every test, on one cluster that the user holds in memory."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from belief_lab.datamodules.cluster_file import ClusterFile
from belief_lab.datamodules.rows import RowIndex, TokenCounts
from belief_lab.stats.splits import Split, split_groups
from belief_lab.studies.geometry.results import Proposal
from belief_lab.studies.geometry.samples import Sample
from belief_lab.studies.geometry.stages.targets import Predictions

NAME = "cluster"


@dataclass(frozen=True)
class ClusterRows:
    """A `RowSource` of one shard, with latents and no stream."""

    places: RowIndex
    latents: csr_array
    shards = range(1)
    dense_shards = range(0)

    def index(self, shard: int) -> RowIndex:
        return self.places

    def sparse(self, shard: int) -> csr_array:
        return self.latents

    def dense(self, shard: int) -> np.ndarray:
        raise IndexError("A given cluster has no residual stream.")


def cluster_rows(given: ClusterFile, seed: int) -> tuple[ClusterRows, TokenCounts]:
    """Each row is its own chunk. What was not given of a row is −1."""
    size, related = len(given.latents), given.related()
    unknown, groups = np.full(size, -1), related.take(given.groups)
    index = RowIndex(
        shard=np.zeros(size, int),
        chunk=np.arange(size),
        position=unknown if given.positions is None else given.positions,
        token=unknown if given.tokens is None else given.tokens,
        previous=unknown,
        document=groups.ids,
        split=split_groups(groups, seed),
    )
    counts = TokenCounts(size, groups.count, grouping=related.describe("documents"))
    return ClusterRows(index, csr_array(given.latents)), counts


def proposal_of(given: ClusterFile) -> Proposal:
    return Proposal(NAME, method="given", is_null=False, n_features=len(given.decoder))


def leading_targets(targets: np.ndarray, sample: Sample, count: int) -> Predictions:
    """On a sample's rows, the given targets that vary most on its select rows."""
    drawn = targets[sample.index.chunk]
    columns = np.argsort(-drawn[sample.index.split == Split.SELECT].var(0), kind="stable")
    return Predictions(drawn[:, columns[:count]])
