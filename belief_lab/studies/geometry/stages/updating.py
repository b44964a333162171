"""Stages of the test of updating: a quick form that ranks every candidate, and the full one."""

from dataclasses import dataclass

import numpy as np

from belief_lab.datamodules.rows import Rows, Tokens
from belief_lab.language.models import ModelSource, load_model
from belief_lab.language.sites import Site
from belief_lab.runs.files import as_arrays, as_json
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.runs.threads import for_each
from belief_lab.states import updating as claims
from belief_lab.states.codes import Coder
from belief_lab.states.updating import Gain, StateSeries
from belief_lab.stats.splits import Split
from belief_lab.studies.geometry.analysis_settings import VerdictSettings
from belief_lab.studies.geometry.feature_series import FeatureSeries, follow, timeline_of
from belief_lab.studies.geometry.maths.belief_like import CLAIMS, outcome_of
from belief_lab.studies.geometry.maths.candidates import Candidate, Cluster
from belief_lab.studies.geometry.maths.coordinates import Memory, StateMap, describe
from belief_lab.studies.geometry.maths.verdict import Outcome
from belief_lab.studies.geometry.results import Screen
from belief_lab.studies.geometry.stages.proposals import Proposals
from belief_lab.studies.geometry.stages.targets import Shortlist, Targets

LEAST_STEPS = 50
"""Active rows that follow another, in the documents that train and in those that score."""
SCREENED_AT_ONCE = 50
EMBEDDING_WIDTH = 768
"""Wider embeddings are projected at random onto this many directions."""
UNORDERED = "no positions were given, so the rows have no order"
NO_TOKENS = "no tokens were given"


@dataclass(frozen=True)
class Embedded:
    tokens: np.ndarray
    """Those that occur in the corpus, in order."""
    counts: np.ndarray
    vectors: np.ndarray


class Embeddings(Stage):
    table = as_arrays(Embedded)


class Screens(Stage):
    batch = as_json(dict[str, Screen | None]).each("batch-{:04d}")

    def read(self) -> dict[str, Screen | None]:
        """None for a candidate that has too few rows."""
        batches = range(len(list(self.path.glob("batch-*.json"))))
        return {name: found for n in batches for name, found in self.batch(n).read().items()}


class Updates(Stage):
    file = as_json(tuple[dict[str, Outcome], Memory | None]).each()
    state = as_arrays(StateMap).each()
    carried = as_arrays(Gain).each("{}-carried")
    """By document, so that it can be measured again against the nulls."""


def is_ordered(rows: Rows) -> bool:
    return bool(rows.index(0).position.min(initial=0) >= 0)


@stage("embeddings", runs_model=True)
def embed_tokens(job: Job, out: Embeddings, *, source: ModelSource, tokens: Tokens) -> None:
    model = load_model(source, job)
    shards = (tokens.chunks(shard).read() for shard in tokens.shards)
    counts = sum(np.bincount(c.tokens[c.real], minlength=model.vocabulary) for c in shards)
    ids, basis = np.flatnonzero(counts), np.eye(model.width, dtype=np.float32)
    if model.width > EMBEDDING_WIDTH:
        basis = job.rng("basis").standard_normal((model.width, EMBEDDING_WIDTH), np.float32)
    vectors = np.empty((len(ids), basis.shape[1]), np.float32)
    for rows, [stream] in model.scan(ids[:, None], [Site(0, "pre")], np.ones((len(ids), 1), bool)):
        vectors[rows] = stream.cpu().numpy() @ basis
    out.table.write(Embedded(ids, np.asarray(counts)[ids], vectors))


