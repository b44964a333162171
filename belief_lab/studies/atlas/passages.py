"""The passages that show each state most clearly, and those that show many at once."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import uniform_filter1d

from belief_lab.language.reader import Model
from belief_lab.states.state import Passage, State
from belief_lab.studies.atlas.text import Text
from belief_lab.studies.atlas.words import token_texts

PASSAGES, BEFORE, AFTER, SMOOTHING = 4, 16, 16, 5


def strongest_passages(
    state: State, values: np.ndarray, text: Text, model: Model
) -> tuple[Passage, ...]:
    """A few for each corner but the first, each from another group. `values` is (rows, r)."""
    weights = np.nan_to_num(text.on_grid(state.corner_weights(values)))
    smooth = uniform_filter1d(weights, SMOOTHING, axis=1, mode="constant")
    each, passages = max(1, PASSAGES // (len(state.corners) - 1)), []
    for corner in range(1, len(state.corners)):
        order = np.argsort(-smooth[..., corner].max(1), kind="stable")
        firsts = np.sort(np.unique(text.groups[order], return_index=True)[1])
        for chunk in order[firsts[:each]]:
            peak = int(smooth[chunk, :, corner].argmax())
            span = slice(max(1, peak - BEFORE), min(text.lengths[chunk], peak + AFTER))
            shown = weights[chunk, span, corner].clip(0, 1).astype(float).round(2).tolist()
            tokens = token_texts(model, text.tokens[chunk, span])
            passages.append(Passage(corner, tuple(tokens), tuple(shown)))
    return tuple(passages)


def varied_chunks(weights: Sequence[np.ndarray], count: int) -> list[int]:
    """Choose chunks one by one, each to show the moves that the earlier ones show least.

    `weights` has each state's (chunks, positions, corners), with NaN where nothing was read.
    """
    if not weights:
        return []
    corners = np.ma.masked_invalid(np.concatenate(weights, axis=2)).clip(0, 1)
    moves = corners.std(1).filled(0)
    chosen: list[int] = []
    for _ in range(min(count, len(moves))):
        shown = np.maximum(moves, moves[chosen].max(0, initial=0)).sum(1)
        shown[chosen] = -1
        chosen.append(int(shown.argmax()))
    return chosen
