from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from belief_lab.errors import UserError
from belief_lab.geometry.simplex import belief_plane
from belief_lab.processes.hmm import bloch_walk, from_matrices, markov_chain, mess3
from belief_lab.processes.product import Process
from belief_lab.studies import load_config

seeds = st.integers(0, 2**32 - 1)


@pytest.mark.parametrize(
    ("hmm", "tokens", "probability", "belief"),
    [
        (mess3(0.05, 0.85), [0, 0, 1, 2], 0.00379288, [0.275785, 0.222053, 0.502162]),
        (bloch_walk(1.51, 3.07), [0, 2, 2, 1], 0.00544389, [1, -0.693862, -0.713185]),
    ],
)
def test_known_values(hmm, tokens, probability, belief):
    assert hmm.probability(np.array(tokens)) == pytest.approx(probability, abs=5e-9)
    np.testing.assert_allclose(hmm.beliefs(np.array([tokens]))[0, -1], belief, atol=5e-7)


@given(seeds, st.integers(2, 3), st.integers(2, 4))
def test_beliefs_equal_a_sum_over_every_hidden_path(seed, states, vocabulary):
    rng = np.random.default_rng(seed)
    table = rng.dirichlet(np.ones(vocabulary * states), states)
    matrices = table.reshape(states, vocabulary, states).transpose(1, 0, 2)
    hmm, tokens = from_matrices(matrices), rng.integers(vocabulary, size=4)
    np.testing.assert_allclose(hmm.start @ matrices.sum(0), hmm.start)
    ends = np.zeros(states)
    for path in product(range(states), repeat=5):
        ends[path[-1]] += hmm.start[path[0]] * matrices[tokens, path[:-1], path[1:]].prod()
    assert hmm.probability(tokens) == pytest.approx(ends.sum())
    np.testing.assert_allclose(hmm.beliefs(tokens[None])[0, -1], ends / ends.sum())


def test_a_products_samples_and_predictions_follow_its_enumerated_sequences():
    parts = {"mess3": mess3(0.1, 0.7), "bloch": bloch_walk(1.0, 3.0)}
    process, pairs = Process(parts), np.array(list(product(range(12), repeat=2)))
    exact = np.array(
        [parts["mess3"].probability(p // 4) * parts["bloch"].probability(p % 4) for p in pairs]
    ).reshape(12, 12)
    assert exact.sum() == pytest.approx(1)
    predicted = process.predict(process.beliefs(np.arange(12)[:, None]))[:, 0]
    np.testing.assert_allclose(predicted, exact / exact.sum(1, keepdims=True))
    drawn = process.sample(100_000, 2, np.random.default_rng(0)) @ [12, 1]
    assert chisquare(np.bincount(drawn, minlength=144), 100_000 * exact.ravel()).pvalue > 0.001


def test_the_toys_best_possible_prediction():
    process = load_config("toy").process.build()
    exact = process.predict(process.beliefs(process.sample(2000, 16, np.random.default_rng(0))))
    ranked = np.sort(exact, axis=2)
    assert process.vocabulary == 432
    assert -(exact * np.log(exact)).sum(2).mean() == pytest.approx(4.643, abs=0.01)
    assert ranked[..., -1].mean() == pytest.approx(0.0745, abs=0.001)
    assert ranked[..., -5:].sum(2).mean() == pytest.approx(0.249, abs=0.002)


@given(seeds, st.floats(0.1, 4), st.floats(0.1, 4))
def test_bloch_states_lie_in_the_disc_and_are_never_taken_for_probabilities(seed, alpha, beta):
    hmm = bloch_walk(alpha, beta)
    beliefs = hmm.beliefs(hmm.sample(50, 8, np.random.default_rng(seed))).reshape(-1, 3)
    assert not hmm.is_simplex and beliefs.min() < 0
    plane = belief_plane(beliefs, hmm.is_simplex)
    np.testing.assert_array_equal(plane, beliefs[:, 1:])
    assert np.linalg.norm(plane, axis=1).max() < 1 + 1e-6
    np.testing.assert_allclose(hmm.predict(beliefs).sum(1), 1)


def test_a_visible_chains_belief_is_its_token():
    tokens = markov_chain(4, 0.7).sample(20, 6, np.random.default_rng(0))
    np.testing.assert_allclose(markov_chain(4, 0.7).beliefs(tokens), np.eye(4)[tokens])


@pytest.mark.parametrize(
    ("matrices", "start", "message"),
    [
        ([[[0.5]], [[0.4]]], None, "Row 0 .* sums to 0.9"),
        ([[[1.5]], [[-0.5]]], None, "negative"),
        ([[[0.5]], [[0.5, 0]]], None, "square"),
        ([[[0.5]], [[0.5]]], [0.5], "start"),
    ],
)
def test_bad_matrices_are_refused(matrices, start, message):
    with pytest.raises(UserError, match=message):
        from_matrices(matrices, start)
