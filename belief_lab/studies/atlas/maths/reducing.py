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

    def width(self, members: Sequence[int]) -> int:
        """The number of directions in which they move the logits."""
        strengths = self.axes(members)[1]
        return max(1, int(np.count_nonzero(strengths > FAINT * strengths[0])))

    def strength(self, members: Sequence[int], directions: int | None = None) -> float:
        """The variance that they give the logits, in so many leading directions or in all."""
        return float(np.square(self.axes(members)[1][:directions]).sum())

    def is_variant(self, members: list[int], of: list[int]) -> bool:
        moves, basis = self.with_logits[members], orth(self.with_logits[of].T)
        is_within = np.linalg.norm(moves - moves @ basis @ basis.T) < FAINT * np.linalg.norm(moves)
        return bool(is_within) and canonical(self.correlation, members, of) > RELATED


@dataclass(frozen=True)
class Reduction:
    kept: list[int]
    states: np.ndarray
    """(kept,): each one's state."""
    mixes: np.ndarray
    """(kept, members): the mixes of all members that read them."""


def reduced(effects: Effects, states: np.ndarray, sites: np.ndarray) -> Reduction:
    """Make one state of each family of variants, at the site where it moves the logits most.

    It is read by reduced-rank regression on all the family's members there, so that what they knew
    of its dimensions is not lost.
    """
    kept, numbers, mixes = list[int](), list[int](), np.eye(len(states))
    for widest, *variants in _families(effects, states):
        family = np.concatenate([widest, *variants])
        pools = [family[sites[family] == site].tolist() for site in np.unique(sites[family])]
        count = effects.width(widest)
        wide_enough = [own for own in pools if len(own) >= count]
        pool = max(wide_enough, key=lambda own: effects.strength(own, count))
        members = list(max(combinations(pool, count), key=effects.strength))
        if len(pool) > count:
            leading = effects.axes(pool)[0][:count]
            loadings = effects.correlation[np.ix_(members, pool)] @ leading.T
            mixes[np.ix_(members, pool)] = loadings @ leading
        kept += members
        numbers += [states[widest[0]]] * count
    return Reduction(kept, np.array(numbers), mixes[kept])


def _families(effects: Effects, states: np.ndarray) -> list[list[list[int]]]:
    """Each has the members of its widest state, and then those of each variant of that."""
    by_state = [np.flatnonzero(states == state).tolist() for state in np.unique(states)]
    families = list[list[list[int]]]()
    for members in sorted(by_state, key=effects.width, reverse=True):
        home = next((own for own in families if effects.is_variant(members, own[0])), None)
        if home is None:
            families.append([members])
        else:
            home.append(members)
    return families
