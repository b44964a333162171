"""Score judged continuations. An answer is a vertex, `DEGENERATE` or `UNJUDGED`.

A degenerate continuation is a miss. One that the judge gave no readable answer for is left out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from belief_lab.stats.resampling import paired_effect

DEGENERATE, UNJUDGED = -1, -2
LEAST_SOUND = 2 / 3
LEAST_ACCURACY = 0.15
LEAST_DOCUMENTS = 8


def is_degenerate(tokens: Sequence[int], text: str) -> bool:
    """No letter or digit, or a loop: under half of the pairs of adjacent tokens are distinct."""
    pairs = list(pairwise(tokens))
    return not any(map(str.isalnum, text)) or 2 * len(set(pairs)) < len(pairs)


def hit_rate(answers: np.ndarray, targets: np.ndarray | int) -> float | None:
    judged = answers != UNJUDGED
    return float(np.mean((answers == targets)[judged])) if judged.any() else None


def sound_share(answers: np.ndarray) -> float:
    """The share that was given to some vertex."""
    return float(np.mean(answers >= 0))


def qualifies(accuracies: Sequence[float | None]) -> bool:
    """The published rule: two vertices' natural continuations are recognised often enough."""
    return sum(a is not None and a >= LEAST_ACCURACY for a in accuracies) >= 2


def best_cell(rates: Sequence[float | None], sound: Sequence[float]) -> int | None:
    """The first cell with the highest hit rate, among those that are mostly sound."""
    eligible = {i: r for i, r in enumerate(rates) if r is not None and sound[i] >= LEAST_SOUND}
    return max(eligible, key=eligible.__getitem__, default=None)


@dataclass(frozen=True)
class HitRates:
    steered_rate: float
    unsteered_rate: float
    random_rate: float
    blind_rate: float
    """The steered rate with targets shuffled among trials: what erasing the prompt would score."""
    aimed: bool | None
    """Whether an interval puts the steered rate above the blind one."""
    trials: int
    documents: int


def steering_effect(
    answers: np.ndarray, targets: np.ndarray, documents: np.ndarray, rng: np.random.Generator
) -> tuple[float, tuple[float, float] | None, HitRates] | None:
    """The steered rate less the higher of its controls', with its interval and the rates.

    `answers` is (3, trials): steered, unsteered, and moved in a random direction. None if the
    judge answered for all three in too few of the trials.
    """
    whole = (answers != UNJUDGED).all(0)
    if whole.mean() < LEAST_SOUND:
        return None
    hits, documents = (answers == targets)[:, whole].astype(float), documents[whole]
    steered, unsteered, random = hits.mean(1).tolist()
    blind = (answers[0, whole, None] == targets[whole]).mean(1)
    effect, interval = paired_effect(hits[0] - hits[1:], documents, rng)
    enough = (n_documents := len(np.unique(documents))) >= LEAST_DOCUMENTS
    aimed = paired_effect([hits[0] - blind], documents, rng)[1][0] > 0 if enough else None
    rates = HitRates(steered, unsteered, random, blind.mean(), aimed, len(documents), n_documents)
    return effect, interval if enough else None, rates
