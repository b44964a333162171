"""The harm of swapping a state for another text's, for all states from one backward pass."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from belief_lab.language.gradients import fisher_gradients
from belief_lab.language.reader import Model
from belief_lab.language.sites import Site
from belief_lab.states.gains import LEAST_GROUPS, Gain
from belief_lab.states.state import State
from belief_lab.stats.groups import place_in_group
from belief_lab.studies.atlas.observing import Observations
from belief_lab.studies.atlas.text import Part, Text

SHORT, LONG = 1, 32
"""The tokens that one swap covers. Short swaps are many, which gives the claim its power. Long ones
give the harm, since the effects of a lasting state add up."""


@dataclass(frozen=True)
class Swaps:
    harm: float
    """The KL divergence that long swaps cause, in nats for each swapped token."""
    use: Gain
    """The mean ratio of a short swap's divergence to that of its random control."""


def swapped_chunks(text: Text, tokens: int) -> np.ndarray:
    """Marks test chunks of about so many tokens, from as many groups as can be."""
    test = np.flatnonzero(text.parts == Part.TEST)
    order = test[np.argsort(place_in_group(text.groups[test]), kind="stable")]
    count = np.searchsorted(text.lengths[order].cumsum(), tokens)
    return np.isin(np.arange(len(text)), order[: max(count, LEAST_GROUPS)])


def swaps_of(
    model: Model, states: Sequence[State], seen: Observations, rng: np.random.Generator
) -> dict[str, Swaps]:
    """Give each window of each chunk the values that each state has in another group's chunk."""
    text, sites = seen.text, list(dict.fromkeys(state.site for state in states))
    donors, harms = donors_of(text, rng), np.zeros(len(states))
    ratios = np.full((len(states), len(text), -(-text.tokens.shape[1] // SHORT)), np.nan)
    grids = [text.on_grid(seen.values[state.id]) for state in states]
    hooks = [Site.parse(site) for site in sites]
    for batch, gradients in fisher_gradients(model, text.tokens, text.lengths, hooks, rng):
        for number, (state, grid) in enumerate(zip(states, grids, strict=True)):
            change = np.nan_to_num(grid[donors[batch]] - grid[batch])
            gradient, write = gradients[sites.index(state.site)], state.write_directions
            harms[number] += divergences(gradient, change, write, LONG)[0].sum()
            swap, control = divergences(gradient, change, write, SHORT)
            ratios[number, batch, : swap.shape[1]] = swap / np.where(control > 0, control, np.nan)
    tokens = max(1, (text.analysed & text.analysed[donors]).sum())
    return {
        state.id: Swaps(float(harm / tokens), _mean_of(own, text.groups))
        for state, harm, own in zip(states, harms, ratios, strict=True)
    }


def _mean_of(ratios: np.ndarray, groups: np.ndarray) -> Gain:
    """A ratio of sums would rest on a rare state's few large swaps."""
    chunk, window = np.nonzero(np.isfinite(ratios))
    return Gain(ratios[chunk, window], np.ones(len(chunk)), groups[chunk])


def donors_of(text: Text, rng: np.random.Generator) -> np.ndarray:
    """For each chunk, one of another group."""
    rank = rng.permutation(text.groups.max() + 1)[text.groups]
    order, donors = np.argsort(rank, kind="stable"), np.empty(len(text), int)
    donors[order] = np.roll(order, np.bincount(rank).max())
    return donors


def divergences(
    gradient: torch.Tensor, change: np.ndarray, write: np.ndarray, window: int
) -> np.ndarray:
    """The KL divergence of each window's swap, and of its control: (2, chunks, windows).

    Both are to second order. The control moves the stream as far at each token, along random
    directions, and is their exact mean. The first two arguments are (chunks, positions, ...).
    """
    changes = torch.from_numpy(change[:, : gradient.shape[1]]).to(gradient)
    directions = torch.from_numpy(write).to(gradient)
    felt = _in_windows(changes, window).mT @ _in_windows(gradient, window)
    swap = torch.einsum("cwrd,rd->cw", felt, directions).square()
    control = (directions @ directions.T @ felt * felt).sum((2, 3)) / gradient.shape[2]
    return torch.stack([swap, control]).cpu().numpy() / 2


def _in_windows(values: torch.Tensor, window: int) -> torch.Tensor:
    """From (chunks, positions, columns) to (chunks, windows, window, columns), padded with 0."""
    padded = torch.nn.functional.pad(values, (0, 0, 0, -values.shape[1] % window))
    return padded.unflatten(1, (-1, window))
