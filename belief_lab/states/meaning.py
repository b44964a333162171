"""What a state stands for: the tokens that it promotes, those that move it, and its sources."""

import numpy as np

from belief_lab.language.edits import Edit
from belief_lab.language.reader import FINAL, Model, Start
from belief_lab.states.timeline import Timeline
from belief_lab.stats.regression import held_out_r2, lookup

LISTED = 10
LEAST_COUNT = 5
"""A token that the corpus holds fewer times is never listed."""


def promoted(
    model: Model, chunks: np.ndarray, start: Start, moves: np.ndarray, tokens: np.ndarray
) -> list[np.ndarray]:
    """For each of the moves (moves, width): those of `tokens` whose logits it raises most.

    A move is added at every position but the first of some full chunks, at the site of `start`.
    """
    pushed, hidden = np.tile(np.arange(chunks.shape[1]) > 0, (len(chunks), 1)), []
    for move in [np.zeros_like(moves[0]), *moves]:
        edit = Edit.constant(start.site, move, pushed)
        hidden.append(model.gather(chunks, [FINAL], pushed, edit, start)[0].mean(0))
    unedited, *edited = model.logits(np.array(hidden), tokens).cpu().numpy()
    return [tokens[np.argsort(unedited - logits)[:LISTED]] for logits in edited]


def movers(timeline: Timeline, weights: np.ndarray) -> list[np.ndarray]:
    """For each column of (rows, k): the tokens at which it rises most, on average."""
    rows = timeline.ahead(1) + 1
    tokens, changes = timeline.tokens[rows], weights[rows] - weights[rows - 1]
    ids, first, counts = np.unique(tokens, return_index=True, return_counts=True)
    is_common = counts >= LEAST_COUNT
    rises = lookup(tokens, changes, np.ones(len(rows), bool))[first[is_common]]
    return [ids[is_common][np.argsort(-rise)[:LISTED]] for rise in rises.T]


def commonest(values: np.ndarray, count: int = LISTED) -> np.ndarray:
    ids, counts = np.unique(values, return_counts=True)
    return ids[np.argsort(-counts, kind="stable")[:count]]


def source_r2(values: np.ndarray, sources: np.ndarray, train: np.ndarray) -> float | None:
    """How well a state (rows, r) tells the test rows' sources apart; None if there is only one."""
    tested = np.unique(sources[~train])
    if len(tested) < 2 or not train.any():
        return None
    return held_out_r2(values, (sources[:, None] == tested).astype(float), train)
