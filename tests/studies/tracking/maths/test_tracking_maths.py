"""The tracking study's maths, on planted streams and exact outputs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from belief_lab.processes.kinds import build_process
from belief_lab.stats.claims import Claim
from belief_lab.stats.directions import random_control
from belief_lab.stats.ridge import PENALTIES
from belief_lab.studies.tracking.maths import moves
from belief_lab.studies.tracking.maths.alternatives import ANY_PROCESS, compare, fit_other_kinds
from belief_lab.studies.tracking.maths.behaviour import behaviour
from belief_lab.studies.tracking.maths.claims import (
    Estimate,
    beyond_rivals,
    held_out_r2,
    share,
)
from belief_lab.studies.tracking.maths.documents import Documents, deal
from belief_lab.studies.tracking.maths.label_swaps import (
    choose_donors,
    harm_claim,
    label_directions,
)
from belief_lab.studies.tracking.maths.observers import Predictions, score_observers
from belief_lab.studies.tracking.maths.readouts import narrowed, read_out
from belief_lab.studies.tracking.maths.rivals import leaky_counts, rival_readouts
from belief_lab.studies.tracking.maths.states import as_probabilities, graded_r, score_classifier

WING = {"kind": "wing", "a": 0.9, "x": 0.4}


def sampled(component, count=60, length=40, seed=0):
    process, numbers = build_process([component]), np.arange(count)
    [hmm], rng = process.components.values(), np.random.default_rng(seed)
    tokens = hmm.sample(count, length, rng)
    beliefs, lengths = hmm.beliefs(tokens), np.full(count, length)
    truth = beliefs, hmm.sample_states(tokens, rng), hmm.predict(beliefs)
    documents = Documents(tokens, tokens, lengths, deal(numbers), numbers, *truth)
    return process, documents, documents.rows(*np.nonzero(documents.probed(10**6))), rng


def fit_observers(components, symbols, predicted, rows, rng):
    outputs = Predictions(symbols, predicted, rows)
    fits = outputs.fit_process(components, rng), outputs.fit_counter(build_process(components))
    return score_observers(components, outputs, *fits, rng)


@given(st.integers(0, 999), st.integers(1, 40))
def test_a_readout_is_scikit_learns_ridge_and_never_sees_the_test_targets(seed, inputs):
    rng, split = np.random.default_rng(seed), deal(np.arange(60))
    x = rng.normal(size=(60, inputs))
    y = x @ rng.normal(size=(inputs, 2)) + 2 * rng.normal(size=(60, 2))
    fit, select, test = (split == n for n in range(3))
    tried = [Ridge(a).fit(x[fit], y[fit]) for a in PENALTIES * fit.sum() * x[fit].var(0).mean()]
    best = min(tried, key=lambda ridge: np.square(ridge.predict(x[select]) - y[select]).sum())
    values = read_out(x, np.where(test[:, None], 1e6, y), split).values
    np.testing.assert_allclose(values[select], best.predict(x[select]), atol=1e-4)
    np.testing.assert_allclose(
        values[test], best.fit(x[~test], y[~test]).predict(x[test]), atol=1e-4
    )


def test_a_narrowed_site_keeps_a_faint_direction_that_its_probe_found():
    _, _, rows, rng = sampled(WING)
    x = np.c_[10 * rng.normal(size=(len(rows), 30)), rows.belief]
    narrow = narrowed(x, read_out(x, rows.belief, rows.split).directions, rows.split, 8)
    assert narrow.shape[1] == 8
    assert held_out_r2(read_out(narrow, rows.belief, rows.split).values, rows) > 0.99


@pytest.mark.parametrize("groups", [4, 12])
def test_intervals_cover_the_truth_with_few_groups(groups):
    rng, ids = np.random.default_rng(0), np.arange(groups)
    found = [share(rng.normal(size=groups), np.ones(groups), ids, rng).interval for _ in range(300)]
    assert 0.9 < np.mean([low < 0 < high for low, high in found]) < 0.99


@pytest.mark.parametrize("seed", range(3))
def test_a_stream_with_the_belief_is_beyond_the_rivals_and_random_features_are_not(seed):
    process, documents, rows, rng = sampled(WING, seed=seed)
    rivals = rival_readouts(documents, rows, process)
    history = np.hstack(
        [
            leaky_counts(documents.symbols[..., None], d)[rows.document, rows.position]
            for d in (0, 0.5, 0.9)
        ]
    )

    def read(x):
        return read_out(x + 0.05 * rng.normal(size=x.shape), rows.belief, rows.split).values

    untrained, other = (
        read(np.tanh(history @ rng.normal(size=(3, 64)) / 3 + rng.normal(size=64))) for _ in "ab"
    )
    holder = read(rows.belief @ rng.normal(size=(3, 64)))
    assert beyond_rivals(holder, untrained, rivals, rows, 0.05, rng)[0].passed
    assert beyond_rivals(other, untrained, rivals, rows, 0.05, rng)[0].passed is False
    claim, contest = beyond_rivals(other, untrained, {"token": rivals["token"]}, rows, 0.05, rng)
    assert claim.passed is False and contest.removed_by_model > 0.05


def test_each_rival_reads_the_belief_that_it_should():
    def scores(component):
        process, documents, rows, _ = sampled(component)
        return {
            n: held_out_r2(v, rows) for n, v in rival_readouts(documents, rows, process).items()
        }

    visible = scores({"kind": "markov", "states": 3, "stay": 0.8})
    assert visible["token"] > 0.9999 and "next_token" not in visible
    coins = scores(
        {"kind": "mixture", "components": [{"kind": "coin", "p": p} for p in (0.4, 0.6)]}
    )
    assert coins["token"] < 0.2 and min(coins["bag_of_words"], coins["linear_filter"]) > 0.8
    xor = scores({"kind": "rrxor"})
    assert xor["linear_filter"] < 0.3 < xor["next_token"] < 0.6


def test_kl_is_zero_for_exact_predictions_and_order_one_does_not_pass():
    process, _, rows, rng = sampled(WING, count=200)
    found, claim = behaviour(rows.exact, 0, process, rows, 0.05, rng)
    assert found.kl == pytest.approx(0, abs=1e-12) and claim.passed
    hmm = process.components["wing_0"]
    order_1 = hmm.predict(hmm.beliefs(np.array([[0], [1]]))[:, 0])[rows.symbol]
    found, claim = behaviour(order_1, 0, process, rows, 0.05, rng)
    assert found.kl == pytest.approx(found.kl_order_1) and claim.passed is False


@pytest.mark.parametrize(
    "component",
    [
        {"kind": "golden_mean"},
        {"kind": "markov", "states": 64, "stay": 0.99},  # most test tokens were never seen
        {"kind": "hmm", "matrices": [[[0, 0.9], [0.2, 0]], [[0, 0.1], [0.8, 0]]], "start": [1, 0]},
    ],
)
def test_nothing_is_claimed_where_the_last_token_and_position_say_it_all(component):
    process, _, rows, rng = sampled(component)
    found, claim = behaviour(rows.exact, 0, process, rows, 0.05, rng)
    assert found.kl_order_1 == pytest.approx(0, abs=1e-9) and claim.passed is None


def labelled(seed, signal, count=120):
    """Ragged texts whose tokens say nothing, a stream with `signal`, and one with none."""
    rng, numbers = np.random.default_rng(seed), np.arange(count)
    tokens = rng.zipf(1.3, (count, 40)).clip(max=500)
    states, lengths = np.tile(numbers[:, None] % 3, 40), rng.integers(5, 41, count)
    documents = Documents(
        tokens, tokens, lengths, deal(numbers), numbers, np.eye(3)[states], states
    )
    rows = documents.rows(*np.nonzero(documents.probed(10**6)))
    streams = (
        rng.normal(size=(count, 64))[rows.document]
        + rng.normal(size=(len(rows), 64))
        + strength * rng.normal(size=(3, 64))[rows.state]
        for strength in (signal, 0)
    )
    readings = [read_out(x, rows.belief, rows.split).values for x in streams]
    return readings, rival_readouts(documents, rows, None), rows, rng


@pytest.mark.parametrize("seed", range(3))
def test_noise_neither_beats_its_rivals_nor_gives_confident_guesses(seed):
    readings, rivals, rows, rng = labelled(seed, 0)
    claim, _ = beyond_rivals(*readings, rivals, rows, 0.05, rng)
    assert claim.passed is False and -0.2 < claim.effect < 0.05
    for values in (*readings, *rivals.values()):
        chances = as_probabilities(values, rows)[rows.is_test]
        found = score_classifier(chances, rows[rows.is_test], rng).overall
        assert (found.log_loss, found.entropy) == pytest.approx((np.log(3),) * 2, abs=0.2)


def test_a_label_that_is_there_is_beyond_its_rivals_and_calibrated():
    readings, rivals, rows, rng = labelled(0, 0.4)
    assert beyond_rivals(*readings, rivals, rows, 0.05, rng)[0].passed
    chances = as_probabilities(readings[0], rows)[rows.is_test]
    found = score_classifier(chances, rows[rows.is_test], rng)
    assert found.overall.log_loss < 0.6 and found.calibration_error < 0.06


def test_the_softmax_finds_the_posterior_of_unequal_labels_on_a_line():
    """A linear reading alone never names the middle label."""
    rng, numbers = np.random.default_rng(0), np.arange(20_000)
    shares, means = np.array([0.6, 0.15, 0.25]), np.array([-2, 0, 2])
    states = rng.choice(3, (len(numbers), 1), p=shares)
    x = means[states] + rng.normal(size=states.shape)
    documents = Documents(states, states, 1 + 0 * numbers, deal(numbers), numbers, states=states)
    rows = documents.rows(numbers, 0 * numbers)
    chances = as_probabilities(read_out(x, rows.belief, rows.split).values, rows)
    exact = shares * np.exp(-np.square(x - means) / 2)
    np.testing.assert_allclose(chances, exact / exact.sum(1, keepdims=True), atol=0.05)


@pytest.mark.parametrize(
    ("hypothesis", "actual", "expected"),
    [
        (WING, {"kind": "wing", "a": 0.97, "x": 0.7}, {"a": 0.97, "x": 0.7}),
        ({"kind": "strata"}, {"kind": "strata", "a": 0.8}, {"a": 0.8, "t0": 0.38, "t1": 0.54}),
        (
            {"kind": "mixture", "components": [{"kind": "coin", "p": 0.3}, {"kind": "coin"}]},
            {
                "kind": "mixture",
                "components": [{"kind": "coin", "p": 0.1}, {"kind": "coin"}],
                "weights": [0.8, 0.2],
            },
            {"coin_0.p": 0.1, "coin_1.p": 0.5, "weight[0]": 0.8, "weight[1]": 0.2},
        ),
        (
            {"kind": "hmm", "matrices": [[[0.5, 0.5], [0, 0.5]], [[0, 0], [0.5, 0]]]},
            {"kind": "sns", "p": 0.4, "q": 0.4},
            {"T[0, 0, 0]": 0.6, "T[0, 0, 1]": 0.4, "T[0, 1, 1]": 0.6, "T[1, 1, 0]": 0.4},
        ),
    ],
)
def test_the_bayes_observer_finds_the_parameters_behind_the_outputs(hypothesis, actual, expected):
    _, documents, rows, rng = sampled(hypothesis, count=20)
    process = build_process([actual])
    outputs = process.predict(process.beliefs(documents.symbols))[rows.document, rows.position]
    found = fit_observers([hypothesis], documents.symbols, outputs, rows, rng)
    assert found.bayes.parameters == pytest.approx(expected, abs=0.02)
    assert found.bayes.explained > 0.999 > max(found.leaky.explained, found.hypothesis.explained)


def test_a_leaky_counter_is_not_taken_for_a_bayesian():
    _, documents, rows, rng = sampled(WING, count=20)
    counts = leaky_counts(np.eye(2)[documents.symbols], 0.8)[rows.document, rows.position]
    found = fit_observers([WING], documents.symbols, counts / counts.sum(1)[:, None], rows, rng)
    assert found.leaky.parameters["decay"] == pytest.approx(0.8, abs=0.005)
    assert found.bayes_over_leaky.interval[1] < 0


def test_patching_passes_an_output_that_reads_the_belief_and_seldom_a_random_one():
    process, documents, rows, rng = sampled(WING)
    code = np.linalg.qr(rng.normal(size=(64, 4)))[0].T
    encoding = moves.encoding(np.c_[rows.belief, rows.symbol] @ code, rows)
    own, donors = moves.choose_pairs(rows, 100, rng)
    assert (own.symbol == donors.symbol).all() and (own.document != donors.document).all()
    swaps = moves.belief_moves(documents, own, donors, 3)[:, -1]
    direction, whole = moves.bayes_direction(own.exact, donors.exact)

    def patched(unembedding):
        random = np.stack([random_control(encoding, rng) for _ in range(moves.RANDOM_ENCODINGS)])
        controls = random[[moves.controls_of(trial) for trial in range(len(own))]]
        edits = np.concatenate(
            [(swaps @ encoding)[:, None], np.einsum("tk,tekw->tew", swaps, controls)], 1
        )
        np.testing.assert_allclose(np.linalg.norm(edits, axis=2).std(1), 0, atol=1e-9)
        along = np.einsum("tew,wv,tv->te", edits, unembedding, direction)
        scores = moves.score_moves(along, whole, own.document, [1], rng)
        found = moves.Patching("", False, len(along), *scores)
        return scores[0], found.claim(18, 0.05, beyond_rivals=Claim(passed=True), predicts=Claim())

    chances = process.components["wing_0"].predict(np.eye(3))
    [window], claim = patched(code[:3].T @ (chances - chances.mean(0)))
    assert window.moved.effect == pytest.approx(1) and window.right_sign == 1 and claim.passed
    assert patched(2 * code[:3].T @ (chances - chances.mean(0)))[1].effect == pytest.approx(
        0, abs=1e-6
    )
    by_luck = [patched(np.outer(rng.normal(0, 0.2, 64), [-1, 1]))[1].passed for _ in range(100)]
    assert sum(by_luck) <= 5


@pytest.mark.parametrize(
    ("low", "chance", "beyond", "predicts", "shown"),
    [
        (0.8, 0.5, True, None, True),
        (0.8, 0.5, False, None, False),
        (0.8, 0.5, False, False, False),
        (0.8, 0.95, True, False, False),
        (0.8, 0.95, False, True, True),
        (0.01, 0.5, True, True, False),
    ],
)
def test_a_move_that_luck_or_a_rival_could_make_counts_only_in_a_model_that_predicts(
    low, chance, beyond, predicts, shown
):
    closed = Estimate(0.9, (low, 0.95))
    found = moves.Patching("", False, 100, [moves.Window(1, closed, closed, closed, 1)], chance)
    claim = found.claim(
        18, 0.05, beyond_rivals=Claim(passed=beyond), predicts=Claim(passed=predicts)
    )
    assert claim.passed is shown and bool(claim.reason) == (low > 0.05 and not shown)


@pytest.mark.parametrize(
    ("other", "same", "random", "learnt", "shown"),
    [
        (0.1, 0.02, 0.02, True, True),
        (0.1, 0.02, 0.02, False, False),
        (0.1, 0.1, 0.02, True, False),
        (0.1, 0.02, 0.1, True, False),
        (0.0, -0.1, -0.1, True, False),
    ],
)
def test_another_label_must_raise_the_loss_beyond_both_controls(other, same, random, learnt, shown):
    rng = np.random.default_rng(0)
    rises = rng.normal([other, same, random], 0.1, (600, 3))
    assert harm_claim(rises, np.arange(600) // 20, rng, is_learnt=learnt).passed is shown


def test_a_swap_gives_the_stream_another_groups_label_and_changes_nothing_else():
    _, _, rows, rng = labelled(0, 0, count=30)
    code = rng.normal(size=(3, 16))
    x = rows.belief @ code + 0.01 * rng.normal(size=(len(rows), 16))
    weights = read_out(x, rows.belief, rows.split).weights
    read, write = label_directions(moves.encoding(x, rows), weights)
    own = np.flatnonzero(rows.document == 0)
    other, same = choose_donors(rows, own, rng)
    assert len(write) == 2 and 0 not in rows.group[np.r_[other, same]]
    assert set(rows.state[same]) == {0} and set(rows.state[other]) in ({1}, {2})
    np.testing.assert_allclose(x[own] + (x[other] - x[own]) @ read.T @ write, x[other], atol=0.1)


def specificity(hypothesis, actual, noise=0.0):
    """Of a model that predicts as the process `actual` does, on the texts of the hypothesis."""
    process, documents, rows, rng = sampled(hypothesis, count=60, length=12)
    other = build_process([actual])
    exact = other.predict(other.beliefs(documents.symbols))[rows.document, rows.position]
    predicted = exact * rng.lognormal(0, noise, exact.shape)
    predicted /= predicted.sum(1, keepdims=True)
    outputs = Predictions(documents.symbols, predicted, rows)
    fits = {"other parameters": outputs.fit_process([hypothesis], rng)}
    fits |= fit_other_kinds([hypothesis], outputs, rng)
    return compare(fits, predicted, process, rows, rng)


@pytest.mark.parametrize("component", [{"kind": "wing"}, {"kind": "rrxor"}, {"kind": "arch"}])
def test_the_process_behind_slightly_noisy_outputs_beats_its_alternatives(component):
    found = specificity(component, component, noise=0.02)
    assert found.error > 0 and found.advantage.interval[0] > 0.05


@pytest.mark.parametrize(
    ("actual", "winner"),
    [
        ({"kind": "strata"}, "strata"),
        ({"kind": "wing", "a": 0.95}, "other parameters"),
        ({"kind": "wing", "x": 0.5}, "other parameters"),
    ],
)
def test_another_process_or_other_parameters_behind_the_outputs_beat_wing(actual, winner):
    found = specificity({"kind": "wing"}, actual)
    fitted = [each.name for each in found.alternatives if each.name != ANY_PROCESS]
    assert fitted[0] == winner and found.advantage.interval[1] < 0


@pytest.mark.parametrize(
    ("distance", "shown"), [(0, True), (0.05, True), (0.15, False), (2, False)]
)
def test_outputs_far_from_the_hypothesis_lose_to_a_process_that_nobody_named(distance, shown):
    process, _, rows, rng = sampled(WING)
    offset = rng.normal(size=(len(rows), 1)) * [-1, 1]
    offset /= np.sqrt(compare({}, rows.exact + offset, process, rows, rng).error)
    found = compare({}, rows.exact + np.sqrt(distance) * offset, process, rows, rng)
    [other] = found.alternatives
    assert other.name == ANY_PROCESS and found.error == pytest.approx(distance)
    assert other.error == pytest.approx(max(0, np.sqrt(0.4) - np.sqrt(distance)) ** 2)
    assert (found.advantage.interval[0] > 0.05) == shown


@pytest.mark.parametrize("remembers", [False, True])
@pytest.mark.parametrize("word_tells", [False, True])
def test_a_stream_of_position_and_token_alone_is_not_beyond_its_rivals(word_tells, remembers):
    """One label's texts are long. Its words may differ too, which the position alone misses."""
    rng, numbers = np.random.default_rng(0), np.arange(400)
    label = (numbers // 10 % 3 == 0).astype(int)
    tokens = rng.integers(12, size=(400, 24)) + word_tells * 4 * label[:, None]
    states, lengths = np.tile(label[:, None], 24), np.where(label, 24, 6)
    documents = Documents(
        tokens, tokens, lengths, deal(numbers), numbers, np.eye(2)[states], states
    )
    rows = documents.rows(*np.nonzero(documents.probed(10**6)))
    x = np.tanh(rng.normal(size=(16, 64))[rows.symbol] + rng.normal(size=(24, 64))[rows.position])
    x[:, 0] += remembers * 10 * rows.state
    stream, untrained = (
        read_out(each, rows.belief, rows.split).values for each in (x, rng.normal(size=x.shape))
    )
    rivals = rival_readouts(documents, rows, None)
    test = rows[rows.is_test]
    early = test.position < 6  # later rows all have the long label
    best = 1 - early.mean() * test.state[early].var() / test.state.var()
    assert held_out_r2(rivals["position"], rows) == pytest.approx(best, abs=0.01)
    assert held_out_r2(stream, rows) > 0.8 * best
    assert beyond_rivals(stream, untrained, rivals, rows, 0.05, rng)[0].passed == remembers


def test_a_posterior_is_calibrated_and_graded_and_a_sharpened_one_or_the_state_is_not():
    _, _, rows, rng = sampled({"kind": "mess3", "x": 0.05, "a": 0.6}, count=300)
    sharp = rows.belief**3 / (rows.belief**3).sum(1, keepdims=True)
    exact, wrong = (score_classifier(b, rows, rng).calibration_error for b in (rows.belief, sharp))
    assert exact < 0.02 and wrong > 0.08
    assert graded_r(rows.belief, rows) == pytest.approx(1)
    assert abs(graded_r(np.eye(3)[rows.state] + rng.normal(size=(len(rows), 3)), rows)) < 0.05
