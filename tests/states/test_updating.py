"""Each claim passes a true belief, and rejects its own rival at the same size."""

import numpy as np
import pytest

from belief_lab.states.codes import Coder
from belief_lab.states.forecasting import expressed
from belief_lab.states.gains import Gain
from belief_lab.states.memory import describe
from belief_lab.states.timeline import Timeline
from belief_lab.states.verdict import CLAIMS, decide_belief, decide_beliefs, ruled_out
from belief_lab.stats.claims import Claim
from belief_lab.studies.geometry.maths.elbows import linear_rank
from benchmarks.look_alikes import BELIEFS, COUNTERS, SUMS, TABLES
from benchmarks.rivals import (
    DOCUMENTS,
    POSITIONS,
    RIVALS,
    SETTINGS,
    SHAPE,
    belief,
    claims_of,
    recur,
)


@pytest.mark.parametrize("family", [belief, *BELIEFS.values()], ids=["exact", *BELIEFS])
def test_a_belief_passes_every_claim(family):
    assert decide_belief(claims_of(family), SETTINGS).holds


@pytest.mark.parametrize("claim", RIVALS)
def test_each_claim_rejects_its_rival_and_says_so(claim):
    verdict = decide_belief(claims_of(RIVALS[claim][1], is_read=claim != "expressed"), SETTINGS)
    assert verdict.holds is False and CLAIMS[claim].denial in verdict.reason.lower()


@pytest.mark.parametrize("name", COUNTERS)
def test_a_counter_passes_every_claim_but_graded(name):
    claims = claims_of(COUNTERS[name])
    assert ruled_out(claims, SETTINGS.margins) == ["graded"]
    assert sum(claim.passed for claim in claims.values()) == 5


@pytest.mark.parametrize("name", SUMS | TABLES)
def test_a_sum_of_rivals_or_a_table_of_two_tokens_is_no_belief(name):
    assert not all(claim.passed for claim in claims_of((SUMS | TABLES)[name]).values())


@pytest.mark.parametrize(("share", "is_expressed"), [(0, False), (0.05, True)])
def test_targets_that_follow_only_token_and_position_do_not_express_a_state(share, is_expressed):
    """A position has few rows, so its mean is partly that of the tokens that it holds."""
    rng = np.random.default_rng(0)
    documents, positions = np.indices((100, 100)).reshape(2, -1)
    tokens, context = rng.integers(200, size=10_000), rng.normal(size=(10_000, 2))
    shared = rng.normal(size=(200, 2))[tokens] + np.log1p(positions)[:, None]
    targets = shared + 0.2 * (rng.normal(size=shared.shape) + share**0.5 * context)
    timeline = Timeline(documents, positions, tokens, documents < 50)
    claim = SETTINGS.claim("expressed", expressed(timeline, shared + context, targets), rng)
    assert claim.passed is is_expressed and claim.effect == pytest.approx(share, abs=0.015)


def test_no_claim_is_shown_with_an_interval_that_crosses_its_margin():
    rng = np.random.default_rng(0)
    noise, found = rng.normal(size=400), []
    for errors in (1.5, 1.75, 2.3):  # standard errors above the margin
        removed = 0.5 + (noise - noise.mean()) / noise.std() + errors / 20
        found.append(Gain(removed, np.ones(400), np.arange(400)).claim(0.5, rng))
    assert found[1].p < 0.05 and found[1].interval[0] < 0.5
    verdicts = [decide_belief({"carried": claim}, SETTINGS).holds for claim in found]
    assert verdicts == [None, None, True]


def test_embeddings_code_tokens_that_are_too_rare_for_a_table():
    alone, helped = (claims_of(belief, synonyms=85_000, embeddings=e) for e in (False, True))
    assert alone["updated"].effect < 0.1 < 0.8 < helped["updated"].effect


def test_a_code_never_holds_its_own_document():
    values = np.random.default_rng(0).normal(size=(SHAPE[0], 1))[DOCUMENTS]
    assert not Coder(Timeline(DOCUMENTS, POSITIONS, DOCUMENTS, DOCUMENTS % 3 > 0))(values).any()


def test_a_verdict_is_true_false_or_open():
    shown = Claim(1, (0.9, 1), 0.001, True)
    open_, under = Claim(0.5, (0.4, 0.6), 0.5, False), Claim(0, (0, 0.4), 1, False)
    cases = [shown, open_, under, Claim(reason="too few rows")]
    candidates = [{"carried": case, "updated": shown} for case in cases]
    found = decide_beliefs(candidates, [SETTINGS.margins] * 4, 0.05)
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
