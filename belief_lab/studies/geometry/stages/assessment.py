"""Test each candidate, then correct the p-values across candidates."""

from dataclasses import astuple, dataclass, replace

import numpy as np

from belief_lab.datamodules.rows import RowIndex
from belief_lab.runs.files import as_json
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.runs.threads import for_each
from belief_lab.stats.arrays import Array
from belief_lab.stats.resampling import correct
from belief_lab.stats.splits import Split
from belief_lab.studies.geometry.analysis_settings import TestSettings, VerdictSettings
from belief_lab.studies.geometry.maths import diagnostics, published
from belief_lab.studies.geometry.maths.belief_like import decide_beliefs, null_bar, outcome_of
from belief_lab.studies.geometry.maths.evidence import Evidence
from belief_lab.studies.geometry.maths.published import (
    Comparison,
    Divergence,
    Published,
    near_vertex,
)
from belief_lab.studies.geometry.maths.verdict import Outcome, decide, run_controls
from belief_lab.studies.geometry.results import (
    CandidateResult,
    Measured,
    Proposal,
    Ranked,
    Repeat,
    Verdicts,
)
from belief_lab.studies.geometry.stages.simplices import Fitted
from belief_lab.studies.geometry.stages.swaps import Swaps
from belief_lab.studies.geometry.stages.targets import Predictions, Shortlist, Targets
from belief_lab.studies.geometry.stages.updating import Updates

DRAWN_ROWS = 1500


@dataclass(frozen=True)
class Drawing:
    """What a candidate's figures show."""

    weights: Array
    plane: Array
    corners: Array
    centroids: Array
    by_target: dict[str, list[list[float]]]


class Tests(Stage):
    __test__ = False  # not a pytest class

    file = as_json(tuple[Measured, Drawing | None]).each()


@stage("tests", parallel="shards")
def assess(
    job: Job, out: Tests, *, tested: Shortlist, targets: Targets, verdict: VerdictSettings
) -> None:
    def test_one(name: str) -> None:
        fitted, sample, given = tested.fitted(name), tested.sample(name), targets.file(name).read()
        index, test = sample.index, sample.index.split != Split.SELECT
        evidence = Evidence(
            fitted.simplex,
            sample.features.astype(float),
            given.targets.astype(float),
            index.document,
            ~test,
            index.token if (index.token >= 0).all() else None,
            sample.active_share,
        )
        controls = run_controls(evidence, verdict, len(tested.ids), job.rng("controls", name))
        none = Comparison(0, reason="it is active on too few held-out rows")
        sizes = int(test.sum()), len(np.unique(index.document[test]))
        untested = Published(none, none, None, none.reason), Divergence(reason=none.reason)
        found, drawing = Measured(sample.active_share, *sizes, controls, *untested), None
        if min(test.sum(), (~test).sum()) >= published.LEAST_ROWS:
            found = _published(found, evidence, given, tested.settings, job.rng("published", name))
            found, drawing = _describe(found, evidence, fitted, index, tested.settings)
        out.file(name).write((found, drawing))

    for_each(job.to_do(tested.ids, out.file), test_one, "testing")


def conclude(
    job: Job,
    chosen: list[Ranked],
    tests: Tests,
    updates: Updates,
    swaps: Swaps | None,
    settings: VerdictSettings,
) -> list[CandidateResult]:
    """Each candidate with its tests and verdicts. Candidates and nulls are corrected apart."""
    claims = _against_nulls(job, [each.proposal for each in chosen], updates, settings)
    tried = {}
    for is_null in (False, True):
        family = {each.proposal.id: each for each in chosen if each.proposal.is_null == is_null}
        measured = [tests.file(name).read()[0] for name in family]
        near = _bonferroni([found.published.near_vertex for found in measured])
        interior = _bonferroni([found.published.interior for found in measured])
        helps = {name: {"helps": swaps.file(name).read()} if swaps else {} for name in family}
        dynamics = [claims[name] | helps[name] for name in family]
        shapes = decide([found.controls for found in measured], settings.alpha)
        beliefs = decide_beliefs(dynamics, settings.alpha)
        for n, name in enumerate(family):
            verdicts = Verdicts(*astuple(beliefs[n]), *astuple(shapes[n]))
            corrected = replace(measured[n].published, near_vertex=near[n], interior=interior[n])
            found, memory = replace(measured[n], published=corrected), updates.file(name).read()[1]
            tried[name] = CandidateResult(family[name], found, verdicts, dynamics[n], memory)
    return [tried[each.proposal.id] for each in chosen]


