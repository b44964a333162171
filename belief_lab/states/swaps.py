"""The causal claim, `helps`: a text that is given another document's state is predicted worse."""

import numpy as np

from belief_lab.language.edits import Edit
from belief_lab.language.reader import Model, Start
from belief_lab.language.sites import Site
from belief_lab.states.gains import LEAST_GROUPS, Gain
from belief_lab.stats.groups import place_in_group

SWAPPED_POSITIONS = 48
"""Only so many positions of a chunk are edited, so that more documents are."""


def chunks_to_swap(
    groups: np.ndarray, active_rows: np.ndarray, length: int, tokens: int
) -> np.ndarray:
    """The most active chunk of each group, for as many groups as hold about so many tokens."""
    order = np.argsort(-active_rows, kind="stable")
    order = order[place_in_group(groups[order]) == 0]
    return np.sort(order[: max(LEAST_GROUPS, tokens // length)])


def helps(
    model: Model,
    site: Site,
    chunks: np.ndarray,
    lengths: np.ndarray,
    values: np.ndarray,
    write: np.ndarray,
    rng: np.random.Generator,
    start: Start | None = None,
) -> Gain:
    """In nats: the next token's loss under a swap, less that under a random edit of its norm.

    Args:
        model: The model that is edited.
        site: Where it is edited.
        chunks: (chunks, context) tokens. No two chunks are of one group.
        lengths: (chunks,): their tokens that are not padding.
        values: (chunks, positions, r): the state at their first positions; NaN where unknown.
        write: (r, width): adding `change @ write` to the stream moves the state by `change`.
        rng: Pairs the chunks, and draws the random edits.
        start: The stream at the site, if it is at hand.
    """
    order, donors = rng.permutation(len(chunks)), np.empty(len(chunks), int)
    donors[order] = np.roll(order, 1)
    changes = values[donors] - values
    vectors = (np.nan_to_num(changes) @ write).astype(np.float32)
    swap = Edit(site, vectors, positions=np.isfinite(changes[..., 0]))
    has_next = np.arange(1, values.shape[1] + 1) < lengths[:, None]
    scored = swap.positions & has_next
    swapped = model.losses(chunks, scored, swap, start)
    control = model.losses(chunks, scored, swap.random_control(rng), start)
    return Gain(swapped - control, np.ones(len(swapped)), documents=np.nonzero(scored)[0])
