"""Test each candidate, then correct the p-values across candidates."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from belief_lab.datamodules.samples import Sample
from belief_lab.geometry import diagnostics
from belief_lab.geometry.evidence import Evidence
from belief_lab.geometry.published import (
    LEAST_ROWS,
    Comparison,
    Divergence,
    Published,
    kl_test,
    near_vertex,
)
from belief_lab.geometry.verdict import Outcome, decide, run_controls
from belief_lab.pipelines.geometry.simplices import Fitted
from belief_lab.pipelines.geometry.targets import Tested
from belief_lab.runs import console
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.runs.store import write_json
from belief_lab.settings.analysis import TestSettings, VerdictSettings
from belief_lab.stats.resampling import correct
from belief_lab.stats.splits import Split

DRAWN_ROWS = 1500


@stage("tests", version=2, parallel="shards")
def assess(
    job: Job, *, tested: Tested, targets: Stage, settings: TestSettings, verdict: VerdictSettings
) -> None:
    """`<id>.json` has all that is measured on one candidate; `drawing` is for its figures."""
    for name in console.track(tested.to_do(job, "json"), "testing"):
        fitted, sample, given = tested.fitted(name), tested.sample(name), targets.arrays(name)
        index = sample.index
        evidence = Evidence(
            fitted.simplex,
            sample.features.astype(float),
            given.get("targets", np.zeros((0, 0))).astype(float),
            index.document,
            index.split == Split.SELECT,
            index.token if (index.token >= 0).all() else None,
            sample.active_share,
        )
        found = {
            "active_share": sample.active_share,
            "test_rows": np.count_nonzero(~evidence.train),
            "test_documents": len(np.unique(index.document[~evidence.train])),
            "controls": run_controls(evidence, verdict, len(tested.ids), job.rng("controls", name)),
        }
        if min(evidence.train.sum(), (~evidence.train).sum()) < LEAST_ROWS:
            none = Comparison(0, reason="it is active on too few held-out rows")
            found |= {
                "published": Published(none, none, None, none.reason),
                "kl": Divergence(reason=none.reason),
            }
        else:
            found |= _published(evidence, given, settings, job.rng("published", name))
            found |= _describe(evidence, fitted, sample, settings)
        write_json(job.path / f"{name}.json", found)


def conclude(entries: list[dict[str, Any]], tests: Stage, alpha: float) -> list[dict[str, Any]]:
    """Each entry with its tests and verdict. Candidates and nulls are corrected apart, alike."""
    found = [entry | tests.json(entry["id"]) for entry in entries]
    for is_null in (False, True):
        family = [entry for entry in found if entry["is_null"] == is_null]
        controls = [{n: Outcome(**c) for n, c in entry["controls"].items()} for entry in family]
        for entry, verdict in zip(family, decide(controls, alpha), strict=True):
            entry |= {name: value for name, value in asdict(verdict).items() if name != "controls"}
        for split in ("near_vertex", "interior"):
            comparisons = [entry["published"][split] for entry in family]
            corrected = correct([comparison["p"] for comparison in comparisons], "bonferroni")
            for comparison, p in zip(comparisons, corrected, strict=True):
                comparison["p_bonferroni"] = p
    return found


def _published(
    evidence: Evidence,
    given: dict[str, np.ndarray],
    settings: TestSettings,
    rng: np.random.Generator,
) -> dict[str, Any]:
    evidence = replace(evidence, targets=given.get("published_targets", evidence.targets))
    found: dict[str, Any] = {
        "published": diagnostics.published_test(evidence, settings),
        "shuffled_latents": _brief(diagnostics.with_shuffled_latents(evidence, settings, rng)),
        "random_subspace": {"passed": None, "reason": "it needs a model's residual stream"},
        "kl": Divergence(reason="it needs a model's next-token distributions"),
    }
    if "random" in given:
        random = diagnostics.in_random_subspace(evidence, given["random"], settings, rng)
        found["random_subspace"] = _brief(random)
        rows = given["kl_rows"]
        vertex = evidence.weights[rows].argmax(1)
        found["kl"] = kl_test(given["divergences"], vertex, evidence.documents[rows], rng)
    return found


def _brief(test: Published) -> dict[str, Any]:
    return {
        "near_vertex_p": test.near_vertex.p,
        "interior_p": test.interior.p,
        "passed": test.passed,
    }


def _describe(
    evidence: Evidence, fitted: Fitted, sample: Sample, settings: TestSettings
) -> dict[str, Any]:
    test, index = ~evidence.train, sample.index
    weights = evidence.weights[test]
    vertex = near_vertex(weights, settings)
    keys = {"token": index.token, "previous_token": index.previous, "position": index.position}
    plane = np.c_[evidence.points[test], np.zeros(len(weights))][:DRAWN_ROWS, :2]
    corners = np.c_[evidence.simplex.network.vertices(), np.zeros(evidence.k)][:, :2]
    return {
        "occupancy": np.mean(vertex[:, None] == np.arange(evidence.k), axis=0),
        "prediction_r2": diagnostics.prediction_baselines(evidence),
        "explained_by": {
            name: diagnostics.explained_by(evidence, values) if values.max() >= 0 else None
            for name, values in keys.items()
        },
        "reconstruction_cosine": diagnostics.reconstruction_cosine(
            evidence, fitted.candidate.write
        ),
        "drawing": {
            "weights": weights[:DRAWN_ROWS].round(3),
            "plane": plane.round(3),
            "corners": corners.round(3),
            "centroids": diagnostics.centroids(evidence.features[test], weights).round(3),
        },
    }
