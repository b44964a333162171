"""The search for a simplex and every test, on one cluster that the user holds in memory."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from belief_lab.datamodules.cluster_file import ClusterFile
from belief_lab.datamodules.rows import RowIndex, TokenCounts
from belief_lab.errors import UserError
from belief_lab.runs.stages import Job
from belief_lab.stats.splits import Split, split_groups
from belief_lab.studies.geometry.conclusions import conclude
from belief_lab.studies.geometry.feature_series import follow
from belief_lab.studies.geometry.maths.candidates import Cluster
from belief_lab.studies.geometry.results import CandidateResult, Proposal, Ranked
from belief_lab.studies.geometry.samples import Sample, draw_samples
from belief_lab.studies.geometry.settings import GeometryConfig
from belief_lab.studies.geometry.stages import archetypes
from belief_lab.studies.geometry.stages.assessment import measure_shape
from belief_lab.studies.geometry.stages.ranking import with_searches
from belief_lab.studies.geometry.stages.simplices import Fitted, search_candidates, split_features
from belief_lab.studies.geometry.stages.targets import ModelOutputs
from belief_lab.studies.geometry.updating import (
    Updating,
    assess_updating,
    is_ordered,
    what_rows_lack,
)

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


class GivenCluster:
    """It finds what the `arrays` config does, with no stage and no file."""

    def __init__(self, given: ClusterFile, config: GeometryConfig) -> None:
        self.given, self.config, self.job = given, config, Job(config.seed)
        self.rows, self.counts = cluster_rows(given, config.seed)
        self.candidates = {NAME: Cluster(given.decoder, np.arange(len(given.decoder)))}

    @cached_property
    def sample(self) -> Sample:
        held_out = dict.fromkeys((Split.SELECT, Split.TEST), self.config.tests.rows)
        return draw_samples(self.rows, self.candidates, held_out, self.job.seed)[NAME]

    @cached_property
    def outputs(self) -> ModelOutputs:
        return leading_targets(self.given.targets, self.sample, self.config.tests.targets)

    def updating(self) -> Updating:
        """The claims behind `belief_like`, which need no simplex."""
        if lacking := what_rows_lack(self.rows.places):
            return Updating.untested(lacking)
        settings, rng = self.config.verdict, self.job.rng("updating", NAME)
        followed = follow(self.rows, self.candidates, settings.rows)[NAME]
        return assess_updating(
            followed, self.candidates[NAME], self.sample, self.outputs.targets, settings, rng
        )

    def result(self) -> CandidateResult:
        (ranked, fitted), tests, verdict = self._fit(), self.config.tests, self.config.verdict
        shape, _ = measure_shape(self.job, NAME, fitted, self.sample, self.outputs, tests, verdict)
        [result] = conclude(
            self.job,
            [ranked],
            measured={NAME: shape},
            updating={NAME: self.updating()},
            helps={},
            states={},
            settings=verdict,
        )
        return result

    def _fit(self) -> tuple[Ranked, Fitted]:
        job, settings = self.job, self.config.aanet
        features, reasons = split_features(self.rows, self.candidates, settings, job.seed)
        if reasons:
            raise UserError(f"No simplex could be fitted. For {NAME}, {reasons[NAME]}.")
        searches = search_candidates(job, self.candidates, features, settings, "search")
        proposed, ordered = Ranked(proposal_of(self.given)), is_ordered(self.rows.places)
        [ranked] = with_searches([proposed], searches, settings, ordered)
        vertices = {NAME: ranked.n_vertices or 0}
        simplex, spread = archetypes.refit(job, features, vertices, settings, "refit")[NAME]
        return replace(ranked, rank=1, vertex_spread=spread), Fitted(self.candidates[NAME], simplex)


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


def leading_targets(targets: np.ndarray, sample: Sample, count: int) -> ModelOutputs:
    """On a sample's rows, the given targets that vary most on its select rows."""
    drawn = targets[sample.index.chunk]
    columns = np.argsort(-drawn[sample.index.split == Split.SELECT].var(0), kind="stable")
    return ModelOutputs(drawn[:, columns[:count]])
