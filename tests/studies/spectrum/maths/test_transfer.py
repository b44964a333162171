import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import r2_score

from belief_lab.studies.spectrum.maths.holdouts import Ratings
from belief_lab.studies.spectrum.maths.transfer import agreement


def agree(predicted, trained_on, score, group=None):
    labels = Ratings(
        score, np.zeros(len(score), int), np.arange(len(score)) if group is None else group
    )
    return agreement(predicted, trained_on, labels, np.random.default_rng(0))


@given(st.floats(0.01, 100), st.floats(-1e8, 1e8))
def test_the_figures_are_scipys_on_any_scale(unit, offset):
    score, noise = np.random.default_rng(0).normal(size=(2, 200))
    predicted = 0.5 * (score + noise)
    found, theirs = agree(predicted, score, unit * score + offset), stats.pearsonr(predicted, score)
    assert found.r == pytest.approx(theirs.statistic, abs=1e-5)
    assert found.r2 == pytest.approx(r2_score(score, predicted), abs=1e-5)
    assert found.interval == pytest.approx(tuple(theirs.confidence_interval()), abs=0.02)


def test_copies_in_one_group_do_not_narrow_the_interval():
    predicted, score = np.random.default_rng(0).normal(size=(2, 40))
    once = agree(predicted, score, score)
    copied = agree(predicted.repeat(9), score, score.repeat(9), np.arange(40).repeat(9))
    assert copied.interval == pytest.approx(once.interval)
    assert once.interval[0] < 0 < once.interval[1]
    assert agree(predicted, score, score, np.arange(40) % 2).interval is None


def test_a_probe_that_knows_none_of_the_words_has_no_correlation():
    score = np.arange(30.0)
    assert agree(np.full(30, 0.1), score, score).r == 0


@pytest.mark.parametrize("groups", [5, 10])
def test_the_interval_covers_the_truth_with_few_groups(groups):
    rng, group, covered = np.random.default_rng(0), np.arange(20 * groups) // 20, []
    for _ in range(300):
        score, noise = rng.normal(size=(2, groups))[:, group] + rng.normal(size=(2, len(group)))
        low, high = agree(score + 3**0.5 * noise, score, score, group).interval
        covered.append(low < 0.5 < high)
    assert np.mean(covered) > 0.9
