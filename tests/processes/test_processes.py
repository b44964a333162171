import re
from contextlib import nullcontext
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

import belief_lab
from belief_lab.errors import UserError
from belief_lab.processes.filtering import from_matrices
from belief_lab.processes.hmm import bloch_walk, markov_chain, mess3
from belief_lab.processes.kinds import build_component
from belief_lab.processes.product import Process
from belief_lab.settings.process import ProcessSettings
from belief_lab.stats.simplex import belief_plane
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


B = 0.01
WING = [[[0, B, 0], [0, 0.392, B / 2], [B, 0, 0]], [[0.98, 0, B], [B, 0.588, B / 2], [0, B, 0.98]]]
STRATA = [np.diag([0.342, 0.486, 0]), [[0.558, 0.05, 0.05], [0.05, 0.414, 0.05], [0.05, 0.05, 0.9]]]
ARCH = [
    np.diag([0.56, 0.14, 0.28, 0.42]),
    [[0, 0, 0, 0], [0, 0.28, 0, 0.04], [0, 0, 0.21, 0], [0, 0, 0, 0.112]],
    [[0.14, 0.1, 0.1, 0.1], [0.1, 0.28, 0.1, 0.06], [0.1, 0.1, 0.21, 0.1], [0.1, 0.1, 0.1, 0.168]],
]
COINS = {"kind": "mixture", "components": [{"kind": "coin", "p": p} for p in (0.2, 0.9)]}
NAMED = [
    *({"kind": kind} for kind in ("wing", "strata", "arch")),
    {"kind": "rrxor", "p1": 0.3, "p2": 0.8},
    *(
        {"kind": kind, "p": 0.3}
        for kind in ("zero_one_random", "even", "golden_mean", "sns", "coin")
    ),
    {"kind": "mess3", "x": 0.1, "a": 0.7},
    {"kind": "markov", "states": 3, "stay": 0.8},
    {"kind": "mixture", "components": [{"kind": "even"}, {"kind": "mess3", "x": 0.1, "a": 0.7}]},
]


@pytest.mark.parametrize(
    ("component", "matrices"),
    [
        ({"kind": "wing"}, WING),
        ({"kind": "strata", "a": 0.9}, STRATA),
        ({"kind": "arch", "a": 0.7}, ARCH),
        ({"kind": "sns", "p": 0.3, "q": 0.6}, [[[0.7, 0.3], [0, 0.4]], [[0, 0], [0.6, 0]]]),
    ],
)
def test_matrices_worked_by_hand(component, matrices):
    np.testing.assert_allclose(build_component(component).matrices, matrices, atol=1e-12)


@pytest.mark.parametrize("component", NAMED, ids=lambda component: component["kind"])
def test_a_named_process_equals_its_enumerated_paths(component):
    hmm, length = build_component(component), 4
    n, words = len(hmm.start), np.array(list(product(range(hmm.vocabulary), repeat=length)))
    paths = np.array(list(product(range(n), repeat=length + 1)))
    joint = hmm.start[paths[:, 0]] * hmm.matrices[words[:, None], paths[:, :-1], paths[:, 1:]].prod(
        2
    )
    ends = joint @ np.eye(n)[paths[:, -1]]
    possible = ends.sum(1) > 1e-14
    assert joint.sum() == pytest.approx(1)
    np.testing.assert_allclose(
        hmm.beliefs(words[possible])[:, -1],
        ends[possible] / ends[possible].sum(1)[:, None],
        atol=1e-9,
    )
    sample = belief_lab.sample_process([component], 20_000, length)
    [states] = sample.states.values()
    word = np.ravel_multi_index(sample.tokens.T, [hmm.vocabulary] * length)
    path = np.ravel_multi_index(states.T, [n] * length)
    expected = joint.reshape(len(words), n, -1).sum(1).ravel()
    seen = np.bincount(word * n**length + path, minlength=len(expected))
    assert not seen[expected < 1e-14].any()
    assert (np.abs(seen - 20_000 * expected) < 5 * np.sqrt(20_000 * expected) + 2).all()


@pytest.mark.parametrize(
    ("component", "pattern", "share_of_ones"),
    [
        ({"kind": "even", "p": 0.3}, r"1*(0|11)*1?", 0.6 / 1.3),
        ({"kind": "golden_mean", "p": 0.3}, r"(0|10)*1?", 0.3 / 1.3),
        ({"kind": "zero_one_random", "p": 0.2}, r".{0,2}(01.)*(0|01)?", 1.2 / 3),
        ({"kind": "rrxor", "p1": 0.2, "p2": 0.9}, r".{0,2}(000|011|101|110)*.{0,2}", 1.84 / 3),
        ({"kind": "coin", "p": 0.2}, r".*", 0.2),
    ],
)
def test_the_textbook_processes_write_their_languages(component, pattern, share_of_ones):
    tokens = belief_lab.sample_process([component], 500, 30).tokens
    assert all(re.fullmatch(pattern, "".join(map(str, row))) for row in tokens)
    assert tokens.mean() == pytest.approx(share_of_ones, abs=0.015)


