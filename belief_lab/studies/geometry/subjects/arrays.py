"""A user's own cluster, stored as rows and one candidate so that later stages need not know."""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from belief_lab.datamodules.cluster_file import LAYOUT, read_cluster
from belief_lab.datamodules.rows import Activations, Rows, Tokens
from belief_lab.errors import UserError, require
from belief_lab.language.saes import Decoder, Sae
from belief_lab.runs.files import as_array
from belief_lab.runs.folder import Run
from belief_lab.runs.limits import GB, Plan
from belief_lab.runs.stages import Job, Source, stage
from belief_lab.states.gains import LEAST_GROUPS
from belief_lab.stats.splits import Split, split_groups
from belief_lab.studies.geometry.given_cluster import (
    NAME,
    cluster_rows,
    leading_targets,
    proposal_of,
)
from belief_lab.studies.geometry.outputs import Examples
from belief_lab.studies.geometry.results import About, Background, CandidateResult
from belief_lab.studies.geometry.settings import GeometryConfig
from belief_lab.studies.geometry.stages.banks import bank_bytes
from belief_lab.studies.geometry.stages.confirmation import Earlier
from belief_lab.studies.geometry.stages.proposals import CandidatePool, Proposed
from belief_lab.studies.geometry.stages.targets import Shortlist, Targets
from belief_lab.studies.geometry.stages.updating import Updates, assess_candidates


@dataclass
class GivenArrays:
    config: GeometryConfig

    def plan(self) -> Plan:
        config = self.config
        require(config.data.path, f"Set --data.path to an .npz file with {LAYOUT}.")
        given = read_cluster(str(config.data.path))
        (rows, latents), related = given.latents.shape, given.related()
        groups = related.take(given.groups)
        tested = len(np.unique(groups.ids[split_groups(groups, config.seed) == Split.TEST]))
        lines = [
            f"Read {rows:,} rows in {groups.count:,} groups: {latents:,} latents of width"
            f" {given.decoder.shape[1]:,}, and {given.targets.shape[1]:,} targets.",
            *related.notes,
        ]
        if given.tokens is None:
            lines.append("Without `tokens` there is no verdict.")
        if given.positions is None:
            lines.append("Without `positions` there is no verdict, and only shape is tested.")
        if tested < LEAST_GROUPS:
            lines.append(f"{tested} groups fall in the test split; a verdict needs {LEAST_GROUPS}.")
        size = 3 * given.latents.nbytes + given.targets.nbytes + given.decoder.nbytes
        bank = bank_bytes(config.aanet, latents, candidates=1)
        return Plan(lines, GB + 3 * size + bank, 2 * size)

    def propose(self, run: Run) -> tuple[CandidatePool, Background]:
        stored = run.stage(store_cluster, file=Source.of(str(self.config.data.path)))
        about = About(self.config.subject, stored.summary.read(), data=self.config.data.path)
        return CandidatePool(Rows(stored, stored), stored, [stored]), Background(about)

    def reread(self, run: Run, earlier: Earlier) -> NoReturn:
        raise UserError("Given arrays have no model with which to read other data.")

    def targets(self, run: Run, tested: Shortlist) -> Targets:
        return run.stage(take_targets, tested=tested)

    def updating(self, run: Run, tested: Shortlist, targets: Targets) -> tuple[Updates, None]:
        updates = run.stage(
            assess_candidates,
            tested=tested,
            targets=targets,
            embeddings=None,
            verdict=self.config.verdict,
            searched=False,
        )
        return updates, None

    def examine(
        self, run: Run, tested: Shortlist, targets: Targets, results: list[CandidateResult]
    ) -> tuple[list[CandidateResult], Examples]:
        return results, Examples()


class StoredCluster(Tokens, Activations, Sae, Proposed):
    targets = as_array()


@stage("arrays")
def store_cluster(job: Job, out: StoredCluster, *, file: Source) -> None:
    given = read_cluster(file.location)
    rows, counts = cluster_rows(given, job.seed)
    out.index(0).write(rows.index(0))
    out.latents(0).write(rows.latents)
    out.decoder.write(Decoder(given.decoder, np.zeros(given.decoder.shape[1])))
    out.targets.write(given.targets)
    out.summary.write(counts)
    out.write({NAME: (proposal_of(given), {"latents": np.arange(len(given.decoder))})})


@stage("given_targets", seeded=False)
def take_targets(job: Job, out: Targets, *, tested: Shortlist) -> None:
    targets = StoredCluster(tested.rows.tokens.path).targets.read()
    out.file(NAME).write(leading_targets(targets, tested.sample(NAME), tested.settings.targets))
