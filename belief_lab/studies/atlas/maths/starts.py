"""First guesses at states, from the moments at which the slow directions jump.

The levels of states go together: dialogue comes with novels, and with "I". Their changes are rare
and nearly independent, so it is the jumps that are separated.
"""

import numpy as np
import torch
from torch import Tensor

from belief_lab.states.timeline import Timeline
from belief_lab.studies.atlas.maths.features import standardised, whitener

ICA_STEPS = 40
TOKEN_STARTS, TOKEN_WINDOW, LEAST_OCCURRENCES = 64, 2, 12
STEADYING = 1e-4


def independent_jumps(
    slow: Tensor, timeline: Timeline, window: int, rng: np.random.Generator
) -> Tensor:
    """As many series (rows, guesses) as there are slow directions, whose jumps are independent."""
    return _skewed_upward(slow @ _independent(jumps(slow, timeline, window)[1], rng))


def token_jumps(slow: Tensor, timeline: Timeline) -> Tensor:
    """Series (rows, guesses) that read the mean jump at each of the tokens where that is surest.

    ICA parts a broad state, such as being in brackets, into its cases. Its opening token does not.
    """
    return _skewed_upward(slow @ _token_readers(slow, timeline))


def _skewed_upward(series: Tensor) -> Tensor:
    """Standardised, and signed so that the rarer side is on."""
    guesses = standardised(series)
    return guesses * torch.where(guesses.pow(3).mean(0) < 0, -1.0, 1.0)


def jumps(values: Tensor, timeline: Timeline, window: int) -> tuple[np.ndarray, Tensor]:
    """Some rows, and for each the mean of the window after it less that of the window before.

    The row itself is left out, because it mostly shows its own token.
    """
    rows = timeline.ahead(2 * window) + window
    changes = values.new_zeros(len(rows), values.shape[1])
    for lag in range(1, window + 1):
        changes += values[rows + lag] - values[rows - lag]
    return rows, changes / window


def _independent(changes: Tensor, rng: np.random.Generator) -> Tensor:
    """Symmetric FastICA, as readers (columns, columns). A start needs no convergence."""
    centred = changes - changes.mean(0)
    whitening = whitener(centred, STEADYING).float()
    white, count = centred @ whitening, changes.shape[1]
    rotation = torch.linalg.qr(torch.from_numpy(rng.normal(size=(count, count))).float()).Q
    for _ in range(ICA_STEPS):
        squashed = torch.tanh(white @ rotation)
        slope = 1 - squashed.square().mean(0)
        left, _, right = torch.linalg.svd(white.T @ squashed / len(white) - rotation * slope)
        rotation = left @ right
    return whitening @ rotation


def _token_readers(slow: Tensor, timeline: Timeline) -> Tensor:
    rows, changes = jumps(slow, timeline, TOKEN_WINDOW)
    _, token, occurrences = np.unique(
        timeline.tokens[rows], return_inverse=True, return_counts=True
    )
    counts, whitening = torch.from_numpy(occurrences), whitener(changes, STEADYING).float()
    sums = slow.new_zeros(len(counts), slow.shape[1])
    means = sums.index_add_(0, torch.from_numpy(token), changes) @ whitening / counts[:, None]
    beyond_chance = means.square().sum(1) - slow.shape[1] / counts
    common = torch.nonzero(counts >= LEAST_OCCURRENCES)[:, 0]
    surest = (beyond_chance * counts.sqrt())[common].argsort(descending=True)[:TOKEN_STARTS]
    return whitening @ means[common[surest]].T