def test_a_mixtures_belief_is_the_posterior_over_its_parts():
    sample = belief_lab.sample_process([COINS | {"weights": [0.25, 0.75]}], 50, 9)
    ones = sample.tokens.sum(1)
    odds = 3 * (0.9 / 0.2) ** ones * (0.1 / 0.8) ** (9 - ones)
    np.testing.assert_allclose(sample.beliefs["mixture_0"][:, -1, 1], odds / (1 + odds))
    assert not np.ptp(sample.states["mixture_0"], axis=1).any()


def test_a_ghmm_in_another_basis_predicts_as_its_hmm_and_has_no_states():
    hmm, basis = build_component({"kind": "sns"}), np.array([[1.0, 2.0], [-1.0, 0.5]])
    inverse = np.linalg.inv(basis)
    turned = {"matrices": inverse @ hmm.matrices @ basis, "start": hmm.start @ basis}
    ours = belief_lab.sample_process([{"kind": "ghmm", "readout": inverse.sum(1)} | turned], 9, 9)
    plain = belief_lab.sample_process([{"kind": "hmm", "matrices": hmm.matrices}], 9, 9)
    np.testing.assert_allclose(ours.next_token, plain.next_token, atol=1e-9)
    assert (list(ours.states), list(plain.states)) == ([], ["hmm_0"])


@pytest.mark.parametrize(
    ("component", "message"),
    [
        ({"kind": "wing", "a": 1.2}, "wing has a = 1.2"),
        ({"kind": "wing", "p": 0.2}, "takes a and x"),
        ({"kind": "mixture", "components": [{"kind": "coin"}]}, "two or more"),
        (COINS | {"weights": [0.5, 0.6]}, "sum to 1"),
        (
            {"kind": "ghmm", "matrices": [[[1.5]], [[-0.5]]], "start": [1], "readout": [1]},
            "negative",
        ),
        ({"kind": "ghmm", "matrices": [[[0.5]], [[0.4]]], "start": [1], "readout": [1]}, "itself"),
        (
            {"kind": "ghmm", "matrices": [[[0.5]], [[0.5]]], "start": [2], "readout": [1]},
            "must be 1",
        ),
    ],
)
def test_a_bad_component_is_refused(component, message):
    with pytest.raises(UserError, match=message):
        belief_lab.sample_process([component], 2, 2)


def test_an_impossible_token_is_named():
    with pytest.raises(UserError, match="Token 1 at position 2 of sequence 1 is impossible"):
        build_component({"kind": "golden_mean"}).beliefs(np.array([[0, 1, 0], [0, 1, 1]]))


def chain(moves, emissions, **rest):
    matrices = np.einsum("ij,jk->kij", np.array(moves, float), emissions).tolist()
    return {"kind": "hmm", "matrices": matrices, **rest}


ABSORBING = [[0.9, 0.1], [0, 1]], [[0.8, 0.2], [0.1, 0.9]]


@pytest.mark.parametrize(
    ("component", "informative"),
    [
        ({"kind": "coin"}, False),
        ({"kind": "mess3", "x": 0.1, "a": 1 / 3}, False),
        (chain(*ABSORBING), False),
        (chain(*ABSORBING, start=[1, 0]), True),
        (chain([[0, 1], [1, 0]], [[0.8, 0.2], [0.1, 0.9]], start=[1, 0]), False),
        (chain([[0, 1], [1, 0]], [[0.8, 0.2], [0.1, 0.9]]), True),
        (chain([[0.9, 0.1], [0.3, 0.7]], [[0.5, 0.5], [0.5, 0.5]], start=[1, 0]), False),
        (chain(np.eye(2), [[0.8, 0.2], [0.1, 0.9]], start=[0.5, 0.5]), True),
        (COINS, True),
    ],
)
def test_a_belief_that_no_token_changes_is_refused_alone_and_left_out_beside_another(
    component, informative
):
    beside = ProcessSettings([component, {"kind": "wing"}]).build()
    assert len(beside.unscored) == (not informative) and "wing_0" in beside.informative
    with nullcontext() if informative else pytest.raises(ValueError, match="No token ever changes"):
        ProcessSettings([component])


@pytest.mark.parametrize("stay", [0.5, 0.95, 0.999])
def test_rounding_leaves_no_belief_in_the_states_before_an_absorbing_one(stay):
    moves = np.array([[stay, 1 - stay, 0], [0, stay, 1 - stay], [0, 0, 1]])
    chain = from_matrices(np.einsum("ij,jk->kij", moves, [[0.8, 0.2], [0.5, 0.5], [0.1, 0.9]]))
    assert chain.start[:2].tolist() == [0, 0] and not chain.is_informative


def test_a_chain_with_two_closed_classes_needs_its_start():
    stuck = [[[1, 0, 0], [0, 0, 0], [0.5, 0, 0]], [[0, 0, 0], [0, 1, 0], [0, 0.5, 0]]]
    with pytest.raises(UserError, match=r"\[0\] and \[1\].*`start`"):
        from_matrices(stuck)
    assert from_matrices(stuck, [0.25, 0.75, 0]).probability([1, 1]) == 0.75
    leaking = [[[1, 0], [0.5, 0]], [[0, 0], [0, 0.5]]]
    np.testing.assert_allclose(from_matrices(leaking).start, [1, 0])


def test_a_mixture_has_a_limit_on_its_states():
    chains = [{"kind": "markov", "states": 64, "stay": 0.5}] * 17
    with pytest.raises(UserError, match="1,088 states"):
        build_component({"kind": "mixture", "components": chains})
