"""Both ways to propose candidates, and the score of what they recover."""

import numpy as np
import pytest
from scipy.linalg import qr
from sklearn.metrics import adjusted_rand_score

from belief_lab.studies.geometry.maths import k_subspaces as clustering
from belief_lab.studies.geometry.maths.independent import independent_subspaces
from belief_lab.studies.geometry.maths.k_subspaces import (
    Directions,
    choose_rank,
    k_subspaces,
    matched_labels,
)
from belief_lab.studies.geometry.maths.recovery import belief_r2, match


def planted_decoder(rng):
    bases = np.linalg.qr(rng.normal(size=(40, 8)))[0].T.reshape(4, 2, 40)
    angles = np.linspace(0, 0.9, 10)
    within = np.c_[np.cos(angles), np.sin(angles)] * rng.uniform(0.5, 2, (10, 1))
    return (within @ bases).reshape(40, 40) + rng.normal(0, 0.001, (40, 40)), np.arange(40) // 10


@pytest.mark.parametrize("stored_rows", [0, 1000])
def test_planted_subspaces_are_found_with_or_without_the_gram_matrix(stored_rows, monkeypatch):
    monkeypatch.setattr(clustering, "STORED_ROWS", stored_rows)
    decoder, truth = planted_decoder(np.random.default_rng(0))
    found = k_subspaces(Directions(decoder), np.arange(40), 4, rounds=20)
    assert adjusted_rand_score(truth, found.labels) == 1


def test_pivots_equal_scipys_pivoted_qr():
    directions = Directions(np.random.default_rng(0).normal(size=(60, 20)))
    rows = directions.rows.astype(float)
    rows[0] *= 1 + 1e-5  # all rows tie for the first pivot
    assert list(clustering.pivots(directions, np.arange(60), 12)) == list(
        qr(rows.T, pivoting=True)[2][:12]
    )


def test_parallel_and_empty_rows_are_dropped():
    rows = np.array([[1, 0], [-2, 0.01], [0, 0], [1, 1]])
    assert Directions(rows).distinct().tolist() == [0, 3]


@pytest.mark.parametrize(
    ("singular", "rank"), [([4, 3, 1.4, 1.3], 2), ([3, 2.9, 2.8, 1.5, 0.9], 4), ([1], 1)]
)
def test_rank_is_the_first_wide_gap_or_most_of_the_energy(singular, rank):
    assert choose_rank(np.square(singular)) == rank


def test_nulls_match_their_clusters_in_size_and_firing_rate():
    rng = np.random.default_rng(0)
    labels = np.r_[np.arange(600) // 100, -1]
    rates = np.exp(labels + rng.normal(0, 0.4, 601))
    null = matched_labels(labels, rates, rng)
    assert null[-1] == -1 and (null != labels).mean() > 0.1
    np.testing.assert_array_equal(np.bincount(null[:-1]), 100)
    sums = [np.bincount(each[:-1], rates[:-1]) for each in (labels, null)]
    np.testing.assert_allclose(*sums, rtol=0.05)


def separate(x, most, rng):
    centred = x - x.mean(0)
    return independent_subspaces(centred, np.roll(centred, 1, axis=0), most, rng)


@pytest.mark.parametrize("sizes", [(3, 3, 3), (3, 4)])
def test_independent_mixtures_are_separated_without_knowing_their_number(sizes):
    rng, train = np.random.default_rng(0), np.arange(4000) < 3000
    beliefs = {str(n): rng.dirichlet(np.full(k, 0.3), 4000) for n, k in enumerate(sizes)}
    x = np.hstack(list(beliefs.values())) @ rng.normal(size=(sum(sizes), 16))
    x += rng.normal(0, 0.02, x.shape)
    found = separate(x, 10, rng)
    scores = {
        str(group): belief_r2(x @ found.read[:, found.groups == group], beliefs, train)
        for group in set(found.groups)
    }
    recovery = match(scores, list(beliefs))
    assert len(scores) - len(sizes) in (0, 1)  # the noise may form a group of its own
    assert recovery.mean_r2 > 0.98 and recovery.mean_leakage < 0.01


def test_a_variable_is_not_parted_from_its_own_past():
    rng = np.random.default_rng(0)
    one, other = rng.dirichlet(np.full(3, 0.3), (2, 4000))
    x = np.c_[one, np.roll(one, 1, axis=0), other] @ rng.normal(size=(9, 16))
    assert sorted(np.bincount(separate(x, 10, rng).groups)) == [2, 4]


def test_four_state_variables_are_separated_though_their_axes_are_pairwise_independent():
    rng = np.random.default_rng(0)
    states = np.eye(4)[rng.integers(4, size=(4000, 3))].reshape(4000, 12)
    x = states @ rng.normal(size=(12, 16)) + rng.normal(0, 0.02, (4000, 16))
    assert list(np.bincount(separate(x, 9, rng).groups)) == [3, 3, 3]


def test_a_spectrum_without_a_gap_keeps_every_dimension():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, 8)) * 0.97 ** np.arange(8)
    assert len(separate(x, 6, rng).groups) == 6


def test_gaussian_noise_is_not_divided():
    rng = np.random.default_rng(0)
    assert not separate(rng.normal(size=(4000, 6)), 6, rng).groups.any()


def test_matching_is_one_to_one_and_a_missing_component_scores_zero():
    found = match({"a": np.array([0.9, 0.8, 0]), "b": np.array([0.7, 0.1, -0.2])}, list("xyz"))
    assert [m.candidate for m in found.components] == ["b", "a", None]
    assert (found.mean_r2, found.mean_leakage) == pytest.approx((0.5, 0.25))
