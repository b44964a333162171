"""Test each candidate's shape: the six controls, and the published tests."""

from dataclasses import dataclass, replace

import numpy as np

from belief_lab.datamodules.rows import RowIndex
from belief_lab.runs.files import as_json
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.runs.threads import for_each
from belief_lab.stats.arrays import Array
from belief_lab.stats.splits import Split
from belief_lab.studies.geometry.analysis_settings import TestSettings, VerdictSettings
from belief_lab.studies.geometry.maths import diagnostics, published
from belief_lab.studies.geometry.maths.evidence import Evidence
from belief_lab.studies.geometry.maths.published import (
    Comparison,
    Divergence,
    PublishedTest,
    near_vertex,
)
from belief_lab.studies.geometry.maths.verdict import run_controls
from belief_lab.studies.geometry.results import (
    Measured,
    Repeat,
)
from belief_lab.studies.geometry.samples import Sample
from belief_lab.studies.geometry.stages.simplices import Fitted
from belief_lab.studies.geometry.stages.targets import ModelOutputs, Shortlist, Targets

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
        given = tested.fitted(name), tested.sample(name), targets.file(name).read()
        out.file(name).write(measure_shape(job, name, *given, tested.settings, verdict))

    for_each(job.to_do(tested.ids, out.file), test_one, "testing")


def measure_shape(
    job: Job,
    name: str,
    fitted: Fitted,
    sample: Sample,
    given: ModelOutputs,
    settings: TestSettings,
    verdict: VerdictSettings,
) -> tuple[Measured, Drawing | None]:
    """Fit on the sample's select rows, and score on its test rows."""
    index, test = sample.index, sample.index.split != Split.SELECT
    evidence = Evidence(
        simplex=fitted.simplex,
        features=sample.features.astype(float),
        targets=given.targets.astype(float),
        documents=index.document,
        train=~test,
        tokens=index.token if (index.token >= 0).all() else None,
        active_share=sample.active_share,
    )
    untested = Comparison(0, reason="it is active on too few held-out rows")
    found = Measured(
        active_share=sample.active_share,
        test_rows=int(test.sum()),
        test_documents=len(np.unique(index.document[test])),
        controls=run_controls(evidence, verdict, job.rng("controls", name)),
        published=PublishedTest(untested, untested, None, untested.reason),
        kl=Divergence(reason=untested.reason),
    )
    if min(test.sum(), (~test).sum()) < published.LEAST_ROWS:
        return found, None
    found = _published(found, evidence, given, settings, job.rng("published", name))
    return _describe(found, evidence, fitted, index, settings)


def _published(
    found: Measured,
    evidence: Evidence,
    given: ModelOutputs,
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


def _brief(test: PublishedTest) -> Repeat:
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
