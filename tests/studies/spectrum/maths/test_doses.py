from dataclasses import replace

import numpy as np
import pytest

from belief_lab.studies.spectrum.maths.doses import Pushes, dose_response
from belief_lab.studies.spectrum.maths.frozen import freeze
from belief_lab.studies.spectrum.maths.scaling import centre_of, unit_rows
from benchmarks.rated_vectors import planted

PUSHES = Pushes.of((2, 4), 10)


def simulated(seed, slope, spread):
    """Every direction has a slope of its own, as in a real model; the probe's has `slope` more."""
    rng = np.random.default_rng(seed)
    slopes = spread * rng.normal(size=11) + slope * np.eye(11)[0]
    ratings = (slopes[PUSHES.direction] * PUSHES.dose)[:, None] + rng.normal(size=(25, 32))
    return dose_response(PUSHES, ratings + 5 * rng.normal(size=32), 3 + PUSHES.dose**2)


@pytest.mark.parametrize("spread", [0, 0.1])
def test_a_direction_like_any_other_seldom_passes_and_a_planted_one_does(spread):
    low, high = np.transpose([simulated(seed, 0, spread).interval for seed in range(400)])
    assert np.mean((low > 0) | (high < 0)) <= 0.07
    found = [simulated(seed, 0.5, spread) for seed in range(100)]
    assert np.mean([each.interval[0] > 0 for each in found]) > 0.9
    assert np.mean([each.effect for each in found]) == pytest.approx(0.5 * 8, abs=0.25)
    assert found[0].loss_rise.tolist() == [16, 4, 0, 4, 16]


def test_random_pushes_have_the_norm_of_their_dose():
    vectors = PUSHES.vectors(np.array([3.0, 4, 0]), np.random.default_rng(0))
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 5 * np.abs(PUSHES.dose))
    assert len(np.unique(np.abs(vectors[PUSHES.dose != 0, 2]))) == 11


def test_a_push_moves_the_probe_by_what_was_asked():
    x, labels, _ = planted(300, 64)
    x = 40 * x + 7
    probe = replace(freeze(unit_rows(x, centre_of(x)), labels, 1, 1), centre=centre_of(x))
    moved = probe.score(x + probe.push(x, 0.5)) - probe.score(x)
    assert np.median(moved) == pytest.approx(0.5, rel=0.05)
