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
from belief_lab.studies.atlas.maths.starts import independent_jumps, token_jumps

BROAD, LOCAL = ((24, 3), (48, 3), (96, 1)), ((48, 2), (160, 2))
"""For each round of ICA: how many of the slowest directions, and the window of a jump."""
IGNORED = 0.7
"""The share of its slow part that the reader of a local guess ignores. Otherwise a state drifts
toward whatever it occurs with: "the last person was a woman" toward a novel about women."""
ROUNDS, EM_ROUNDS = 6, 3
THRESHOLD, STEEPNESS = 1.0, 4.0
"""A guess starts as on where it lies so many standard deviations above its mean."""
AT_ONCE = 32
TWINS = 0.95
"""Guesses that correlate more than this would end alike, so only one is sharpened."""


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
    slow = features @ slowest(features, timeline, max(count for count, _ in LOCAL), JOINT_PENALTY)
    steps = Steps(timeline)
    white = features[steps.order] @ whitener(features, JOINT_PENALTY).float()
    broad = [independent_jumps(slow[:, :n], timeline, window, rng) for n, window in BROAD]
    local = [independent_jumps(slow[:, :n], timeline, window, rng) for n, window in LOCAL]
    local.append(token_jumps(slow, timeline))
    blocks = [
        _sharpened(block[steps.order], white, steps, ignored)
        for guesses, ignored in ((broad, 0.0), (local, IGNORED))
        for block in _without_twins(torch.cat(guesses, dim=1)).split(AT_ONCE, dim=1)
    ]
    names = [own.name for own in fields(Candidates)]
    return Candidates(*(torch.cat([getattr(own, name) for own in blocks], -1) for name in names))


def _without_twins(guesses: Tensor) -> Tensor:
    has_twin = ((guesses.T @ guesses / len(guesses)).tril(-1) > TWINS).any(1)
    return guesses[:, ~has_twin]


def _sharpened(series: Tensor, white: Tensor, steps: Steps, ignored: float) -> Candidates:
    """Alternate between fitting chains to the series and regressing their posteriors."""
    posterior = chains.from_guess(torch.sigmoid(STEEPNESS * (series - THRESHOLD)), steps)
    for number in range(1, ROUNDS + 1):
        posterior = chains.refitted(posterior, series, steps, EM_ROUNDS)
        target = posterior.on - posterior.on.mean(0)
        if ignored and number < ROUNDS:
            target -= ignored * steps.window_means(target)
        series = white @ (white.T @ target / len(white))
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