@stage("screen", parallel="shards")
def screen_candidates(
    job: Job, out: Screens, *, proposals: Proposals, rows: int, least: float
) -> None:
    """Fitted on fit documents and scored on select documents, without embeddings or the model."""
    ids = [proposal.id for proposal in proposals.listing()]
    for batch in job.to_do(range(-(-len(ids) // SCREENED_AT_ONCE)), out.batch):
        candidates = proposals.load(ids[batch * SCREENED_AT_ONCE :][:SCREENED_AT_ONCE])
        tracks = follow(proposals.rows, candidates, rows, last=Split.SELECT)
        given = [(tracks[n], each, least, job.rng("screen", n)) for n, each in candidates.items()]
        found = for_each(given, lambda own: _screen(*own), "screening")
        out.batch(batch).write(dict(zip(candidates, found, strict=True)))


def _screen(
    track: FeatureSeries, candidate: Candidate, least: float, rng: np.random.Generator
) -> Screen | None:
    if not (made := _course(track, candidate, Split.SELECT)):
        return None
    course = made[0]
    carried = _carried(course, track, candidate, least)
    gains = carried, claims.updated(course), claims.forecasts(course)
    return Screen(*(gain.share for gain in (*gains, claims.beyond_vertices(course, rng))))


def _carried(course: StateSeries, track: FeatureSeries, candidate: Candidate, least: float) -> Gain:
    """A cluster from a search must also be carried without the latent that varies most.

    Otherwise every group that held one lasting latent would pass, and so would the nulls.
    """
    whole = claims.carried(course)
    if not isinstance(candidate, Cluster) or whole.share < least:
        return whole
    covariance = course.timeline.covariance(track.features)
    variances = covariance.diagonal() * np.square(candidate.write).sum(1)
    others = np.argsort(variances)[:-1]
    if not variances[others].any():
        return whole
    state = StateMap.fit(covariance[np.ix_(others, others)], candidate.write[others])
    rest = claims.carried(
        StateSeries(course.coder, state(track.features[:, others]), course.active)
    )
    return claims.least([whole, rest])


@stage("dynamics", parallel="shards")
def assess_updating(
    job: Job,
    out: Updates,
    *,
    tested: Shortlist,
    targets: Targets,
    embeddings: Embeddings | None,
    verdict: VerdictSettings,
    searched: bool = True,
) -> None:
    """Every claim but `helps`, fitted on fit and select documents and scored on test documents."""
    candidates = {n: tested.fitted(n).candidate for n in job.to_do(tested.ids, out.file)}
    lacking = _lacks(tested.rows)
    tracks = {} if lacking else follow(tested.rows, candidates, verdict.rows)
    table = embeddings.table.read() if embeddings else None

    def test_one(name: str) -> None:
        if lacking or not (made := _course(tracks[name], candidates[name], Split.TEST, table)):
            none = Outcome(reason=lacking or "its state is known on too few consecutive rows")
            out.file(name).write(({claim: none for claim in CLAIMS if claim != "helps"}, None))
            return
        (course, state), sample, rng = made, tested.sample(name), job.rng("updating", name)
        drawn, predicted = timeline_of(sample.index), targets.file(name).read().targets
        gains = {
            "carried": (
                _carried(course, tracks[name], candidates[name], verdict.least_carried)
                if searched
                else claims.carried(course)
            ),
            "updated": claims.updated(course),
            "lasting": claims.lasting(course),
            "forecasts": claims.forecasts(course),
            "used": claims.used(drawn, state(sample.features), predicted),
            "graded": claims.graded(course, rng),
        }
        found = {n: outcome_of(n, gain, verdict, len(tested.ids), rng) for n, gain in gains.items()}
        test = ~course.timeline.train
        out.state(name).write(state)
        out.carried(name).write(gains["carried"].by_document())
        out.file(name).write((found, describe(course.timeline[test], course.z[test])))

    for_each(candidates, test_one, "updating")


def _lacks(rows: Rows) -> str:
    """What given arrays lack for the test, if anything."""
    reasons = [NO_TOKENS] if (rows.index(0).token < 0).any() else []
    if not is_ordered(rows):
        reasons.append(UNORDERED)
    return ", and ".join(reasons)


def _course(
    track: FeatureSeries, candidate: Candidate, scored: Split, table: Embedded | None = None
) -> tuple[StateSeries, StateMap] | None:
    timeline, active = timeline_of(track.index, scored), track.active
    steps = timeline.ahead(2)[active[timeline.ahead(2) + 1]]
    if min(timeline.train[steps].sum(), (~timeline.train[steps]).sum()) < LEAST_STEPS:
        return None
    state = StateMap.fit(timeline.covariance(track.features), candidate.write)
    tokens = np.unique(timeline.tokens)
    vectors = table.vectors[np.searchsorted(table.tokens, tokens)] if table else None
    return StateSeries(Coder(timeline, vectors), state(track.features), active), state
