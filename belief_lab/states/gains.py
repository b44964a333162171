"""A gain: the share of held-out squared error that one prediction removes from another's."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from belief_lab.states.timeline import Timeline
from belief_lab.stats.claims import Claim, resampled_claim
from belief_lab.stats.resampling import group_sums
from belief_lab.stats.ridge import Gram, Moments

LEAST_GROUPS = 30
"""With fewer test groups, resampling them gives no interval that can be trusted."""
STEADYING = 1e-3


@dataclass(frozen=True)
class Gain:
    """For each scored row: the squared error that was removed, and that there was before.

    A claim that makes several comparisons has a column for each, and the least share counts.
    """

    removed: np.ndarray
    before: np.ndarray
    documents: np.ndarray

    @property
    def share(self) -> float:
        return float(np.min(self.removed.sum(0) / self.before.sum(0).clip(1e-12)))

    def by_document(self) -> "Gain":
        """The same gain with one row for each document, and with columns even if there is one."""
        removed = group_sums(np.c_[self.removed], self.documents)
        before = group_sums(np.c_[self.before], self.documents)
        return Gain(removed, before, np.unique(self.documents))

    def claim(self, margin: float, rng: np.random.Generator, resamples: int = 2000) -> Claim:
        """The claim that the share lies above a margin. Whole documents are resampled."""
        groups = len(np.unique(self.documents))
        if groups < LEAST_GROUPS:
            return Claim(
                reason=f"it is seen in {groups} test groups, and {LEAST_GROUPS} are needed"
            )
        sums = self.by_document()

        def effect(counts: np.ndarray) -> np.ndarray:
            return (counts @ sums.removed / (counts @ sums.before).clip(1e-12)).min(1)

        return resampled_claim(effect, groups, margin, rng, resamples)


def least(gains: Iterable[Gain]) -> Gain:
    """Several comparisons on the same rows as one gain, which is the least of them."""
    listed = list(gains)
    removed = np.column_stack([gain.removed for gain in listed])
    before = np.column_stack([gain.before for gain in listed])
    return Gain(removed, before, listed[0].documents)


def gain_between(timeline: Timeline, rival_errors: np.ndarray, errors: np.ndarray) -> Gain:
    """The gain on the test rows, from the errors (rows, columns) of two predictions."""
    test = ~timeline.train
    before, after = (np.square(each[test]).sum(1) for each in (rival_errors, errors))
    return Gain(before - after, before, timeline.documents[test])


def errors_without_and_with(
    added: np.ndarray, rival: np.ndarray, y: np.ndarray, train: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What a regression on the rival's columns leaves in y, and what it leaves with more."""
    return y - regressed(rival, y, train), y - regressed(np.c_[rival, added], y, train)


def regressed(x: np.ndarray, y: np.ndarray, train: np.ndarray) -> np.ndarray:
    """All rows of y as a regression on the training rows predicts them.

    A slight penalty keeps columns that are nearly alike from being set against each other.
    """
    known = Moments.of(x[train], y[train])
    unit = np.sqrt(np.diag(known.xx) / known.rows).clip(1e-12)[:, None]
    gram = Gram.of(known.xx / unit / unit.T)
    weights = gram.solve(known.xy / unit, STEADYING * known.rows) / unit
    return x @ weights + (known.y - known.x @ weights)


def products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Each column of one times each column of the other."""
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)
