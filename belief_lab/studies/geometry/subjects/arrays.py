"""A user's own cluster, stored as rows and one candidate so that later stages need not know."""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np
from scipy.sparse import csr_array

from belief_lab.datamodules.cluster_file import LAYOUT, read_cluster
from belief_lab.datamodules.rows import Activations, RowIndex, Rows, TokenCounts, Tokens
from belief_lab.errors import UserError, require
from belief_lab.language.saes import Decoder, Sae
from belief_lab.runs.files import as_array
from belief_lab.runs.folder import Run
from belief_lab.runs.limits import GB, Plan
from belief_lab.runs.stages import Job, Source, stage
from belief_lab.stats.splits import Split, split_groups
from belief_lab.studies.geometry.maths.controls import LEAST_DOCUMENTS
from belief_lab.studies.geometry.outputs import Examples
from belief_lab.studies.geometry.results import About, Background, CandidateResult, Proposal
from belief_lab.studies.geometry.settings import GeometryConfig
from belief_lab.studies.geometry.stages.banks import bank_bytes
from belief_lab.studies.geometry.stages.confirmation import Earlier
from belief_lab.studies.geometry.stages.proposals import Proposals, Proposed
from belief_lab.studies.geometry.stages.targets import Predictions, Shortlist, Targets
from belief_lab.studies.geometry.stages.updating import Updates, assess_updating

NAME = "cluster"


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
        if tested < LEAST_DOCUMENTS:
            lines.append(
                f"{tested} groups fall in the test split; a verdict needs {LEAST_DOCUMENTS}."
            )
        size = 3 * given.latents.nbytes + given.targets.nbytes + given.decoder.nbytes
        bank = bank_bytes(config.aanet, latents, candidates=1)
        return Plan(lines, GB + 3 * size + bank, 2 * size)

    def propose(self, run: Run) -> tuple[Proposals, Background]:
        stored = run.stage(store_cluster, file=Source.of(str(self.config.data.path)))
        about = About(self.config.subject, stored.summary.read())
        return Proposals(Rows(stored, stored), stored, [stored]), Background(about)

    def reread(self, run: Run, earlier: Earlier) -> NoReturn:
        raise UserError("Given arrays have no model with which to read other data.")

    def targets(self, run: Run, tested: Shortlist) -> Targets:
        return run.stage(take_targets, tested=tested)

    def updating(self, run: Run, tested: Shortlist, targets: Targets) -> tuple[Updates, None]:
        updates = run.stage(
            assess_updating,
            tested=tested,
            targets=targets,
            embeddings=None,
            verdict=self.config.verdict,
            searched=False,
        )
        return updates, None

    def examine(
        self, run: Run, tested: Shortlist, targets: Targets, tried: list[CandidateResult]
    ) -> tuple[list[CandidateResult], Examples]:
        return tried, Examples()


class StoredCluster(Tokens, Activations, Sae, Proposed):
    targets = as_array()


@stage("arrays")
def store_cluster(job: Job, out: StoredCluster, *, file: Source) -> None:
    """Each row is its own chunk. What the file does not say of a row is −1."""
    given = read_cluster(file.location)
    rows, width = given.latents.shape
    unknown, related = np.full(rows, -1), given.related()
    groups = related.take(given.groups)
    index = RowIndex(
        shard=np.zeros(rows, int),
        chunk=np.arange(rows),
        position=unknown if given.positions is None else given.positions,
        token=unknown if given.tokens is None else given.tokens,
        previous=unknown,
        document=groups.ids,
        split=split_groups(groups, job.seed),
    )
    out.index(0).write(index)
    out.latents(0).write(csr_array(given.latents))
    out.decoder.write(Decoder(given.decoder, np.zeros(given.decoder.shape[1])))
    out.targets.write(given.targets)
    out.summary.write(TokenCounts(rows, groups.count, grouping=related.describe("documents")))
    out.write({NAME: (Proposal(NAME, "given", False, width), {"latents": np.arange(width)})})


@stage("given_targets", seeded=False)
def take_targets(job: Job, out: Targets, *, tested: Shortlist) -> None:
    """The columns that vary most on the select rows."""
    index = tested.sample(NAME).index
    targets = StoredCluster(tested.rows.tokens.path).targets.read()[index.chunk]
    columns = np.argsort(-targets[index.split == Split.SELECT].var(0), kind="stable")
    out.file(NAME).write(Predictions(targets[:, columns[: tested.settings.targets]]))
