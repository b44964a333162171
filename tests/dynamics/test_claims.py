"""Each claim passes a true belief, and rejects its own rival at the same size."""

import numpy as np
import pytest

from belief_lab.dynamics.codes import Coder
from belief_lab.dynamics.states import describe
from belief_lab.dynamics.timeline import Timeline
from belief_lab.dynamics.verdict import CLAIMS, decide_beliefs, refuted
from belief_lab.geometry.elbows import linear_rank
from belief_lab.geometry.verdict import Outcome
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
