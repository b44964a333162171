"""Time a trainer to a baseline's quality: ours trains ever longer, until it is no worse."""

from collections.abc import Callable
from dataclasses import dataclass

RUNG, MOST_RUNGS = 2**0.25, 10


@dataclass(frozen=True)
class Attempt:
    """One training from the start, with a schedule that suits its number of steps."""

    steps: int
    seconds: float
    loss: float


def first_to_reach(train: Callable[[int], Attempt], steps: int, loss: float) -> Attempt:
    """The shortest training from so many steps upward whose held-out loss is no worse."""
    for rung in range(MOST_RUNGS):
        if (attempt := train(round(steps * RUNG**rung))).loss <= loss:
            return attempt
    raise AssertionError(f"{attempt} never reached the baseline's loss of {loss}.")


def compared(ours: Attempt, baseline: Attempt) -> dict[str, float]:
    theirs = {f"baseline_{name}": value for name, value in vars(baseline).items()}
    return {"ratio": baseline.seconds / ours.seconds} | vars(ours) | theirs
