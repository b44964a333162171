"""The test of updating: whether a state is carried forward, moved by tokens, and says what follows.

Each claim is a share of held-out squared error that something removes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from belief_lab.dynamics.codes import Coder
from belief_lab.dynamics.timeline import Timeline
from belief_lab.geometry.rivals import hard_states
from belief_lab.stats.regression import lookup, principal_axes
from belief_lab.stats.ridge import Gram, Moments, least_squares

HORIZON, DISCOUNT = 4, 0.7
ACTIONS = 3
"""Columns of the code for how a token transforms the state."""
STATE_ROWS, REFITS = 5000, 4
"""For fitting hard states."""
LEAST_TRUST, STEADYING = 0.25, 1e-3


@dataclass(frozen=True)
class Gain:
    """For each scored row: the squared error that was removed, and that there was before."""

    removed: np.ndarray
    before: np.ndarray
    documents: np.ndarray

    @property
    def share(self) -> float:
        return float(self.removed.sum() / max(self.before.sum(), 1e-12))


class Course:
    """A candidate's state (rows, r) along a timeline, and the step that is fitted to it."""

    def __init__(self, coder: Coder, state: np.ndarray, active: np.ndarray) -> None:
        self.timeline, self.coder, self.state, self.active = coder.timeline, coder, state, active
        self.z = self.timeline.centred(state)
        self.rows = self.timeline.ahead(1) + 1
        """Those that follow another. The step is fitted and scored on these."""
        self.now, self.previous = self.z[self.rows], self.gated(self.z, self.rows - 1)

    def gated(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Values at some rows, and whether those are active: only then can a token move them."""
        return values[rows] if self.active.all() else np.c_[values[rows], self.active[rows]]

    def fitted(self, design: np.ndarray) -> np.ndarray:
        return _regress(design, self.now, self.timeline.train[self.rows])

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Values for the rows that follow another, as values for all rows."""
        whole = np.zeros((len(self.z), values.shape[1]))
        whole[self.rows] = values
        return whole

    @cached_property
    def history(self) -> np.ndarray:
        """The previous state and its products."""
        first, second = np.triu_indices(self.previous.shape[1])
        return np.c_[self.previous, self.previous[:, first] * self.previous[:, second]]

    @cached_property
    def from_history(self) -> np.ndarray:
        return self.fitted(self.history)

    @cached_property
    def codes(self) -> np.ndarray:
        """For all rows: the token's mean state, and its mean of what the previous state leaves."""
        return np.c_[self.coder(self.z), self.coder(self.spread(self.now - self.from_history))]

    @cached_property
    def actions(self) -> np.ndarray:
        """The codes and one more, since a token that reorders the states may have no mean."""
        left = self.now - self.fitted(np.c_[self.history, self.codes[self.rows]])
        codes = self.coder(self.spread(_products(left, self.previous)))
        axes = principal_axes(codes[self.timeline.train])[1]
        return np.c_[self.codes, codes @ axes[:, :ACTIONS]]

    @cached_property
    def step(self) -> np.ndarray:
        codes = self.actions[self.rows]
        return self.fitted(np.c_[self.history, codes, _products(self.previous, codes)])

    def gain(self, rival: np.ndarray, ours: np.ndarray) -> Gain:
        """Of one prediction of the state over another."""
        test = ~self.timeline.train[self.rows]
        before, after = (np.square(self.now - each)[test].sum(1) for each in (rival, ours))
        return Gain(before - after, before, self.timeline.documents[self.rows[test]])


def carried(course: Course) -> Gain:
    """By the step, of what the token alone leaves in the state."""
    return course.gain(course.fitted(course.codes[course.rows]), course.step)


def updated(course: Course) -> Gain:
    """By the step, of what the previous state alone leaves."""
    return course.gain(course.from_history, course.step)


def lasting(course: Course) -> Gain:
    """By a token's step, of what the tokens and states around it leave in the next state.

    A constant of the document plus a table of the token is carried and updated, but fails this.
    """
    rows = course.timeline.ahead(2)
    earlier, codes = np.c_[course.z[rows], course.codes[rows]], course.actions[rows + 2]
    blind, moved = (course.spread(each)[rows + 1] for each in (course.from_history, course.step))
    rival = np.c_[earlier, blind, codes, _products(np.c_[blind, course.active[rows]], codes)]
    added = np.c_[moved, _products(moved, codes)]
    return _added(course.timeline[rows], rival, added, course.z[rows + 2])


def graded(course: Course, rng: np.random.Generator) -> Gain:
    """By the step's prediction, of what r + 1 hard states and the token leave in the state."""
    timeline, state = course.timeline[course.rows], course.state[course.rows]
    active, count = course.active[course.rows], state.shape[1] + 1
    drawn = rng.permutation(np.flatnonzero(active & timeline.train))[:STATE_ROWS]
    nearest = hard_states(state, count, np.isin(np.arange(len(state)), drawn), rng).argmax(1)
    codes = course.codes[course.rows]
    for _ in range(REFITS):  # tokens may shift the states, and so hide them from k-means
        fit = least_squares(np.c_[np.eye(count)[nearest], codes][drawn], state[drawn])
        centres, shifts = fit.weights[:count] + fit.bias, codes @ fit.weights[count:]
        nearest = cdist(state - shifts, centres).argmin(1)
    left = course.coder(course.spread((state - shifts - centres[nearest]) * active[:, None]))
    rival = np.c_[np.eye(count)[nearest], codes, left[course.rows]] * active[:, None]
    return _added(timeline, rival, (course.step + state - course.now) * active[:, None], state)


def forecasts(course: Course) -> Gain:
    """By the state, where it is active, of what the token leaves in the next few tokens' codes.

    One code is the mean state at a token, and the other the mean state just before it.
    """
    timeline, active, future = course.timeline, course.active, []
    before = course.coder(course.spread(course.z[course.rows - 1]))
    codes = timeline.centred(np.c_[course.codes[:, : before.shape[1]], before])
    for lag in range(1, HORIZON + 1):
        rows, later = timeline.ahead(lag), np.zeros_like(codes)
        later[rows] = DISCOUNT**lag * codes[rows + lag]
        future.append(later[active])
    return _beyond_the_token(timeline[active], course.z[active], np.hstack(future))


def used(timeline: Timeline, state: np.ndarray, targets: np.ndarray) -> Gain:
    """By the state, of what the token leaves in the model's targets. Rows may be in any order."""
    if timeline.train.all() or not timeline.train.any():
        return Gain(*np.zeros((3, 0)))
    return _beyond_the_token(timeline, timeline.centred(state), timeline.centred(targets))


def _beyond_the_token(timeline: Timeline, x: np.ndarray, y: np.ndarray) -> Gain:
    """What x predicts of y among rows of the same token, so that no table of tokens can gain.

    A row whose token occurs nowhere else on its side of the split is left out.
    """
    train, both = timeline.train, np.c_[x, y]
    _, cell, sizes = np.unique(2 * timeline.tokens + train, return_inverse=True, return_counts=True)
    x, y = np.split(both - lookup(cell, both, np.ones(len(both), bool)), [x.shape[1]], axis=1)
    scored = ~train & (sizes[cell] > 1)
    before = np.square(y[scored]).sum(1)
    after = np.square(y[scored] - _cautious(timeline, x, y)[scored]).sum(1)
    return Gain(before - after, before, timeline.documents[scored])


def _regress(x: np.ndarray, y: np.ndarray, train: np.ndarray) -> np.ndarray:
    """A slight penalty keeps codes that are nearly alike from being set against each other."""
    known = Moments.of(x[train], y[train])
    unit = np.sqrt(np.diag(known.xx) / known.rows).clip(1e-12)[:, None]
    weights = (
        Gram.of(known.xx / unit / unit.T).solve(known.xy / unit, STEADYING * known.rows) / unit
    )
    return x @ weights + (known.y - known.x @ weights)


def _cautious(timeline: Timeline, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A regression, shrunk as far as fits to two halves of the training documents disagree.

    A faint relation is then not lost in the noise of its own estimate.
    """
    half = np.unique(timeline.documents, return_inverse=True)[1] % 2
    halves = [timeline.train & (half == side) for side in (0, 1)]
    one, other = (least_squares(x[rows], y[rows])(x) if rows.any() else 0 * y for rows in halves)
    trust = 2 * (one * other).sum() / max(np.square(one).sum() + np.square(other).sum(), 1e-24)
    return max(trust, LEAST_TRUST) * (one + other) / 2


def _added(timeline: Timeline, rival: np.ndarray, added: np.ndarray, y: np.ndarray) -> Gain:
    train = timeline.train
    before, after = (
        np.square(y[~train] - _regress(x, y, train)[~train]).sum(1)
        for x in (rival, np.c_[rival, added])
    )
    return Gain(before - after, before, timeline.documents[~train])


def _products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)
