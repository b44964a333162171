import numpy as np
import pytest

from belief_lab.states.slow import group_directions, slow_directions
from belief_lab.states.timeline import Timeline
from belief_lab.stats.regression import held_out_r2

DOCUMENTS, POSITIONS = np.indices((300, 40)).reshape(2, -1)
TIMELINE = Timeline(DOCUMENTS, POSITIONS, POSITIONS, DOCUMENTS % 3 > 0)


def search(strength, batches=1):
    """Two slow directions with about 1% of the variance, beside a large drift with position."""
    rng = np.random.default_rng(0)
    slow = rng.normal(size=(300, 2))[DOCUMENTS]
    x = rng.normal(size=(len(slow), 30)) * np.r_[0.2, 0.2, np.linspace(1, 4, 28)]
    x[:, :2] += strength * slow
    x = (x @ np.linalg.qr(rng.normal(size=(30, 30)))[0] + POSITIONS[:, None]).astype(np.float32)
    parts = [(x[own], TIMELINE[own]) for own in np.split(np.arange(len(x)), batches)]
    found = slow_directions(lambda: parts, [4, 8, 16], 30, 6)
    return found, (x - found.centres[POSITIONS]) @ found.read, slow


def test_faint_slow_directions_are_found_and_noise_has_none():
    found, z, slow = search(1)
    assert held_out_r2(z[:, :2], slow, TIMELINE.train) > 0.9
    assert group_directions(found.autocorrelation, 7)[-1] == range(2)
    np.testing.assert_allclose(found.write @ found.read, np.eye(6), atol=1e-3)
    assert abs(search(0)[0].autocorrelation).max() < 0.05


def test_batches_change_nothing():
    assert search(1, 5)[0].autocorrelation == pytest.approx(search(1)[0].autocorrelation, abs=1e-4)


def test_groups_end_at_gaps_and_stay_small():
    autocorrelation = np.array([0.9, 0.7, 0.69, 0.4, 0.39, 0.38, 0.05])
    assert group_directions(autocorrelation, 4) == [range(1), range(3), range(3, 6)]


def test_rows_follow_each_other_only_within_a_stretch():
    timeline = Timeline(
        np.array([0, 0, 0, 0, 1, 1]), np.array([1, 2, 1, 2, 3, 4]), *np.ones((2, 6))
    )
    assert timeline.ahead(1).tolist() == [0, 2, 4] and not len(timeline.ahead(2))
    assert np.flatnonzero(timeline.around(np.arange(6) == 3)).tolist() == [2, 3]
