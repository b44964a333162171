"""Stages of the test of updating."""

import numpy as np

from belief_lab.datamodules.rows import Tokens
from belief_lab.language.models import ModelSource, load_model
from belief_lab.runs.files import as_arrays, as_json
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.runs.threads import for_each
from belief_lab.states.gains import Gain
from belief_lab.states.memory import Memory
from belief_lab.states.tokens import token_embeddings
from belief_lab.stats.claims import Claim
from belief_lab.stats.splits import Split
from belief_lab.studies.geometry.analysis_settings import VerdictSettings
from belief_lab.studies.geometry.feature_series import follow
from belief_lab.studies.geometry.maths.coordinates import StateMap
from belief_lab.studies.geometry.results import Screen
from belief_lab.studies.geometry.stages.proposals import CandidatePool
from belief_lab.studies.geometry.stages.targets import Shortlist, Targets
from belief_lab.studies.geometry.updating import (
    Updating,
    Vocabulary,
    assess_updating,
    screen,
    what_rows_lack,
)

SCREENED_AT_ONCE = 50


class Embeddings(Stage):
    table = as_arrays(Vocabulary)


class Screens(Stage):
    batch = as_json(dict[str, Screen | None]).each("batch-{:04d}")

    def read(self) -> dict[str, Screen | None]:
        """None for a candidate that has too few rows."""
        batches = range(len(list(self.path.glob("batch-*.json"))))
        return {name: found for n in batches for name, found in self.batch(n).read().items()}


class Updates(Stage):
    file = as_json(tuple[dict[str, Claim], Memory | None]).each()
    state = as_arrays(StateMap).each()
    carried = as_arrays(Gain).each("{}-carried")

    def write(self, name: str, found: Updating) -> None:
        if found.state and found.carried:
            self.state(name).write(found.state)
            self.carried(name).write(found.carried)
        self.file(name).write((found.claims, found.memory))

    def read(self, name: str) -> Updating:
        claims, memory = self.file(name).read()
        if memory is None:
            return Updating(claims)
        return Updating(claims, memory, self.state(name).read(), self.carried(name).read())


@stage("embeddings", runs_model=True)
def embed_tokens(job: Job, out: Embeddings, *, source: ModelSource, tokens: Tokens) -> None:
    model = load_model(source, job)
    counts = np.zeros(model.vocabulary, int)
    for chunks in (tokens.chunks(shard).read() for shard in tokens.shards):
        counts += np.bincount(chunks.tokens[chunks.real], minlength=model.vocabulary)
    ids = np.flatnonzero(counts)
    out.table.write(Vocabulary(ids, counts[ids], token_embeddings(model, ids, job.rng("basis"))))


@stage("screen", parallel="shards")
def screen_candidates(
    job: Job, out: Screens, *, proposals: CandidatePool, rows: int, least: float
) -> None:
    ids = [proposal.id for proposal in proposals.listing()]
    for batch in job.to_do(range(-(-len(ids) // SCREENED_AT_ONCE)), out.batch):
        candidates = proposals.load(ids[batch * SCREENED_AT_ONCE :][:SCREENED_AT_ONCE])
        followed = follow(proposals.rows, candidates, rows, last=Split.SELECT)
        given = [(followed[n], each, least, job.rng("screen", n)) for n, each in candidates.items()]
        found = for_each(given, lambda arguments: screen(*arguments), "screening")
        out.batch(batch).write(dict(zip(candidates, found, strict=True)))


@stage("dynamics", parallel="shards")
def assess_candidates(
    job: Job,
    out: Updates,
    *,
    tested: Shortlist,
    targets: Targets,
    embeddings: Embeddings | None,
    verdict: VerdictSettings,
    searched: bool = True,
) -> None:
    candidates = {n: tested.fitted(n).candidate for n in job.to_do(tested.ids, out.file)}
    if lacking := what_rows_lack(tested.rows.index(0)):
        for name in candidates:
            out.write(name, Updating.untested(lacking))
        return
    followed = follow(tested.rows, candidates, verdict.rows)
    vocabulary = embeddings.table.read() if embeddings else None

    def test_one(name: str) -> None:
        found = assess_updating(
            followed[name],
            candidates[name],
            tested.sample(name),
            targets.file(name).read().targets,
            verdict,
            job.rng("updating", name),
            vocabulary=vocabulary,
            searched=searched,
        )
        out.write(name, found)

    for_each(candidates, test_one, "updating")
