"""Each claim passes a true belief, and rejects its own rival at the same size."""

import numpy as np
import pytest

from belief_lab.states.codes import Coder
from belief_lab.states.timeline import Timeline
from belief_lab.states.updating import Gain
from belief_lab.studies.geometry.analysis_settings import VerdictSettings
from belief_lab.studies.geometry.maths.belief_like import (
    CLAIMS,
    decide_beliefs,
    outcome_of,
    refuted,
)
from belief_lab.studies.geometry.maths.coordinates import describe
from belief_lab.studies.geometry.maths.elbows import linear_rank
from belief_lab.studies.geometry.maths.verdict import Outcome, decide
from benchmarks.look_alikes import BELIEFS, COUNTERS, SUMS
from benchmarks.rivals import DOCUMENTS, POSITIONS, RIVALS, SHAPE, belief, outcomes, recur


def test_an_exact_belief_passes_every_claim():
    [verdict] = decide_beliefs([outcomes(belief)], 0.05)
    assert verdict.holds


@pytest.mark.parametrize("claim", RIVALS)
def test_each_claim_rejects_its_rival_and_says_so(claim):
    found = outcomes(RIVALS[claim][1], is_read=claim != "used")
    [verdict] = decide_beliefs([found], 0.05)
    assert claim in refuted(found) and verdict.holds is False
    assert CLAIMS[claim].says in verdict.reason


@pytest.mark.parametrize("name", COUNTERS)
def test_a_counter_passes_every_claim_but_graded(name):
    found = outcomes(COUNTERS[name])
    assert refuted(found) == ["graded"] and sum(claim.passed for claim in found.values()) == 5


@pytest.mark.parametrize("name", SUMS)
def test_a_sum_of_rivals_is_no_belief(name):
    assert refuted(outcomes(SUMS[name]))


@pytest.mark.parametrize("name", BELIEFS)
def test_a_belief_that_resembles_a_counter_is_kept(name):
    assert decide_beliefs([outcomes(BELIEFS[name])], 0.05)[0].holds


def test_no_claim_is_shown_with_an_interval_that_crosses_its_mark():
    rng, settings = np.random.default_rng(0), VerdictSettings()
    noise = rng.normal(size=400)
    found = []
    for errors in (1.5, 1.8, 2.3):  # standard errors above the mark
        removed = 0.5 + (noise - noise.mean()) / noise.std() + errors / 20
        gain = Gain(removed, np.ones(400), np.arange(400))
        found.append({"carried": outcome_of("carried", gain, settings, 1, rng)})
    assert found[1]["carried"].p < 0.05 and found[1]["carried"].interval[0] < 0.5
    assert [claims["carried"].passed for claims in found] == [False, False, True]
    assert [decide_beliefs([claims], 0.05)[0].holds for claims in found] == [None, None, True]
    assert [decide([{"joint": c["carried"]}], 0.05)[0].holds for c in found] == [False, False, True]


def test_embeddings_code_tokens_that_are_too_rare_for_a_table():
    alone, helped = (outcomes(belief, synonyms=85_000, embeddings=e) for e in (False, True))
    assert alone["updated"].effect < 0.1 < 0.8 < helped["updated"].effect


def test_a_code_never_holds_its_own_document():
    values = np.random.default_rng(0).normal(size=(SHAPE[0], 1))[DOCUMENTS]
    assert not Coder(Timeline(DOCUMENTS, POSITIONS, DOCUMENTS, DOCUMENTS % 3 > 0))(values).any()


def test_a_verdict_is_true_false_or_open():
    shown = Outcome(1, 0.001, True, 0.5, (0.9, 1))
    open_, under = Outcome(0.5, 0.5, False, 0.5, (0.4, 0.6)), Outcome(0, 1, False, 0.5, (0, 0.4))
    cases = [shown, open_, under, Outcome(reason="too few rows")]
    found = decide_beliefs([{"carried": case, "updated": shown} for case in cases], 0.05)
    assert [verdict.holds for verdict in found] == [True, None, False, None]
    assert found[0].p_holm == pytest.approx(0.004) and "too few rows" in found[3].reason


@pytest.mark.parametrize(
    ("lengths", "rank"),
    [
        ([1, 0.82, 0.72, 0.67, 0.01], 4),
        ([1, 0.3, 0.01], 2),
        ([1, 0.9, 0.05, 0.04, 0], 2),
        ([1, 0.8, 0.6, 0.45, 0.3, 0.2], None),
        ([1, 0.4, 0.35, 0.3], None),
    ],
)
def test_the_linear_rank_ends_at_the_last_gap(lengths, rank):
    assert linear_rank(np.array(lengths)) == rank


def test_memory_of_a_known_decay():
    rng = np.random.default_rng(0)
    z = recur(lambda z, _: 0.8 * z + 0.6 * rng.normal(size=z.shape), rng.normal(size=(900, 2)))
    found = describe(Timeline(DOCUMENTS, POSITIONS, POSITIONS, DOCUMENTS > 0), z.reshape(-1, 2))
    np.testing.assert_allclose(found.autocorrelation, 0.8 ** np.array(found.lags), atol=0.04)
    assert found.half_life == 6
