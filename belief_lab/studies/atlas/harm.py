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

WINDOW = 16
"""A swap covers so many tokens. Whole chunks would give too few swaps to average."""


@dataclass(frozen=True)
class Swaps:
    """The KL divergence that each swap causes in all later predictions, to second order."""

    divergence: np.ndarray
    """(chunks, windows), in nats."""
    control: np.ndarray
    """That of moving the stream as far at each token along random directions: their exact mean."""
    groups: np.ndarray
    """(chunks,)."""
    tokens: int

    @property
    def harm(self) -> float:
        """In nats for each swapped token."""
        return float(self.divergence.sum() / max(1, self.tokens))

    @property
    def use(self) -> Gain:
        """The mean ratio of a swap to its control. A ratio of sums would rest on a few swaps."""
        chunk, window = np.nonzero(self.control > 0)
        ratios = self.divergence[chunk, window] / self.control[chunk, window]
        return Gain(ratios, np.ones(len(ratios)), self.groups[chunk])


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
    donors, windows = donors_of(text, rng), -(-text.tokens.shape[1] // WINDOW)
    grids = {state.id: text.on_grid(seen.values[state.id]) for state in states}
    found = {state.id: np.zeros((2, len(text), windows)) for state in states}
    hooks = [Site.parse(site) for site in sites]
    for batch, gradients in fisher_gradients(model, text.tokens, text.lengths, hooks, rng):
        for state in states:
            change = np.nan_to_num(grids[state.id][donors[batch]] - grids[state.id][batch])
            own = divergences(gradients[sites.index(state.site)], change, state.write_directions)
            found[state.id][:, batch, : own.shape[2]] = own
    tokens = int((text.analysed & text.analysed[donors]).sum())
    return {name: Swaps(own[0], own[1], text.groups, tokens) for name, own in found.items()}


def donors_of(text: Text, rng: np.random.Generator) -> np.ndarray:
    """For each chunk, one of another group."""
    rank = rng.permutation(text.groups.max() + 1)[text.groups]
    order, donors = np.argsort(rank, kind="stable"), np.empty(len(text), int)
    donors[order] = np.roll(order, np.bincount(rank).max())
    return donors


def divergences(gradient: torch.Tensor, change: np.ndarray, write: np.ndarray) -> np.ndarray:
    """(2, chunks, windows), from g and changes, which are (chunks, positions, width or r)."""
    changes = torch.from_numpy(change[:, : gradient.shape[1]]).to(gradient)
    directions = torch.from_numpy(write).to(gradient)
    windows = zip(changes.split(WINDOW, dim=1), gradient.split(WINDOW, dim=1), strict=True)
    felt = torch.stack([own.mT @ slope for own, slope in windows], dim=1)
    swap = torch.einsum("cwrd,rd->cw", felt, directions).square()
    control = (directions @ directions.T @ felt * felt).sum((2, 3)) / gradient.shape[2]
    return torch.stack([swap, control]).cpu().numpy() / 2
