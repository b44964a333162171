"""The directions that change slowly along a text, at each of a few sites and then over all of them.

A state is read best at some layer that is not known in advance, and layers err differently. So
the search works on the slow directions of several sites together.
"""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from belief_lab.states.timeline import Timeline

LAGS = (1, 2, 4)
SLOW_AT_A_SITE = 160
SITE_PENALTY, JOINT_PENALTY = 0.05, 0.1
"""They are added to the diagonal of a correlation matrix."""


def slow_features(streams: Iterable[Tensor], timeline: Timeline) -> Tensor:
    """The slowest directions of each site's (rows, width), side by side, on the CPU."""
    features = []
    for stream in streams:
        rows = standardised(centred_by_position(stream, timeline))
        features.append((rows @ slowest(rows, timeline, SLOW_AT_A_SITE, SITE_PENALTY)).cpu())
    return torch.cat(features, dim=1)


def slowest(rows: Tensor, timeline: Timeline, count: int, penalty: float) -> Tensor:
    """The directions (columns, count) in which centred rows correlate most with later ones."""
    later = torch.zeros_like(rows)
    for lag in LAGS:
        earlier = torch.from_numpy(timeline.ahead(lag)).to(rows.device)
        later.index_add_(0, earlier, rows[earlier + lag])
    whitening = whitener(rows, penalty)
    lagged = whitening.T @ (rows.T @ later).double() @ whitening
    axes = torch.linalg.eigh(lagged + lagged.T).eigenvectors.flip(1)
    return (whitening @ axes[:, :count]).float()


def whitener(rows: Tensor, penalty: float) -> Tensor:
    """The float64 matrix W for which W Wᵀ is the inverse of (covariance + penalty)."""
    variances, axes = torch.linalg.eigh((rows.T @ rows).double() / len(rows))
    return axes / (variances.clamp(min=0) + penalty).sqrt()


def centred_by_position(rows: Tensor, timeline: Timeline) -> Tensor:
    """Position is the slowest thing in a stream, and no token updates it."""
    _, place, counts = np.unique(timeline.places, return_inverse=True, return_counts=True)
    index = torch.from_numpy(place).to(rows.device)
    sums = rows.new_zeros(len(counts), rows.shape[1]).index_add_(0, index, rows)
    return rows - (sums / torch.from_numpy(counts).to(rows)[:, None])[index]


def standardised(rows: Tensor) -> Tensor:
    """Each column with mean 0 and variance 1. A constant column stays 0."""
    centred = rows - rows.mean(0)
    spread = centred.square().mean(0).sqrt()
    return centred.div_(spread.clamp(min=1e-4 * float(spread.median()) + 1e-20))
