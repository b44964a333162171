from dataclasses import replace

import numpy as np
import pytest

from belief_lab.stats.claims import Claim
from belief_lab.studies.spectrum.maths.claims import (
    decodable,
    held_out_r2,
    ordered,
    resting_on_decodable,
)
from belief_lab.studies.spectrum.maths.holdouts import Ratings, make_holdouts
from belief_lab.studies.spectrum.maths.linear import score_regression
from belief_lab.studies.spectrum.maths.order import TierOrder


def predicted(rng, group):
    """Predictions with a true R² of one half. A group's rows share half of each part."""
    signal, noise = rng.normal(size=(2, len(group))) + rng.normal(size=(2, len(group)))[:, group]
    labels = Ratings(signal + noise, np.zeros(len(group), int), group)
    holdouts = make_holdouts(group, 5, 5, rng)
    return labels, holdouts, [signal[holdout.test] for holdout in holdouts]


def test_the_interval_lies_around_the_reported_r2_and_covers_the_true_one():
    rng, covered = np.random.default_rng(0), []
    for _ in range(60):
        case = predicted(rng, np.arange(750) // 5)
        claim = held_out_r2(*case, rng)
        assert claim.effect == pytest.approx(score_regression(*case).r2)
        covered.append(claim.interval[0] < 0.5 < claim.interval[1])
    assert np.mean(covered) >= 0.85


@pytest.mark.parametrize(
    ("p", "least", "passed"),
    [(0.01, 0.01, True), (0.2, 0.01, False), (None, 1.0, None), (0.1, 0.1, None)],
)
def test_a_probe_also_has_to_beat_enough_shuffles(p, least, passed):
    rng = np.random.default_rng(0)
    case = predicted(rng, np.arange(200))
    assert decodable(*case, shuffled_p=p, least_p=least, rng=rng).passed is passed


def test_an_order_needs_enough_tiers_and_a_probe_that_reads_the_score():
    order = TierOrder(p=0.02, agreement=0.9, floor=0.02)
    assert ordered(order).passed and ordered(replace(order, p=0.1, floor=0.1)).passed is None
    for is_read in (True, False):
        claims = {"decodable": Claim(passed=is_read), "ordered": ordered(order)}
        assert resting_on_decodable(claims)["ordered"].passed is is_read
