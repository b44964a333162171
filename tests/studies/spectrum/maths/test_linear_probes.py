import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import metrics

from belief_lab.errors import UserError
from belief_lab.stats.groups import Groups, join, number_keys
from belief_lab.studies.spectrum.maths.holdouts import Ratings, make_holdouts
from belief_lab.studies.spectrum.maths.layers import sweep_layers
from belief_lab.studies.spectrum.maths.locality import error_locality
from belief_lab.studies.spectrum.maths.metrics import confusions, paired_gain, r2, weighted_f1
from belief_lab.studies.spectrum.maths.permutation import shuffles
from belief_lab.studies.spectrum.maths.probing import run_permutations
from belief_lab.studies.spectrum.maths.scaling import unit_rows
from belief_lab.studies.spectrum.maths.tiers import quantile_tiers
from belief_lab.studies.spectrum.maths.vectors import probe_vectors
from benchmarks.permutation_tests import plain_loop
from benchmarks.rated_vectors import planted

seeds = st.integers(0, 10_000)


@given(seeds, st.integers(2, 6))
def test_metrics_equal_scikit_learns(seed, n_tiers):
    rng = np.random.default_rng(seed)
    truth, predicted = rng.integers(n_tiers, size=(2, 30, 1))
    f1 = weighted_f1(confusions(truth, predicted, n_tiers))
    assert f1 == pytest.approx(metrics.f1_score(truth, predicted, average="weighted"))
    assert r2(truth, predicted) == pytest.approx(metrics.r2_score(truth, predicted))


@given(seeds)
def test_splits_keep_repeats_and_groups_together_and_hold_each_row_out_equally(seed):
    rng = np.random.default_rng(seed)
    content, groups = (number_keys(rng.integers(n, size=100).tolist()) for n in (400, 60))
    holdouts = make_holdouts(join(Groups(content), Groups(groups)).ids, 10, 5, rng)
    for holdout in holdouts:
        assert sorted([*holdout.train, *holdout.test]) == list(range(100))
        for keys in (content, groups):
            assert not set(keys[holdout.train]) & set(keys[holdout.test])
    assert (np.bincount(np.concatenate([h.test for h in holdouts])) == 2).all()


@given(st.lists(st.integers(-8, 8), min_size=20, max_size=200), st.integers(2, 9))
def test_quantile_tiers_follow_the_score_and_are_large_enough(scores, count):
    score = np.array(scores, float)
    tier, names = quantile_tiers(score, count)
    assert len(names) == tier.max() + 1 <= count
    assert np.bincount(tier).min() >= 5
    assert all(score[tier == n].max() < score[tier == n + 1].min() for n in range(tier.max()))


@given(seeds, st.integers(1, 4))
def test_blocks_of_one_size_are_permuted_whole(seed, size):
    rng = np.random.default_rng(seed)
    group = rng.permutation(np.repeat(np.arange(12), size))
    for source in shuffles(group, 3, rng).T:
        assert sorted(source) == list(range(len(group)))
        assert all(len(set(group[source[group == n]])) == 1 for n in range(12))


@pytest.mark.parametrize(
    ("width", "form"), [(16, np.array), (400, np.array), (40, sparse.csr_array)]
)
@pytest.mark.parametrize("n_tiers", [2, 7])
def test_batched_nulls_equal_a_scikit_learn_loop(width, form, n_tiers):
    x, labels, holdouts = planted(300, width, splits=10)
    labels = Ratings(labels.score, quantile_tiers(labels.score, n_tiers)[0], labels.group)
    sources = shuffles(labels.group, 3, np.random.default_rng(0))
    ours = run_permutations(lambda _: form(x), labels, holdouts, sources, alpha=1, c=1)
    expected = plain_loop(x, labels, holdouts, np.c_[np.arange(300), sources])
    np.testing.assert_allclose([ours.score_observed, *ours.score_null], expected[0], atol=1e-5)
    np.testing.assert_allclose([ours.tier_observed, *ours.tier_null], expected[1], atol=0.005)


