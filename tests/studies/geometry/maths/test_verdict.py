"""Planted families, through the real search and controls, trained as one bank."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from belief_lab.stats.claims import Claim
from belief_lab.studies.geometry.analysis_settings import AanetSettings, VerdictSettings
from belief_lab.studies.geometry.maths.controls import CONTROLS, SEGMENT, shuffle_features
from belief_lab.studies.geometry.maths.verdict import decide_mixtures, run_controls
from benchmarks.calibration import gather_evidence
from benchmarks.planted import plant

MIXTURES = {"triangle": 3, "fractal": 3, "domed_triangle": 3, "tetrahedron": 4}
CAUGHT_BY = {
    "unused": "predictive",
    "one_axis": "multidimensional",
    "one_contrast": "multidimensional",
    "hook": "multidimensional",
    "blurred_states": "graded",
    "token_table": "contextual",
    "gaussian": "cornered",
    "square": "cornered",
    "blend": "cornered",
    "sparse_features": "joint",
}
LINES = ("arch", "beads")


@pytest.fixture(scope="module")
def evidence():
    planted = {family: plant(family, seed=0) for family in (*MIXTURES, *CAUGHT_BY, *LINES)}
    return gather_evidence(planted, AanetSettings(steps=400, max_vertices=6, final_restarts=1))


def verdict_of(evidence):
    controls = run_controls(evidence, VerdictSettings(resamples=300), np.random.default_rng(0))
    return SimpleNamespace(**vars(decide_mixtures([controls], 0.05)[0]), controls=controls)


@pytest.mark.parametrize(("family", "k"), MIXTURES.items())
def test_a_planted_mixture_is_found(evidence, family, k):
    assert evidence[family].k == k
    assert verdict_of(evidence[family]).holds


@pytest.mark.parametrize(("family", "control"), CAUGHT_BY.items())
def test_each_control_rejects_its_look_alike_and_says_so(evidence, family, control):
    verdict = verdict_of(evidence[family])
    assert verdict.holds is False
    assert CONTROLS[control].failure in verdict.reason


@pytest.mark.parametrize("family", LINES)
def test_a_line_is_no_mixture_and_two_controls_say_why_they_measure_nothing(evidence, family):
    verdict = verdict_of(evidence[family])
    assert evidence[family].k == 2 and verdict.holds is False
    unmeasured = {n: c.reason for n, c in verdict.controls.items() if c.passed is None}
    assert unmeasured == {"multidimensional": SEGMENT, "cornered": SEGMENT}


def test_a_vertex_that_the_output_does_not_need_is_caught(evidence):
    tetrahedron, rng = evidence["tetrahedron"], np.random.default_rng(0)
    x, y = tetrahedron.points[:, :2].T
    signal = np.c_[x, y, x * y, abs(x)] @ rng.normal(size=(4, 20))
    verdict = verdict_of(replace(tetrahedron, targets=signal + rng.normal(size=signal.shape)))
    assert [name for name, c in verdict.controls.items() if not c.passed] == ["multidimensional"]


def test_without_tokens_or_enough_documents_there_is_no_verdict(evidence):
    triangle = evidence["triangle"]
    for changes, reason in [
        ({"tokens": None}, "no tokens"),
        ({"tokens": np.arange(len(triangle.train))}, "too few rows share a token"),
        ({"documents": triangle.documents % 29}, "30 are needed"),
    ]:
        verdict = verdict_of(replace(triangle, **changes))
        assert verdict.holds is None and reason in verdict.reason


def test_holm_is_applied_to_each_candidates_largest_p():
    def controls(largest):
        outcomes = dict.fromkeys(CONTROLS, Claim(1, p=0.001, passed=True))
        return outcomes | {"joint": Claim(1, p=largest, passed=largest <= 0.05)}

    verdicts = decide_mixtures([controls(0.01), controls(0.04), controls(0.5)], 0.05)
    assert [verdict.holds for verdict in verdicts] == [True, False, False]
    assert "once 3 candidates are allowed for" in verdicts[1].reason


def test_shuffling_independent_rare_features_leaves_their_overlap_alone():
    rng = np.random.default_rng(0)
    features = (rng.random((40_000, 4)) < 0.05).astype(float)
    active = features[features.any(1)]
    shuffled = shuffle_features(active, len(active) / 40_000, rng)
    assert shuffled.any(1).all()
    assert (shuffled.sum(1) > 1).mean() == pytest.approx((active.sum(1) > 1).mean(), abs=0.015)
