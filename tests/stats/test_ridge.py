import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression, Ridge

from belief_lab.stats.ridge import PENALTIES, Gram, Moments, least_squares


def problem(seed, rows, inputs):
    rng = np.random.default_rng(seed)
    x = 100 + rng.normal(size=(rows, inputs)) * rng.uniform(0.1, 3, inputs)
    return x, x @ rng.normal(size=(inputs, 3)) + 3 * rng.normal(size=(rows, 3))


@given(st.integers(0, 99), st.integers(6, 40), st.integers(1, 30), st.floats(1e-3, 1e3))
def test_streamed_batches_give_scikit_learns_ridge(seed, rows, inputs, alpha):
    x, y = problem(seed, rows, inputs)
    moments = Moments.of(x[:1], y[:1]) + Moments.of(x[1:4], y[1:4]) + Moments.of(x[4:], y[4:])
    probe, expected = moments.fit(alpha), Ridge(alpha).fit(x, y)
    np.testing.assert_allclose(probe(x + 1), expected.predict(x + 1), atol=1e-5)
    np.testing.assert_allclose(moments.errors(probe), ((probe(x) - y) ** 2).sum(0), atol=1e-5)
    from_rows = Gram.of_rows(x - x.mean(0)).solve(moments.xy, alpha)
    np.testing.assert_allclose(from_rows, expected.coef_.T, atol=1e-6)


def test_without_a_penalty_repeated_and_constant_inputs_get_the_least_norm():
    x, y = problem(0, 50, 3)
    x = np.c_[x, x[:, 0], np.ones(50)]
    np.testing.assert_allclose(
        least_squares(x, y).weights, LinearRegression().fit(x, y).coef_.T, atol=1e-8
    )
    np.testing.assert_allclose(least_squares(x[:, 4:], y)(x[:1, 4:])[0], y.mean(0))


def test_the_chosen_penalty_is_the_best_of_scikit_learns_on_the_held_out_rows():
    x, y = problem(1, 80, 30)
    alphas = PENALTIES * 40 * x[:40].var(0).mean()
    errors = [((Ridge(a).fit(x[:40], y[:40]).predict(x[40:]) - y[40:]) ** 2).sum() for a in alphas]
    chosen = Moments.of(x[:40], y[:40]).tune(Moments.of(x[40:], y[40:])).alpha
    assert alphas[0] < chosen == pytest.approx(alphas[np.argmin(errors)])
