"""A claim: an effect on held-out groups, its interval, and whether it lies above a margin.

Every study decides by this one rule.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import stdtr, stdtrit

from belief_lab.stats.resampling import Effect, bootstrap_counts, bootstrap_interval, correct

LEVEL = 0.025
"""A 95% interval lies above the margin exactly if the one-sided p-value is below this."""


@dataclass(frozen=True)
class Claim:
    """One that could not be tested has only a reason."""

    effect: float | None = None
    interval: tuple[float, float] | None = None
    """95%, from resampling whole groups."""
    p: float | None = None
    """One-sided, against an effect that is no larger than the margin."""
    passed: bool | None = None
    reason: str | None = None

    @classmethod
    def of(cls, effect: float, interval: tuple[float, float], groups: int, margin: float) -> Self:
        """The p-value is Student's, with the standard error that the lower bound implies."""
        freedom = max(2, groups) - 1
        error = max(effect - interval[0], 1e-12) / stdtrit(freedom, 1 - LEVEL)
        p = float(stdtr(freedom, (margin - effect) / error))
        return cls(effect, interval, p, passed=p < LEVEL and interval[0] > margin)


def resampled_claim(
    effect: Effect, groups: int, margin: float, rng: np.random.Generator, resamples: int = 2000
) -> Claim:
    """Is an effect above the margin? It is a function of how often each group is drawn."""
    point = float(effect(np.ones((1, groups)))[0])
    draws = effect(bootstrap_counts(groups, resamples, rng))
    return Claim.of(point, bootstrap_interval(point, draws, groups), groups, margin)


def corrected(claims: Sequence[Claim]) -> list[Claim]:
    """One claim, made of many candidates, after Holm's correction for their number."""
    results = []
    for claim, p in zip(claims, correct([claim.p for claim in claims], "holm"), strict=True):
        if claim.passed and p is not None and p >= LEVEL:
            reason = f"not after correction for {len(claims)} tests"
            results.append(replace(claim, p=p, passed=False, reason=reason))
        else:
            results.append(replace(claim, p=p))
    return results
