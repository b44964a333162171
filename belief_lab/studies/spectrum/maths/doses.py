"""Dose against response: does pushing along a direction move the text more than any push would?"""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from belief_lab.stats.arrays import Array


@dataclass(frozen=True)
class Pushes:
    """What is tried: each array is (pushes,). Direction 0 is the probe's, and the rest random."""

    direction: np.ndarray
    dose: np.ndarray

    @classmethod
    def of(cls, doses: tuple[float, ...], directions: int) -> "Pushes":
        own = np.unique([0, *doses, *np.negative(doses)])
        direction = np.r_[np.zeros(len(own), int), np.arange(1, directions + 1).repeat(2)]
        return cls(direction, np.r_[own, np.tile(own[[0, -1]], directions)])

    def vectors(self, step: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(pushes, width), from the probe's vector for a dose of 1. One dose has one norm."""
        random = rng.standard_normal((self.direction.max(), len(step)))
        random *= np.linalg.norm(step) / np.linalg.norm(random, axis=1, keepdims=True)
        return np.r_[[step], random][self.direction] * self.dose[:, None]


@dataclass(frozen=True)
class DoseResponse:
    """Responses are changes of the judged rating from dose 0; losses are in nats a token."""

    effect: float
    """The response's rise from the lowest dose to the highest, less random directions' mean."""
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


def dose_response(pushes: Pushes, ratings: np.ndarray, losses: np.ndarray) -> DoseResponse:
    """From the ratings (pushes, prompts) of what was written, and the losses (pushes,).

    Any fixed direction moves the rating a little, which enough prompts would make significant.
    So the interval is that of one more random direction, or wider if the prompts disagree more.
    """
    own = pushes.direction == 0
    change, rise = ratings - ratings[pushes.dose == 0], losses - losses[pushes.dose == 0]
    random = change[~own].mean(axis=1).reshape(-1, 2)
    gap, random_gaps = change[own][-1] - change[own][0], random[:, 1] - random[:, 0]
    effect, between, count = gap.mean() - random_gaps.mean(), random_gaps.var(ddof=1), len(random)
    error = np.sqrt(max(between, gap.var(ddof=1) / len(gap)) + between / count)
    reach = stats.t.ppf(0.975, min(count, len(gap)) - 1) * error
    return DoseResponse(
        effect=float(effect),
        interval=(float(effect - reach), float(effect + reach)),
        doses=pushes.dose[own],
        response=change[own].mean(axis=1),
        response_error=change[own].std(axis=1, ddof=1) / np.sqrt(len(gap)),
        loss_rise=rise[own],
        random_response=random,
        random_loss_rise=rise[~own].reshape(-1, 2),
    )
