import numpy as np
import pytest
from scipy.stats import spearmanr

from belief_lab.processes.hmm import mess3
from belief_lab.studies.geometry.maths.curves import is_closed, place_on_curve


def around_a_triangle(sides, rng):
    travelled = rng.uniform(0, sides, 3000)
    edge, along = travelled.astype(int), travelled[:, None] % 1
    return travelled, (1 - along) * np.eye(3)[edge] + along * np.eye(3)[(edge + 1) % 3]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("sides", [1, 2, 2.25])
def test_a_noisy_open_curve_is_followed_from_end_to_end(sides, seed):
    rng = np.random.default_rng(seed)
    travelled, weights = around_a_triangle(sides, rng)
    points = 1.5 * (weights + rng.normal(0, 0.03, weights.shape)) @ rng.permutation(np.eye(3))
    place = place_on_curve(points, np.arange(3000) < 1500, rng)
    assert abs(spearmanr(place[1500:], travelled[1500:]).statistic) > 0.99


@pytest.mark.parametrize(("sides", "closed"), [(1, False), (2, False), (2.5, False), (3, True)])
def test_an_outline_is_closed_only_if_it_goes_round(sides, closed):
    assert is_closed(around_a_triangle(sides, np.random.default_rng(0))[1]) is closed


def test_filled_and_fractal_mixtures_are_closed_and_hard_states_are_not():
    rng, process = np.random.default_rng(0), mess3(0.05, 0.85)
    assert is_closed(rng.dirichlet(np.full(4, 0.5), 4000))
    assert is_closed(process.beliefs(process.sample(300, 16, rng)).reshape(-1, 3))
    assert not is_closed(np.eye(3)[rng.integers(3, size=1000)])


def test_rows_that_never_vary_have_one_place():
    place = place_on_curve(np.ones((100, 2)), np.arange(100) < 60, np.random.default_rng(0))
    assert np.ptp(place) == 0
