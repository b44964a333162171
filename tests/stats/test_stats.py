import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

from belief_lab.stats.regression import held_out_r2, lookup
from belief_lab.stats.resampling import correct, paired_effect
from belief_lab.stats.splits import assign_splits


@given(st.integers(0, 2**31 - 1))
def test_held_out_r2_equals_scikit_learns_with_collinear_inputs(seed):
    rng = np.random.default_rng(seed)
    x, train = rng.dirichlet(np.ones(4), 60), np.arange(60) < 40
    y = x @ rng.normal(size=(4, 3)) + rng.normal(0, 0.2, (60, 3))
    predicted = LinearRegression().fit(x[train, 1:], y[train]).predict(x[~train, 1:])
    expected = r2_score(y[~train], predicted, multioutput="variance_weighted")
    assert held_out_r2(x, y, train) == pytest.approx(expected)


def test_a_lookup_never_sees_a_test_rows_value():
    y, train = np.array([[1.0], [3], [8], [99], [99]]), np.arange(5) < 3
    assert lookup(np.array([5, 5, 7, 5, 9]), y, train).ravel().tolist() == [2, 2, 8, 2, 4]


@pytest.mark.parametrize("count", [8, 60])
def test_intervals_cover_the_mean_when_rows_of_a_group_are_alike(count):
    rng, groups, covered = np.random.default_rng(0), np.arange(10 * count) // 10, 0
    for _ in range(1000):
        _, (low, high) = paired_effect([rng.normal(size=count)[groups]], groups, rng, resamples=300)
        covered += low < 0 < high
    assert 925 <= covered <= 980


def test_a_test_that_could_not_run_still_counts_in_a_correction():
    assert correct([0.01, None, 0.02], "holm") == pytest.approx([0.03, None, 0.04])
    assert correct([0.01, None, 0.02], "bonferroni") == pytest.approx([0.03, None, 0.06])


@given(st.integers(0, 2**31 - 1))
def test_a_documents_split_does_not_depend_on_the_others(seed):
    splits = assign_splits(np.arange(100), seed)
    assert np.bincount(splits).tolist() == [45, 25, 30]
    assert set(splits[:3]) == {0, 1, 2}
    assert assign_splits(np.array([71, 4]), seed).tolist() == splits[[71, 4]].tolist()