def test_a_planted_score_is_found_at_the_stated_floor_and_noise_is_not():
    x, labels, _ = planted(200, 16)
    found = probe_vectors(
        x, labels.score, quantile_tiers(labels.score, 3)[0], n_splits=5, n_permutations=99
    )
    assert found.ridge.r2 > 0.4
    assert found.permutation.score_p == found.permutation.tier_p == found.permutation.floor == 0.01
    assert found.locality.mean_distance < found.locality.chance_distance
    assert found.ablation.ridge_r2 < found.ablation.random_r2 - 0.3
    rng = np.random.default_rng(0)
    noise = [
        probe_vectors(x, rng.permutation(labels.score), n_splits=2, n_permutations=19)
        for _ in range(12)
    ]
    assert np.mean([each.ridge.r2 for each in noise]) < 0
    assert 0.25 < np.mean([each.permutation.score_p for each in noise]) < 0.75


def test_a_null_that_cannot_change_the_labels_is_refused():
    group = np.repeat(np.arange(10), [2] * 5 + [4] * 5)
    tier = (group >= 5).astype(int)
    rng = np.random.default_rng(0)
    x, labels = unit_rows(rng.normal(size=(30, 4))), Ratings(tier + rng.random(30), tier, group)
    holdouts, sources = make_holdouts(group, 5, 5, rng), shuffles(group, 9, rng)
    test = run_permutations(lambda _: x, labels, holdouts, sources, alpha=1, c=1)
    assert test.tier_p is None
    assert "no permutation changes the labels" in test.tier_reason
    assert test.score_p >= test.floor == 0.1


def test_error_locality_by_hand():
    locality = error_locality(np.array([[5, 3, 1], [0, 5, 0], [0, 0, 7]]))
    assert (locality.mean_distance, locality.adjacent_share) == (1.25, 0.75)
    assert (locality.chance_distance, locality.chance_adjacent_share) == (1.5, 0.5)
    assert error_locality(np.eye(3, dtype=int)).mean_distance is None


def test_the_gains_interval_allows_for_overlapping_splits():
    gain = paired_gain(np.array([1.0, 2, 3, 6]), np.zeros(4), 0.25, groups=100)
    assert gain.mean == 3
    assert gain.high - 3 == pytest.approx(3.18245 * np.sqrt(14 / 3 * (1 / 4 + 0.25)), rel=1e-5)


def test_the_sweep_finds_a_planted_layer_and_does_not_flatter_noise():
    x, labels, holdouts = planted(100, 8, splits=5)
    rng = np.random.default_rng(1)  # not the generator that made x

    def sweep(*first):
        layers = [*first, *((f"{n}", unit_rows(rng.normal(size=x.shape))) for n in range(6))]
        return sweep_layers(layers, labels, holdouts, alpha=1, c=1, neighbours=5, rng=rng)

    found = sweep(("planted", x))
    assert set(found.chosen) == {"planted"}
    assert found.layers[0].coherence > found.chance_coherence
    expected = metrics.silhouette_score(x, labels.tier, metric="cosine")
    assert found.layers[0].silhouette == pytest.approx(expected, abs=1e-5)
    noise = [sweep() for _ in range(3)]
    tops = [max(layer.r2 for layer in each.layers) for each in noise]
    assert np.mean([each.r2 for each in noise]) < min(0, np.mean(tops))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"vectors": np.full((40, 3), np.nan)}, "Row 0 of vectors holds NaN"),
        ({"vectors": np.zeros((40, 3))}, "all zeros"),
        ({"score": np.arange(39)}, "score has shape"),
        ({"score": None}, "Give a score or a tier"),
        ({"tier": np.arange(40) < 2}, "Tier '1' has 2 row"),
        ({"groups": np.arange(40) % 2}, "2 independent group"),
    ],
)
def test_bad_arrays_are_refused(change, message):
    good = {"vectors": np.random.default_rng(0).normal(size=(40, 3)), "score": np.arange(40)}
    with pytest.raises(UserError, match=message):
        probe_vectors(**good | change)
