"""First guesses at states, from rules of two tokens: one was seen more lately than the other.

Such a rule marks a whole span, such as a heading from its "##" to its line's end. It finds rare
states, whose jumps are too few to be separated from the rest.
"""

import numpy as np
import torch
from torch import Tensor

from belief_lab.states.timeline import Timeline
from belief_lab.studies.atlas.maths.features import whitener

OPENERS, CLOSERS = 160, 100
"""So many of the commonest tokens are tried as each."""
PRIOR_ROWS, STEADYING = 20, 1e-3


def readable_latches(slow: Tensor, timeline: Timeline, count: int) -> Tensor:
    """The rules (rows, count), as 0 and 1, that the slow directions read best beyond the token.

    No two have the same opener.
    """
    ids, occurrences = np.unique(timeline.tokens, return_counts=True)
    last = _last_seen(ids[np.argsort(-occurrences, kind="stable")[:OPENERS]], timeline)
    beyond_token = torch.from_numpy(timeline.within_token(slow.numpy())).float()
    beyond_token -= beyond_token.mean(0)
    white = beyond_token @ whitener(beyond_token, STEADYING).float()
    best = [_readability(opener, last, white).max(0) for opener in range(last.shape[1])]
    openers = torch.stack([own.values for own in best]).argsort(descending=True, stable=True)
    closers = torch.stack([own.indices for own in best])[openers[:count]]
    return (last[:, openers[:count]] > last[:, closers]).float()


def _last_seen(tokens: np.ndarray, timeline: Timeline) -> Tensor:
    """(rows, tokens): the latest row so far that has the token, or −1 if its stretch has none."""
    rows = np.arange(len(timeline.tokens), dtype=np.int32)[:, None]
    last = np.maximum.accumulate(np.where(timeline.tokens[:, None] == tokens, rows, -1))
    return torch.from_numpy(np.where(last >= timeline.starts[:, None], last, -1))


def _readability(opener: int, last: Tensor, white: Tensor) -> Tensor:
    """For each closer, a multiple of the rule's R², without the rows of the opener itself."""
    opened = last[:, opener]
    rows = torch.nonzero((opened >= 0) & (opened < torch.arange(len(last))))[:, 0]
    on = (opened[rows, None] > last[rows, :CLOSERS]).float()
    rows_on = on.sum(0)
    return (on.T @ white[rows]).square().sum(1) / (rows_on * (1 - rows_on / len(last)) + PRIOR_ROWS)
