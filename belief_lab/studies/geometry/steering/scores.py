"""Score judged continuations. An answer is a vertex, `DEGENERATE` or `UNJUDGED`.

A degenerate continuation is a miss. One that the judge gave no readable answer for is left out.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from belief_lab.stats.resampling import correct, group_sums, monte_carlo_p, paired_effect

DEGENERATE, UNJUDGED = -1, -2
LEAST_SOUND = 2 / 3
LEAST_ACCURACY = 0.15
LEAST_DOCUMENTS = 8
FLIPS, ALPHA = 1999, 0.05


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
    p: float | None = None
    """That steering beats both controls by more than `least`."""
    p_corrected: float | None = None
    """For all that were steered."""
    passed: bool | None = None
    """None without a `least`, since any direction may suit a judge."""
    least: float | None = None
    """The largest effect of the other nulls that were steered, and at least zero."""


@dataclass(frozen=True)
class SteeringScore:
    effect: float
    interval: tuple[float, float] | None
    rates: HitRates
    gains: np.ndarray
    """(2, trials): each trial's hit less that of each control."""
    documents: np.ndarray


def steering_effect(
    answers: np.ndarray, targets: np.ndarray, documents: np.ndarray, rng: np.random.Generator
) -> SteeringScore | None:
    """The steered rate less the stronger control's, with its interval and the rates.

    `answers` is (3, trials): steered, unsteered, and moved in a random direction. None if the
    judge answered for all three in too few of the trials.
    """
    whole = (answers != UNJUDGED).all(0)
    if whole.mean() < LEAST_SOUND:
        return None
    hits, documents = (answers == targets)[:, whole].astype(float), documents[whole]
    steered, unsteered, random = hits.mean(1).tolist()
    blind = (answers[0, whole, None] == targets[whole]).mean(1)
    gains = hits[0] - hits[1:]
    effect, (low, high) = paired_effect([_over_the_stronger(gains, documents)], documents, rng)
    interval = min(low, *(paired_effect([gain], documents, rng)[1][0] for gain in gains)), high
    enough = (n_documents := len(np.unique(documents))) >= LEAST_DOCUMENTS
    aimed = paired_effect([hits[0] - blind], documents, rng)[1][0] > 0 if enough else None
    rates = HitRates(steered, unsteered, random, blind.mean(), aimed, len(documents), n_documents)
    return SteeringScore(effect, interval if enough else None, rates, gains, documents)


def _over_the_stronger(gains: np.ndarray, documents: np.ndarray) -> np.ndarray:
    """Each trial's gain over the control that is stronger on the other half of the documents.

    On the same documents the luckier control would be chosen, and no effect would read as a loss.
    """
    half = np.unique(documents, return_inverse=True)[1] % 2
    stronger = np.array([gains[:, half != own].sum(1).argmin() for own in (0, 1)])
    return gains[stronger[half], np.arange(len(half))]


def _flipped_p(gain: np.ndarray, documents: np.ndarray, rng: np.random.Generator) -> float:
    """Without an effect, each document's gain is as likely to have the other sign."""
    sums = group_sums(gain, documents)
    return monte_carlo_p(rng.choice([-1, 1], (FLIPS, len(sums))) @ sums >= sums.sum())


def against_nulls(
    steered: Mapping[str, SteeringScore], nulls: Collection[str], rng: np.random.Generator
) -> dict[str, HitRates]:
    """Each one's rates, with the test that its effect exceeds that of every other null.

    By Holm's method, all of them together pass by luck at most ALPHA of the time.
    """
    tests = {}
    for name, own in steered.items():
        others = [each.effect for n, each in steered.items() if n in nulls and n != name]
        tests[name] = replace(own.rates, least=max(0.0, *others) if others else None)
        if own.interval:
            beyond = own.gains - (tests[name].least or 0.0)
            p = max(_flipped_p(gain, own.documents, rng) for gain in beyond)
            tests[name] = replace(tests[name], p=p)
    adjusted = correct([test.p for test in tests.values()], "holm")
    for (name, own), holm in zip(steered.items(), adjusted, strict=True):
        least, passed = tests[name].least, None
        if holm is not None and own.interval and least is not None:
            passed = holm <= ALPHA and own.interval[0] > least
        tests[name] = replace(tests[name], p_corrected=holm, passed=passed)
    return tests
