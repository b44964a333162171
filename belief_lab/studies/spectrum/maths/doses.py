"""Dose against response: does pushing along a direction move the text more than any push would?"""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from belief_lab.stats.arrays import Array
from belief_lab.stats.claims import LEVEL, Claim
from belief_lab.stats.directions import random_axes


@dataclass(frozen=True)
class Pushes:
    """What is tried: each array is (pushes,). Direction 0 is the probe's, and the rest random."""

    direction: np.ndarray
    dose: np.ndarray

    @classmethod
    def of(cls, doses: tuple[float, ...], directions: int) -> "Pushes":
        """The probe's direction at every dose, then each random one at the lowest and highest."""
        signed = np.unique([0, *doses, *np.negative(doses)])
        direction = np.r_[np.zeros(len(signed), int), np.arange(1, directions + 1).repeat(2)]
        return cls(direction, np.r_[signed, np.tile(signed[[0, -1]], directions)])

    def __len__(self) -> int:
        return len(self.dose)

    def vectors(self, step: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(pushes, width), from the probe's vector for a dose of 1. One dose has one norm."""
        random = random_axes((self.direction.max(), 1, len(step)), rng)[:, 0]
        return np.r_[[step], random * np.linalg.norm(step)][self.direction] * self.dose[:, None]


@dataclass(frozen=True)
class DoseResponse:
    """Responses are changes of the judged rating from dose 0; losses are in nats a token."""

    effect: float
    """The response's rise from the lowest dose to the highest. Random directions' mean is 0."""
    interval: tuple[float, float]
    """95%. It excludes 0 only if the direction stands out among random ones."""
    doses: Array
    response: Array
    response_error: Array
    """The standard error over prompts."""
    loss_rise: Array
    random_response: Array
    """(directions, 2): at the lowest dose and the highest."""
    random_loss_rise: Array

    def claim(self) -> Claim:
        return Claim.of(self.effect, self.interval, len(self.random_response) + 1, margin=0)


def dose_response(pushes: Pushes, ratings: np.ndarray, losses: np.ndarray) -> DoseResponse:
    """From the ratings (pushes, prompts) of what was written, and the losses (pushes,).

    Any fixed direction moves the rating a little, which enough prompts would make significant.
    So the interval is that of one more random direction, or wider if the prompts disagree more.
    A direction is as likely as its opposite, so random gaps have a known mean of 0.
    """
    is_probe, is_unpushed = pushes.direction == 0, pushes.dose == 0
    change, rise = ratings - ratings[is_unpushed], losses - losses[is_unpushed]
    by_dose, random = change[is_probe], change[~is_probe].mean(axis=1).reshape(-1, 2)
    gaps, random_gaps = by_dose[-1] - by_dose[0], random[:, 1] - random[:, 0]
    variance = max(np.square(random_gaps).mean(), gaps.var(ddof=1) / len(gaps))
    reach = stats.t.ppf(1 - LEVEL, min(len(random_gaps), len(gaps) - 1)) * np.sqrt(variance)
    effect = float(gaps.mean())
    return DoseResponse(
        effect=effect,
        interval=(float(effect - reach), float(effect + reach)),
        doses=pushes.dose[is_probe],
        response=by_dose.mean(axis=1),
        response_error=by_dose.std(axis=1, ddof=1) / np.sqrt(len(gaps)),
        loss_rise=rise[is_probe],
        random_response=random,
        random_loss_rise=rise[~is_probe].reshape(-1, 2),
    )
