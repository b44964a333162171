"""Do a tier probe's mistakes land near the true tier?"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Locality:
    """How far the errors fall, in tiers, beside what chance would give. None without errors."""

    mean_distance: float | None
    chance_distance: float | None
    adjacent_share: float | None
    chance_adjacent_share: float | None


def error_locality(confusion: np.ndarray) -> Locality:
    """Locality from counts of (true tier, predicted tier).

    By chance, each mistaken row keeps its true tier and gets a wrong one as often as the probe
    predicts that tier overall. A probe that favours middle tiers thus earns no credit for it.
    """
    tiers = np.arange(len(confusion))
    distance = np.abs(tiers[:, None] - tiers)
    errors = confusion * (distance > 0)
    if not errors.any():
        return Locality(None, None, None, None)
    wrong = confusion.sum(axis=0) * (distance > 0)
    chance = errors.sum(axis=1, keepdims=True) * wrong / wrong.sum(axis=1, keepdims=True).clip(1)
    return Locality(
        mean_distance=float(np.average(distance, weights=errors)),
        chance_distance=float(np.average(distance, weights=chance)),
        adjacent_share=float(np.average(distance == 1, weights=errors)),
        chance_adjacent_share=float(np.average(distance == 1, weights=chance)),
    )
