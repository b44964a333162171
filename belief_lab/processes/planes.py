"""Beliefs as points to draw."""

import numpy as np

from belief_lab.processes.filtering import Hmm
from belief_lab.stats.regression import principal_axes
from belief_lab.stats.simplex import belief_plane


def planes(hmm: Hmm, true: np.ndarray, read: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """True and read beliefs as points to draw, the true ones within [−1, 1]²."""
    if hmm.is_simplex or hmm.readout.tolist() == [1, 0, 0]:
        return belief_plane(true, hmm.is_simplex), belief_plane(read, hmm.is_simplex)
    return principal_planes(true, read)


def principal_planes(true: np.ndarray, read: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same, along the two directions in which the true beliefs vary most."""
    centre, axes = true.mean(0), principal_axes(true)[1][:, :2]
    axes = axes / np.abs((true - centre) @ axes).max().clip(1e-12)
    return (true - centre) @ axes, (read - centre) @ axes
