"""Give each state only the dimensions that the model's predictions tell apart.

A corner whose predictions are a blend of the others' is a point inside the simplex, such as
"unsure". And a state that moves the logits just as a related one does is a variant of it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.linalg import orth

from belief_lab.stats.correlations import canonical
from belief_lab.studies.atlas.maths.relations import RELATED

FAINT = 0.1
"""A direction in which a state moves the logits is ignored under this share of the strongest."""


@dataclass(frozen=True)
class Effects:
    """Of the members' standardised series."""

    correlation: np.ndarray
    with_logits: np.ndarray
    """(members, tokens): their covariances."""

    def axes(self, members: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Uncorrelated mixes (r, r) of some members, and how far each moves the logits."""
        within = self.correlation[np.ix_(members, members)] + 1e-6 * np.eye(len(members))
        whitening = np.linalg.inv(np.linalg.cholesky(within))
        moves = whitening @ self.with_logits[list(members)]
        axes, strengths, _ = np.linalg.svd(moves, full_matrices=False)
        return axes.T @ whitening, strengths

    def spanning(self, members: list[int]) -> list[int]:
        """As many of them as there are directions in which they move the logits."""
        strengths = self.axes(members)[1]
        count = max(1, int(np.count_nonzero(strengths > FAINT * strengths[0])))
        choices = combinations(members, count)
        return list(max(choices, key=lambda own: np.square(self.axes(own)[1]).sum()))

    def is_variant(self, members: list[int], of: list[int]) -> bool:
        moves, basis = self.with_logits[members], orth(self.with_logits[of].T)
        is_within = np.linalg.norm(moves - moves @ basis @ basis.T) < FAINT * np.linalg.norm(moves)
        return bool(is_within) and canonical(self.correlation, members, of) > RELATED


def reduced(
    effects: Effects, states: np.ndarray, sites: np.ndarray
) -> tuple[list[int], np.ndarray]:
    """The members that are kept, and the mixes (kept, members) of all members that read them.

    A state that loses members or takes in a variant is read by reduced-rank regression on all of
    those, so that what they knew of its dimensions is not lost.
    """
    kept, pools = list[list[int]](), list[list[int]]()
    for state in np.unique(states):
        members = np.flatnonzero(states == state).tolist()
        home = next((n for n, own in enumerate(kept) if effects.is_variant(members, own)), None)
        if home is None:
            kept.append(effects.spanning(members))
            pools.append(members)
        elif sites[members[0]] == sites[pools[home][0]]:
            pools[home] += members
    mixes = np.eye(len(states))
    for members, pool in zip(kept, pools, strict=True):
        if len(pool) > len(members):
            leading = effects.axes(pool)[0][: len(members)]
            loadings = effects.correlation[np.ix_(members, pool)] @ leading.T
            mixes[np.ix_(members, pool)] = loadings @ leading
    everyone = [member for members in kept for member in members]
    return everyone, mixes[everyone]
