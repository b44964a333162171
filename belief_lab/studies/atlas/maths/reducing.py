"""Give each state only the dimensions that the model's predictions tell apart.

A corner whose predictions are a blend of the others' is a point inside the simplex, such as
"unsure". And a state that moves the predictions just as a related one does is a variant of it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, combinations

import numpy as np
from scipy.linalg import orth

from belief_lab.stats.correlations import canonical
from belief_lab.studies.atlas.maths.relations import RELATED

FAINT = 0.1
"""A direction of a state's effect on the predictions is ignored under this share of the best."""


@dataclass(frozen=True)
class Effects:
    """Of the members' standardised series."""

    correlation: np.ndarray
    with_predictions: np.ndarray
    """(members, tokens): their covariances."""

    def axes(self, members: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Uncorrelated mixes (r, r) of some members, and how far each moves the predictions."""
        within = self.correlation[np.ix_(members, members)] + 1e-6 * np.eye(len(members))
        whitening = np.linalg.inv(np.linalg.cholesky(within))
        moves = whitening @ self.with_predictions[list(members)]
        axes, strengths, _ = np.linalg.svd(moves, full_matrices=False)
        return axes.T @ whitening, strengths

    def width(self, members: Sequence[int]) -> int:
        """The number of directions in which they move the predictions."""
        strengths = self.axes(members)[1]
        return max(1, int(np.count_nonzero(strengths > FAINT * strengths[0])))

    def strength(self, members: Sequence[int], directions: int | None = None) -> float:
        """The variance that they give the predictions, in so many leading directions or in all."""
        return float(np.square(self.axes(members)[1][:directions]).sum())

    def is_variant(self, members: list[int], family: list[list[int]]) -> bool:
        """They move the predictions only as the family's first state does, and are related."""
        moves, basis = self.with_predictions[members], orth(self.with_predictions[family[0]].T)
        is_within = np.linalg.norm(moves - moves @ basis @ basis.T) < FAINT * np.linalg.norm(moves)
        return bool(is_within) and canonical(self.correlation, members, [*chain(*family)]) > RELATED


@dataclass(frozen=True)
class Family:
    """A state and its variants, as one state."""

    members: list[int]
    """Those of the state that took in the others come first."""
    kept: list[int]
    """The members that give its corners."""
    mixes: np.ndarray
    """(kept, members): the mixes of all its members that read those."""


def families_of(effects: Effects, states: np.ndarray) -> list[Family]:
    """Make one state of each family of variants.

    It is read by reduced-rank regression on all its members, so that what they knew of its
    dimensions is not lost.
    """
    families = []
    for widest, *variants in _with_variants(effects, states):
        members, count = list(chain(widest, *variants)), effects.width(widest)
        kept, mixes = list(max(combinations(members, count), key=effects.strength)), np.eye(count)
        if len(members) > count:
            leading = effects.axes(members)[0][:count]
            mixes = effects.correlation[np.ix_(kept, members)] @ leading.T @ leading
        families.append(Family(members, kept, mixes))
    return families


def _with_variants(effects: Effects, states: np.ndarray) -> list[list[list[int]]]:
    """Each has the members of its widest state, and then those of each variant of that."""
    waiting = [np.flatnonzero(states == state).tolist() for state in np.unique(states)]
    waiting.sort(key=effects.width, reverse=True)
    families = []
    while waiting:
        family = [waiting.pop(0)]
        while variants := [own for own in waiting if effects.is_variant(own, family)]:
            family += variants
            waiting = [own for own in waiting if own not in variants]
        families.append(family)
    return families
