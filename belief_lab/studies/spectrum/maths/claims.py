"""What a spectrum run can claim of a representation, and the evidence that each claim needs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from belief_lab.stats.claims import Claim, resampled_claim
from belief_lab.stats.resampling import least_share
from belief_lab.studies.spectrum.maths.holdouts import Holdout, Ratings
from belief_lab.studies.spectrum.maths.order import TierOrder

PERMUTATION_LEVEL = 0.05
MAX_RESAMPLED = 2000
"""More groups than this are dealt into so many, which bounds memory and keeps the interval."""
NEED_DECODABLE = ("ordered", "beyond_tfidf", "steers")


def held_out_r2(
    labels: Ratings,
    holdouts: Sequence[Holdout],
    predictions: Sequence[np.ndarray],
    rng: np.random.Generator,
) -> Claim:
    """Is the mean R² over splits above 0? A group is resampled with its part in every split."""
    explained, total = np.zeros((2, len(labels.score)))
    for holdout, predicted in zip(holdouts, predictions, strict=True):
        score = labels.score[holdout.test]
        about_mean, error = np.square(score - score.mean()), np.square(score - predicted)
        explained[holdout.test] += (about_mean - error) / about_mean.sum()
        total[holdout.test] += about_mean / about_mean.sum()
    tested = np.unique(np.concatenate([holdout.test for holdout in holdouts]))
    groups = np.unique(labels.group[tested], return_inverse=True)[1] % MAX_RESAMPLED
    effect = least_share([explained[tested]], total[tested], groups)
    return resampled_claim(effect, int(groups.max()) + 1, margin=0, rng=rng)


def decodable(
    labels: Ratings,
    holdouts: Sequence[Holdout],
    predictions: Sequence[np.ndarray],
    *,
    shuffled_p: float | None,
    least_p: float,
    rng: np.random.Generator,
) -> Claim:
    """Ridge's R² must lie above 0, and above what shuffled ratings give."""
    claim = held_out_r2(labels, holdouts, predictions, rng)
    if not claim.passed:
        return claim
    if shuffled_p is None or least_p > PERMUTATION_LEVEL:
        return replace(claim, passed=None, reason="it was not tested against enough shuffles")
    if shuffled_p > PERMUTATION_LEVEL:
        return replace(claim, passed=False, reason="shuffled ratings can do as well")
    return claim


def ordered(order: TierOrder) -> Claim:
    """The stated order of the tiers must fit their separations better than other orders do."""
    if order.p is None or order.floor is None:
        return Claim(reason=order.reason)
    if order.floor > PERMUTATION_LEVEL:
        reason = f"with so few tiers, no order can give p below {order.floor:.2g}"
        return Claim(effect=order.agreement, p=order.p, reason=reason)
    return Claim(effect=order.agreement, p=order.p, passed=order.p <= PERMUTATION_LEVEL)


def resting_on_decodable(claims: dict[str, Claim]) -> dict[str, Claim]:
    """A representation's claims, of which some mean nothing if its probe reads no score."""
    if claims["decodable"].passed is not False:
        return claims
    reason = "the probe was not shown to read the score"
    refuted = [name for name in NEED_DECODABLE if name in claims and claims[name].passed]
    return claims | {name: replace(claims[name], passed=False, reason=reason) for name in refuted}
