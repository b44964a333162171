"""From first guesses to candidates: a chain cleans each series, and a regression reads it anew."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from torch import Tensor

from belief_lab.states.timeline import Timeline
from belief_lab.studies.atlas.maths import chains
from belief_lab.studies.atlas.maths.chains import Steps
from belief_lab.studies.atlas.maths.features import JOINT_PENALTY, slowest, standardised, whitener
from belief_lab.studies.atlas.maths.latches import readable_latches
from belief_lab.studies.atlas.maths.starts import independent_jumps, token_jumps

SLOW_DIRECTIONS, JUMPING_DIRECTIONS = 256, 160
LOCAL_LATCHES, LASTING_LATCHES = 128, 64
ROUNDS, EM_ROUNDS, STEEPNESS = 6, 3, 4.0
AT_ONCE = 32
TWINS = 0.95
"""Guesses that correlate more than this would end alike, so only one is sharpened."""


@dataclass(frozen=True)
class Start:
    """How a guess is sharpened. No one way finds every state."""

    threshold: float
    """It starts as on where it lies so many standard deviations above its mean."""
    ignored: float
    """The share of its slow part that its reader ignores. A state can otherwise drift toward what
    it occurs with: "the last person was a woman" toward a novel about women."""


LASTING, LOCAL = Start(threshold=1.0, ignored=0.0), Start(threshold=1.0, ignored=0.7)
COMMON, COMMON_LOCAL = Start(threshold=0.2, ignored=0.4), Start(threshold=0.2, ignored=0.7)
LATCH = Start(threshold=1.5, ignored=0.7)
ICA_ROUNDS = (
    (24, 3, LASTING),
    (48, 3, LASTING),
    (96, 1, LASTING),
    (160, 2, LOCAL),
    (64, 2, COMMON),
)
"""How many of the slowest directions are separated, the window of a jump, and the start."""


@dataclass(frozen=True)
class Candidates:
    """Two-valued states. The last axis of each field runs over them."""

    on: Tensor
    """(rows, candidates): the chain's posterior."""
    series: Tensor
    """(rows, candidates): that posterior as the features read it, standardised."""
    readable: Tensor
    """The share of a posterior of 0 and 1 that the series would explain."""
    ruled: Tensor
    """The R² with which the chain predicts the series from the tokens alone."""
    by_token: Tensor
    """The R² of the series from the current token."""
    switches: Tensor
    """Per token."""
    certainty: Tensor
    """Where it is switched, the mean chance that the token there had of switching it."""

    def __getitem__(self, which: Tensor | list[int]) -> Self:
        return type(self)(*(getattr(self, own.name)[..., which] for own in fields(self)))


def candidates_in(features: Tensor, timeline: Timeline, rng: np.random.Generator) -> Candidates:
    """Guess at states on several scales of time, and sharpen each guess."""
    slow = features @ slowest(features, timeline, SLOW_DIRECTIONS, JOINT_PENALTY)
    by_token = token_jumps(slow[:, :JUMPING_DIRECTIONS], timeline)
    guesses = [(by_token, LOCAL), (by_token, COMMON_LOCAL)]
    for count, window, start in ICA_ROUNDS:
        guesses.append((independent_jumps(slow[:, :count], timeline, window, rng), start))
    steps = Steps(timeline)
    white = features[steps.order] @ whitener(features, JOINT_PENALTY).float()
    guesses.append((_latch_guesses(slow, white, timeline, steps), LATCH))
    blocks = [
        (block, start)
        for series, start in guesses
        for block in _without_twins(series).split(AT_ONCE, dim=1)
        if block.numel()
    ]
    found = [_sharpened(block[steps.order], white, steps, start) for block, start in blocks]
    names = [own.name for own in fields(Candidates)]
    return Candidates(*(torch.cat([getattr(own, name) for own in found], -1) for name in names))


def _latch_guesses(slow: Tensor, white: Tensor, timeline: Timeline, steps: Steps) -> Tensor:
    """Series that read latches. Most are chosen within windows, where no topic can outdo them."""
    local = slow - steps.window_means(slow[steps.order])[steps.restore]
    latches = [
        readable_latches(local, timeline, LOCAL_LATCHES),
        readable_latches(slow, timeline, LASTING_LATCHES),
    ]
    on = torch.cat(latches, dim=1)[steps.order]
    return standardised(_read(on, white, steps, LATCH.ignored))[steps.restore]


def _read(on: Tensor, white: Tensor, steps: Steps, ignored: float) -> Tensor:
    """Some posteriors as the whitened features read them, without a share of their slow part."""
    target = on - on.mean(0)
    if ignored:
        target -= ignored * steps.window_means(target)
    return white @ (white.T @ target / len(white))


def _without_twins(guesses: Tensor) -> Tensor:
    has_twin = ((guesses.T @ guesses / len(guesses)).tril(-1) > TWINS).any(1)
    return guesses[:, ~has_twin]


def _sharpened(series: Tensor, white: Tensor, steps: Steps, start: Start) -> Candidates:
    """Alternate between fitting chains to the series and regressing their posteriors."""
    posterior = chains.from_guess(torch.sigmoid(STEEPNESS * (series - start.threshold)), steps)
    for number in range(1, ROUNDS + 1):
        posterior = chains.refitted(posterior, series, steps, EM_ROUNDS)
        series = _read(posterior.on, white, steps, start.ignored if number < ROUNDS else 0)
    series, share = standardised(series), posterior.on.mean(0)
    turn_on, turn_off = chains.chances(posterior, steps)
    from_tokens = chains.filtered(torch.zeros_like(series), turn_on, turn_off, share, steps)[1]
    switches = (posterior.turned_on + posterior.turned_off).sum(0)
    sureness = (posterior.turned_on * turn_on + posterior.turned_off * turn_off).sum(0)
    token_means = steps.token_sums(series)[steps.tokens] - series  # of the token's other rows
    token_means /= steps.occurrences[steps.tokens]
    return Candidates(
        on=posterior.on[steps.restore],
        series=series[steps.restore],
        readable=(series * posterior.on).mean(0).square() / (share * (1 - share) + 1e-9),
        ruled=(series * standardised(from_tokens)).mean(0).square(),
        by_token=(series * standardised(token_means)).mean(0).square(),
        switches=switches / len(series),
        certainty=sureness / (switches + 1e-9),
    )
