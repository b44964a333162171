"""Two-state Markov chains whose chances of switching on and off depend on the token.

A chain turns a noisy series into a posterior that is nearly 0 or 1, and that changes at tokens
which change it elsewhere too. Many chains are fitted at once, one to each column, by EM.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from belief_lab.states.timeline import Timeline

EVIDENCE_WEIGHT, MOST_EVIDENCE = 0.35, 2.5
"""A reader's errors run on over several tokens, so its log-likelihood is weighted down: by the
first number, or as far as keeps its squared distance between on and off under the second."""
DISCOUNT = 1.0
"""So many of a token's switches count for all tokens alike. Rare ones could else learn the text."""
BUMP_PRIOR_ROWS = 3
WINDOW = 32
NEVER = 1e-4


@dataclass(frozen=True)
class Posterior:
    """Probabilities, each (rows, chains), in the order of a `Steps`."""

    on: Tensor
    turned_on: Tensor
    """That the row's token switched it on."""
    turned_off: Tensor


class Steps:
    """A timeline's rows in an order that lets all its unbroken stretches advance together.

    First come the first rows of all stretches, the longest stretch first, then their second rows.
    """

    def __init__(self, timeline: Timeline) -> None:
        starts = timeline.starts
        depth = np.arange(len(starts)) - starts
        self.order = np.lexsort((starts, -np.bincount(starts)[starts], depth))
        self.restore = np.argsort(self.order)
        self.sizes = np.bincount(depth).tolist()
        self.stretches = self.sizes[0]
        self.before = torch.from_numpy(self.restore[self.order[self.stretches :] - 1])
        """For each row that is not the first of its stretch, the row that it follows."""
        tokens = np.unique(timeline.tokens[self.order], return_inverse=True)[1]
        self.tokens = torch.from_numpy(tokens)
        self.occurrences = torch.bincount(self.tokens)[:, None]
        window_starts = (starts + depth - depth % WINDOW)[self.order]
        self.windows = torch.from_numpy(np.unique(window_starts, return_inverse=True)[1])

    def previous(self, values: Tensor) -> Tensor:
        """Each row's predecessor's values. The first row of a stretch keeps its own."""
        return torch.cat([values[: self.stretches], values[self.before]])

    def window_means(self, values: Tensor) -> Tensor:
        """For each row, the mean over its window of its stretch."""
        sizes = torch.bincount(self.windows)[:, None]
        sums = values.new_zeros(len(sizes), values.shape[1]).index_add_(0, self.windows, values)
        return (sums / sizes)[self.windows]

    def token_sums(self, values: Tensor) -> Tensor:
        sums = values.new_zeros(len(self.occurrences), values.shape[1])
        return sums.index_add_(0, self.tokens, values)


def from_guess(on: Tensor, steps: Steps) -> Posterior:
    """Take some probabilities as a posterior, and their changes as its switches."""
    change = on - steps.previous(on)
    return Posterior(on, turned_on=change.clamp(min=0), turned_off=(-change).clamp(min=0))


def refitted(posterior: Posterior, series: Tensor, steps: Steps, rounds: int) -> Posterior:
    """The posterior after some rounds of EM on series (rows, chains)."""
    for _ in range(rounds):
        evidence = _log_odds(series, posterior.on, steps)
        posterior = smoothed(evidence, *chances(posterior, steps), posterior.on.mean(0), steps)
    return posterior


def chances(posterior: Posterior, steps: Steps) -> tuple[Tensor, Tensor]:
    """For each row: the chance that its token switches a chain on if it is off, and the reverse."""
    was_on = steps.token_sums(steps.previous(posterior.on))
    was_off = (steps.occurrences - was_on).clamp(min=0)
    on = _chance(steps.token_sums(posterior.turned_on), was_off)
    off = _chance(steps.token_sums(posterior.turned_off), was_on)
    return on[steps.tokens], off[steps.tokens]


def _chance(switches: Tensor, occasions: Tensor) -> Tensor:
    kept = (switches - DISCOUNT).clamp(min=0)
    own = kept / (occasions + 1)
    shared = (switches - kept).sum(0) / (occasions.sum(0) + 1)
    return (own + (1 - own) * shared).clamp(NEVER, 1 - NEVER)


def _log_odds(series: Tensor, on: Tensor, steps: Steps) -> Tensor:
    """Each row's evidence for on: Gaussian, once its token's own bump in the series is removed."""
    low, gap = _levels(series, on)
    bumps = steps.token_sums(series - low - gap * on) / (steps.occurrences + BUMP_PRIOR_ROWS)
    series = series - bumps[steps.tokens]
    low, gap = _levels(series, on)
    share = on.mean(0)
    spread = (series - series.mean(0)).square().mean(0)
    variance = torch.maximum(spread - gap.square() * share * (1 - share), 1e-4 * spread) + 1e-20
    weight = (MOST_EVIDENCE * variance / gap.square()).clamp(max=EVIDENCE_WEIGHT)
    return (series - low - gap / 2) * (weight * gap / variance)


def _levels(series: Tensor, on: Tensor) -> tuple[Tensor, Tensor]:
    """The mean where a chain is off, and how much higher it is where it is on."""
    rows_on, sum_on = on.sum(0), (on * series).sum(0)
    low = (series.sum(0) - sum_on) / (len(on) - rows_on + 1e-3)
    return low, sum_on / (rows_on + 1e-3) - low


def filtered(
    evidence: Tensor, turn_on: Tensor, turn_off: Tensor, share: Tensor, steps: Steps
) -> tuple[Tensor, Tensor]:
    """The chance of on at each row, before and after its own evidence, given the rows up to it."""
    prior, after = torch.empty_like(evidence), torch.empty_like(evidence)
    odds, kept = evidence.clamp(-20, 20).exp(), 1 - turn_on - turn_off
    first, earlier = 0, None
    for size in steps.sizes:
        now = slice(first, first + size)
        if earlier is None:
            prior[now] = share.clamp(0.01, 0.99)
        else:
            prior[now] = torch.addcmul(turn_on[now], earlier[:size], kept[now])
        weight = prior[now] * odds[now]
        earlier = (weight / (weight + (1 - prior[now]))).clamp_(NEVER / 10, 1 - NEVER / 10)
        after[now] = earlier
        first += size
    return prior, after


def smoothed(
    evidence: Tensor, turn_on: Tensor, turn_off: Tensor, share: Tensor, steps: Steps
) -> Posterior:
    """The forward-backward algorithm. `share` is each chain's chance of starting on."""
    prior, on = filtered(evidence, turn_on, turn_off, share, steps)
    turned_on, turned_off = torch.zeros_like(on), torch.zeros_like(on)
    firsts = np.cumsum([0, *steps.sizes]).tolist()
    for depth in range(len(steps.sizes) - 1, 0, -1):
        size = steps.sizes[depth]
        now = slice(firsts[depth], firsts[depth] + size)
        earlier = slice(firsts[depth - 1], firsts[depth - 1] + size)
        turned_on[now] = on[now] * (1 - on[earlier]) * turn_on[now] / prior[now]
        turned_off[now] = (1 - on[now]) * on[earlier] * turn_off[now] / (1 - prior[now])
        on[earlier] = (on[now] - turned_on[now] + turned_off[now]).clamp_(0, 1)
    return Posterior(on, turned_on, turned_off)
