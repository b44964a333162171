"""Do the tiers lie in their stated order, or are they merely distinct clusters?"""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from belief_lab.stats.resampling import group_sums, monte_carlo_p
from belief_lab.studies.spectrum.maths.design import Design

MAX_ENUMERATED = 8
DRAWS = 1999
TIE = 1e-9


@dataclass(frozen=True)
class TierOrder:
    """`p` is None, with a reason, where the test could not run."""

    p: float | None = None
    agreement: float | None = None
    """The correlation, over pairs of tiers, of their separation with their squared distance."""
    floor: float | None = None
    """The smallest p-value that this many tiers can give."""
    reason: str | None = None


def discriminants(design: Design, tier: np.ndarray, n_tiers: int, alpha: float) -> np.ndarray:
    """Each tier's mean over the scatter within tiers, (S_w + αI)⁻¹ Mᵀ: (width, tiers).

    The total scatter would favour differences between small tiers. Woodbury's identity takes the
    part between tiers out of it.
    """
    member = tier[:, None] == np.arange(n_tiers)
    sizes = member.sum(axis=0)
    shares = member / sizes.clip(1)
    total = design.ridge(shares, alpha).astype(float)
    between = sizes[:, None] * (design.correlate(shares).T @ total)
    return total @ np.linalg.inv(np.eye(n_tiers) - between)


def order_test(tier: np.ndarray, readings: np.ndarray, rng: np.random.Generator) -> TierOrder:
    """Compare the stated order with the others, from held-out discriminants of (rows, tiers).

    Two tiers' separation is the cross-validated Mahalanobis distance of their means, which is
    never told the order. On a line it grows as the square of their distance in rank. What a tier
    adds to all its pairs alike, by being unusual, is taken out.

    Pairs count equally, which is right for distinct clusters, and again by their sizes, which is
    right where chance sets the separations. The larger of the two p-values stands.
    """
    count = readings.shape[1]
    if count < 3:
        return TierOrder(reason="two tiers have only one order")
    if len(np.unique(tier)) < count:
        return TierOrder(reason="a tier was never held out; use more splits")
    sizes, ranks, (a, b) = np.bincount(tier), np.arange(count), np.triu_indices(count, 1)
    mean = group_sums(readings, tier) / sizes[:, None]
    separation = mean[a, a] + mean[b, b] - mean[a, b] - mean[b, a]
    if count <= MAX_ENUMERATED:
        orders = np.array(list(permutations(ranks)))
    else:
        orders = np.r_[[ranks], rng.permuted(np.tile(ranks, (DRAWS, 1)), axis=1)]
    distances = np.square(orders[:, a] - orders[:, b])
    # Three pairs cannot spare a term for each tier.
    additive = np.eye(count)[a] + np.eye(count)[b] if count > 3 else np.ones((3, 1))
    pairs = np.ones(len(a)), sizes[a] * sizes[b]

    def test(separation: np.ndarray) -> tuple[float, float]:
        found = [_partial_correlations(distances, separation, additive, w) for w in pairs]
        return max(monte_carlo_p(r[1:] >= r[0] - TIE) for r in found), float(found[0][0])

    floor = test(distances[0])[0]  # even a perfect line ties with its reverse
    p, agreement = test(separation)
    return TierOrder(p, agreement, floor)


def _partial_correlations(
    many: np.ndarray, one: np.ndarray, nuisance: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Of each row of (orders, pairs) with (pairs,), given the columns of (pairs, terms)."""
    root = np.sqrt(weights)
    basis = np.linalg.qr(nuisance * root[:, None])[0]
    rows = np.r_[[one], many] * root
    rows -= rows @ basis @ basis.T
    rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-300)
    return rows[1:] @ rows[0]