def _against_nulls(
    job: Job, proposals: list[Proposal], updates: Updates, settings: VerdictSettings
) -> dict[str, dict[str, Outcome]]:
    """Each one's claims, with the least `carried` raised above the other nulls of its method."""
    alone = {each.id: updates.file(each.id).read()[0] for each in proposals}
    compared = dict(alone)
    for own in proposals:
        nulls = [each.id for each in proposals if each.is_null and each.method == own.method]
        bar = null_bar({name: alone[name]["carried"] for name in nulls if name != own.id})
        if bar is None or alone[own.id]["carried"].interval is None:
            continue
        least, null = bar
        if least > settings.least_carried:
            gain, rng = updates.carried(own.id).read(), job.rng("against nulls", own.id)
            carried = outcome_of("carried", gain, settings, len(proposals), rng, least)
            compared[own.id] = alone[own.id] | {"carried": replace(carried, null=null)}
    return compared


def _bonferroni(tests: list[Comparison]) -> list[Comparison]:
    corrected = correct([test.p for test in tests], "bonferroni")
    return [replace(t, p_bonferroni=corrected[n], by_target=None) for n, t in enumerate(tests)]


def _published(
    found: Measured,
    evidence: Evidence,
    given: Predictions,
    settings: TestSettings,
    rng: np.random.Generator,
) -> Measured:
    if given.published_targets is not None:
        evidence = replace(evidence, targets=given.published_targets)
    found = replace(
        found,
        published=diagnostics.published_test(evidence, settings),
        shuffled_latents=_brief(diagnostics.with_shuffled_latents(evidence, settings, rng)),
        random_subspace=Repeat(None, reason="it needs a model's residual stream"),
        kl=Divergence(reason="it needs a model's next-token distributions"),
    )
    if given.random is None or given.divergences is None:
        return found
    random = diagnostics.in_random_subspace(evidence, given.random, settings, rng)
    vertex, documents = evidence.weights[given.kl_rows].argmax(1), evidence.documents[given.kl_rows]
    kl = published.kl_test(given.divergences, vertex, documents, rng)
    return replace(found, random_subspace=_brief(random), kl=kl)


def _brief(test: Published) -> Repeat:
    return Repeat(test.passed, test.near_vertex.p, test.interior.p)


def _describe(
    found: Measured, evidence: Evidence, fitted: Fitted, index: RowIndex, settings: TestSettings
) -> tuple[Measured, Drawing]:
    test, paper = ~evidence.train, found.published
    weights = evidence.weights[test]
    keys = {"token": index.token, "previous_token": index.previous, "position": index.position}
    described = replace(
        found,
        occupancy=np.mean(near_vertex(weights, settings)[:, None] == np.arange(evidence.k), axis=0),
        prediction_r2=diagnostics.prediction_baselines(evidence),
        explained_by={
            name: diagnostics.explained_by(evidence, values) if values.max() >= 0 else None
            for name, values in keys.items()
        },
        reconstruction_cosine=diagnostics.reconstruction_cosine(evidence, fitted.candidate.write),
    )
    return described, Drawing(
        weights[:DRAWN_ROWS].round(3),
        np.c_[evidence.points[test], np.zeros(len(weights))][:DRAWN_ROWS, :2].round(3),
        np.c_[evidence.simplex.network.vertices(), np.zeros(evidence.k)][:, :2].round(3),
        diagnostics.centroids(evidence.features[test], weights).round(3),
        {name: getattr(paper, name).by_target or [] for name in ("near_vertex", "interior")},
    )
