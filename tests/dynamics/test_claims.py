"""Each claim passes a true belief, and rejects its own rival at the same size."""

import numpy as np
import pytest
from scipy.special import softmax

from belief_lab.dynamics import claims
from belief_lab.dynamics.codes import Coder
from belief_lab.dynamics.states import StateMap, describe
from belief_lab.dynamics.timeline import Timeline
from belief_lab.dynamics.verdict import CLAIMS, decide_beliefs, outcome_of, refuted
from belief_lab.geometry.elbows import linear_rank
from belief_lab.geometry.verdict import Outcome
from belief_lab.processes.hmm import mess3
from belief_lab.settings.analysis import VerdictSettings

SHAPE = 900, 20
DOCUMENTS, POSITIONS = np.indices(SHAPE).reshape(2, -1)


def recur(step, start):
    states = [start]
    for t in range(SHAPE[1]):
        states.append(step(states[-1], t))
    return np.stack(states[1:], 1)


def emitted(rng, chances):
    return (rng.random((*chances.shape[:-1], 1)) > chances.cumsum(-1)[..., :-1]).sum(-1)


def belief(rng):
    tokens = mess3(0.05, 0.7).sample(*SHAPE, rng)
    return mess3(0.05, 0.7).beliefs(tokens), tokens


def two_tokens(rng):
    tokens = belief(rng)[1]
    return np.eye(3)[tokens] + np.eye(3)[np.roll(tokens, 1, 1)] * rng.random(
        (*SHAPE, 1)
    ) ** 4, tokens


def walk(rng):
    place = recur(lambda z, _: 0.95 * z + 0.5 * rng.normal(size=z.shape), np.zeros((SHAPE[0], 3)))
    return place, emitted(rng, softmax(np.roll(place, 1, 1), -1))


def constant_and_table(rng):
    constant = rng.dirichlet(np.ones(3), SHAPE[0])[:, None].repeat(SHAPE[1], 1)
    tokens = emitted(rng, constant)
    return constant + 0.15 * np.eye(3)[tokens], tokens


def idle_average(rng):
    tokens = rng.integers(3, size=SHAPE)
    return recur(lambda z, t: 0.7 * z + np.eye(3)[tokens[:, t]], np.zeros((SHAPE[0], 3))), tokens


def automaton(rng):
    """The last token but 3, which is a pause."""
    tokens = np.where(rng.random(SHAPE) < 0.6, 3, belief(rng)[1])
    last = recur(lambda s, t: np.where(tokens[:, t] < 3, tokens[:, t], s), np.zeros(SHAPE[0], int))
    return np.eye(3)[last] + 0.2 * np.eye(4, 3)[(tokens + 1) % 4], tokens


def outcomes(family, read=1.0, vocabulary=1, embeddings=False):
    """Each token is split at random into `vocabulary` synonyms."""
    rng = np.random.default_rng(0)
    state, plain = (values.reshape(len(DOCUMENTS), -1) for values in family(rng))
    state = state + 0.02 * state.std() * rng.normal(size=state.shape)
    tokens = (plain * vocabulary + rng.integers(vocabulary, size=plain.shape))[:, 0]
    timeline = Timeline(DOCUMENTS, POSITIONS, tokens, DOCUMENTS % 3 > 0)
    vectors = np.eye(4, dtype=np.float32)[np.unique(tokens) // vocabulary] if embeddings else None
    z = StateMap.fit(state, np.eye(3))(state)
    course = claims.Course(Coder(timeline, vectors), z, np.ones(len(z), bool))
    targets = read * state @ rng.normal(size=(3, 10)) + rng.normal(size=(len(z), 10)) + plain
    gains = {n: getattr(claims, n)(course) for n in ("carried", "updated", "lasting", "forecasts")}
    gains |= {"used": claims.used(timeline, z, targets), "graded": claims.graded(course, rng)}
    settings = VerdictSettings(resamples=200)
    return {name: outcome_of(name, gain, settings, 1, rng) for name, gain in gains.items()}


def test_an_exact_belief_passes_every_claim():
    [verdict] = decide_beliefs([outcomes(belief)], 0.05)
    assert verdict.holds


@pytest.mark.parametrize(
    ("family", "read", "claim"),
    [
        (two_tokens, 1, "carried"),
        (walk, 1, "updated"),
        (constant_and_table, 1, "lasting"),
        (idle_average, 1, "forecasts"),
        (belief, 0, "used"),
        (automaton, 1, "graded"),
    ],
)
def test_each_claim_rejects_its_rival_and_says_so(family, read, claim):
    found = outcomes(family, read)
    [verdict] = decide_beliefs([found], 0.05)
    assert claim in refuted(found) and verdict.holds is False
    assert CLAIMS[claim].says in verdict.reason


def test_embeddings_code_tokens_that_are_too_rare_for_a_table():
    alone, helped = (outcomes(belief, vocabulary=85_000, embeddings=e) for e in (False, True))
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
