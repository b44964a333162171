import numpy as np
import pytest

from belief_lab.studies.spectrum.maths.design import Design
from belief_lab.studies.spectrum.maths.order import discriminants, order_test
from belief_lab.studies.spectrum.maths.vectors import probe_vectors
from benchmarks.tier_order import clusters, order_p


def test_discriminants_divide_by_the_scatter_within_tiers():
    x, tier = clusters([30, 8, 12, 50], 0.5, 0.5, seed=0)
    means = np.array([x[tier == n].mean(axis=0) for n in range(4)])
    within = x - means[tier]
    expected = np.linalg.solve(within.T @ within + 2 * np.eye(32), (means - x.mean(axis=0)).T)
    np.testing.assert_allclose(discriminants(Design(x), tier, 4, 2), expected, atol=1e-9)


def test_a_planted_order_is_found_and_mere_clusters_are_not_though_ridge_reads_both():
    assert max(order_p([12] * 7, 0.5, 0.5, seed) for seed in range(3)) < 0.01
    assert np.mean([order_p([12] * 7, 0.5, 0, seed) for seed in range(10)]) > 0.3
    x, tier = clusters([12] * 7, 1, 0, seed=0)
    found = probe_vectors(x, tier=tier, n_splits=5, n_permutations=0)
    assert found.ridge.r2 > 0.3
    assert found.tier_order.p > 0.05


@pytest.mark.parametrize(("count", "floor"), [(3, 1 / 3), (4, 1 / 6), (5, 1 / 60), (12, 1 / 2000)])
def test_tiers_on_a_line_reach_the_stated_floor(count, floor):
    tier = np.arange(count).repeat(5)
    found = order_test(tier, np.outer(tier, np.arange(count)), np.random.default_rng(0))
    assert (found.p, found.floor, found.agreement) == pytest.approx((floor, floor, 1))


def test_two_tiers_have_no_order_to_test():
    found = order_test(np.arange(10) % 2, np.ones((10, 2)), np.random.default_rng(0))
    assert (found.p, found.reason) == (None, "two tiers have only one order")
