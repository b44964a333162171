"""Drop the members that add nothing, once each state is read at its own site."""

import numpy as np
from scipy.linalg import orth
from sklearn.preprocessing import PolynomialFeatures

from belief_lab.stats.correlations import canonical, correlations
from belief_lab.studies.atlas.maths.grouping import DISTINCT

DEGREE, ROWS = 4, 5000
NEARLY_ALL = 0.92
"""A member of which a polynomial of others gives this share adds nothing to them."""


def distinct_members(series: np.ndarray, states: np.ndarray) -> list[int]:
    """From the members' series (rows, members) and each one's state. A later state yields.

    A member goes if it would make two states alike, or if it is a smooth function of one state's
    members. "Surely A" and "probably A" are two thresholds on one belief, and not two corners.
    """
    correlation, kept = correlations(series), list[list[int]]()
    sample = series[:: -(-len(series) // ROWS)].astype(float)
    sample = (sample - sample.mean(0)) / sample.std(0).clip(1e-12)
    explained = np.zeros(len(states))
    for state in np.unique(states):
        new = np.flatnonzero((states == state) & (explained < NEARLY_ALL)).tolist()
        members: list[int] = []
        for member in _irreducible(new, sample):
            if all(canonical(correlation, [*members, member], own) <= DISTINCT for own in kept):
                members.append(member)
        if members:
            kept.append(members)
            explained = np.maximum(explained, _smooth_r2(sample[:, members], sample))
    return [member for members in kept for member in members]


def _irreducible(members: list[int], sample: np.ndarray) -> list[int]:
    """Drop the member that the others give best, for as long as they give nearly all of it."""
    while len(members) > 1:
        others = [[own for own in members if own != member] for member in members]
        r2 = [
            _smooth_r2(sample[:, rest], sample[:, member])
            for member, rest in zip(members, others, strict=True)
        ]
        if max(r2) < NEARLY_ALL:
            break
        members = others[int(np.argmax(r2))]
    return members


def _smooth_r2(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The R² of each standardised target from a polynomial of the inputs."""
    degree = DEGREE if inputs.shape[1] <= 3 else 2
    basis = orth(PolynomialFeatures(degree).fit_transform(inputs))
    return np.square(basis.T @ targets).sum(0) / len(targets)
