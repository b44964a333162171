"""The test of updating: whether a state is carried forward, moved by tokens, and says what follows.

Each claim is a share of held-out squared error that something removes.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from belief_lab.states.codes import Coder
from belief_lab.states.hard import exact_values, settles, whole_counts
from belief_lab.states.timeline import Timeline
from belief_lab.stats.regression import lookup, principal_axes, r2
from belief_lab.stats.resampling import group_sums
from belief_lab.stats.ridge import Gram, Moments, least_squares
from belief_lab.studies.geometry.maths.rivals import hard_states

HORIZON, DISCOUNT = 4, 0.7
ACTIONS = 3
"""Columns of the code for how a token transforms the state."""
STATE_ROWS, REFITS = 5000, 4
"""For fitting hard states."""
LEAST_TRUST, STEADYING = 0.25, 1e-3
FORECAST_SHARE = 0.95
"""The forecasting part is the fewest directions that hold so much of the forecast's variance."""
ADDED_WEIGHT = 0.5
"""What tokens add is an estimate, so it forecasts with this share of the state's weights."""
LEAST_PUSH = 1e-3
"""A direction with less of the leading one's variance in the tokens' pushes is taken as noise."""
RECENT_SHARE = 0.8
"""If the last two tokens explain more of a state, its values are those of a fading memory."""
ERROR_FLOOR = 0.1
"""This share of what the token leaves is added to the error of exact values and of counts, which
can be so small that any trace of something else would be a large part of it."""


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


class StateSeries:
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
    def from_token(self) -> np.ndarray:
        return self.fitted(self.codes[self.rows])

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

    @cached_property
    def future(self) -> np.ndarray:
        """For active rows: the codes of the next few tokens, less the mean at the row's own token.

        One code is the mean state at a token, and the other the mean state just before it.
        """
        timeline, future = self.timeline, []
        before = self.coder(self.spread(self.z[self.rows - 1]))
        codes = timeline.centred(np.c_[self.codes[:, : before.shape[1]], before])
        for lag in range(1, HORIZON + 1):
            rows, later = timeline.ahead(lag), np.zeros_like(codes)
            later[rows] = DISCOUNT**lag * codes[rows + lag]
            future.append(later[self.active])
        return _within_token(timeline[self.active], np.hstack(future))

    @cached_property
    def forecast_weights(self) -> np.ndarray:
        """The regression (r, columns) of `future` on the state."""
        timeline = self.timeline[self.active]
        return _cautious(timeline, _within_token(timeline, self.z[self.active]), self.future)

    @cached_property
    def parts(self) -> list[np.ndarray]:
        """Projections (r, q): the whole state, and the part that forecasts if that is smaller.

        Claims must hold for both, so that no direction earns one while another forecasts.
        """
        whole, weights = np.eye(self.z.shape[1]), self.forecast_weights
        variances, axes = principal_axes(self.z[self.active & self.timeline.train] @ weights)
        count = 1 + np.searchsorted(variances.cumsum(), FORECAST_SHARE * variances.sum())
        if count >= len(whole) or not variances.any():
            return [whole]
        return [whole, np.linalg.qr(weights @ axes[:, :count])[0]]

    @cached_property
    def added(self) -> np.ndarray:
        """For all rows: what the tokens so far have added to the state, each fading as it does.

        A token is coded here by the mean change of the state at it. Its mean state would also
        hold whatever it merely occurs with, such as a constant of the document.
        """
        train, before = self.timeline.train, self.z[self.rows - 1]
        across, changes = self.timeline.ahead(2), np.zeros_like(self.z)
        changes[across + 1] = self.z[across + 2] - self.z[across]
        pushes = self.coder(changes)
        variances, axes = principal_axes(pushes[train])
        pushes = pushes @ axes[:, variances >= LEAST_PUSH * variances[0]]
        actions = self.actions[self.rows, self.codes.shape[1] :]
        own, last = pushes[self.rows], pushes[self.rows - 1]  # a passing bump is taken back
        products = np.c_[_products(self.previous, own), _products(before, actions)]
        moved = self.fitted(np.c_[self.history, own, last, products])
        added = self.spread(moved - self.from_history)
        first = np.unique(self.timeline.starts)
        added[first] = _regress(pushes[first], self.z[first], train[first])
        decay = least_squares(before[train[self.rows]], self.now[train[self.rows]]).weights
        return self.timeline.accumulated(added, decay / max(1, *abs(np.linalg.eigvals(decay))))

    def gain(self, rival: np.ndarray, ours: np.ndarray) -> Gain:
        """Of one prediction of the state over another, in the part where it is least."""
        errors = self.now - rival, self.now - ours
        return least(_gain(self.timeline[self.rows], *errors, part) for part in self.parts)


def least(gains: Iterable[Gain]) -> Gain:
    """Several comparisons on the same rows as one gain, which is the least of them."""
    listed = list(gains)
    removed = np.column_stack([gain.removed for gain in listed])
    before = np.column_stack([gain.before for gain in listed])
    return Gain(removed, before, listed[0].documents)


def carried(course: StateSeries) -> Gain:
    """By the step, of what the token alone leaves in the state."""
    return course.gain(course.from_token, course.step)


def updated(course: StateSeries) -> Gain:
    """By the step, of what the previous state alone leaves."""
    return course.gain(course.from_history, course.step)


def lasting(course: StateSeries) -> Gain:
    """By a token's step, of what the tokens and states around it leave in the next state.

    A constant of the document plus a table of the token is carried and updated, but fails this.
    """
    rows = course.timeline.ahead(2)
    earlier, codes = np.c_[course.z[rows], course.codes[rows]], course.actions[rows + 2]
    blind, moved = (course.spread(each)[rows + 1] for each in (course.from_history, course.step))
    rival = np.c_[earlier, blind, codes, _products(np.c_[blind, course.active[rows]], codes)]
    added = np.c_[moved, _products(moved, codes)]
    timeline = course.timeline[rows]
    errors = _errors(timeline, rival, added, course.z[rows + 2])
    return least(_gain(timeline, *errors, part) for part in course.parts)


def graded(course: StateSeries, rng: np.random.Generator) -> Gain:
    """By the step's prediction, of what the best account that is never unsure leaves in the state.

    The accounts are r + 1 hard states, the exact values on which the state rests, and counts.
    """
    timeline, active = course.timeline[course.rows], course.active[course.rows, None]
    predicted = (course.step + course.state[course.rows] - course.now) * active
    gains = [beyond_vertices(course, rng)]
    for part in course.parts:
        state = course.state[course.rows] @ part
        floor = (
            ERROR_FLOOR * np.square((course.now - course.from_token) @ part).sum(1)[~timeline.train]
        )
        for account in _hard_accounts(course, part, rng):
            rival = np.c_[account, course.codes][course.rows] * active
            gain = _gain(timeline, *_errors(timeline, np.c_[rival, active], predicted, state))
            gains.append(replace(gain, before=gain.before + floor))
    return least(gains)


def _hard_accounts(
    course: StateSeries, part: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Each account gives regressors for all rows."""
    timeline, state = course.timeline, course.state @ part
    known = course.active & timeline.train
    at_position = state - course.z @ part
    counts = whole_counts(timeline, state)
    yield np.c_[counts, counts[timeline.starts], state[timeline.starts], at_position]

    recent = np.c_[course.codes[course.rows], course.codes[course.rows - 1]]
    if r2(course.now @ part, course.fitted(recent) @ part) > RECENT_SHARE:
        return
    if (values := exact_values(state[known], rng)) is None:
        return
    nearest = cdist(state, values).argmin(1)
    if not settles(nearest[known], timeline.positions[known], course.z.shape[1] + 1):
        off = (state - values[nearest]) * course.active[:, None]
        yield np.c_[values[nearest], course.spread(off[course.rows - 1])]


def beyond_vertices(course: StateSeries, rng: np.random.Generator) -> Gain:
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
    predicted = (course.step + state - course.now) * active[:, None]
    return _gain(timeline, *_errors(timeline, rival, predicted, state))


def forecasts(course: StateSeries) -> Gain:
    """Of what the token leaves in the next few tokens' codes, where the state is active.

    It is the lesser gain of two: the state's, and that of what tokens have added to it. A constant
    of the document can forecast while tokens add only an idle average to it.
    """
    timeline, gains = course.timeline[course.active], []
    for state in (course.z, ADDED_WEIGHT * course.added):
        predicted = _within_token(timeline, state[course.active]) @ course.forecast_weights
        gains.append(_beyond_the_token(timeline, predicted, course.future))
    return least(gains)


def used(timeline: Timeline, state: np.ndarray, targets: np.ndarray) -> Gain:
    """By the state, of what the token leaves in the model's targets. Rows may be in any order."""
    if timeline.train.all() or not timeline.train.any():
        return Gain(*np.zeros((3, 0)))
    x, y = (_within_token(timeline, timeline.centred(each)) for each in (state, targets))
    return _beyond_the_token(timeline, x @ _cautious(timeline, x, y), y)


def _within_token(timeline: Timeline, values: np.ndarray) -> np.ndarray:
    """Values less their token's mean on their side of the split: no table of tokens can gain."""
    cells = 2 * timeline.tokens + timeline.train
    return values - lookup(cells, values, np.ones(len(values), bool))


def _beyond_the_token(timeline: Timeline, predicted: np.ndarray, y: np.ndarray) -> Gain:
    """A row whose token occurs nowhere else on its side of the split is left out."""
    cells = 2 * timeline.tokens + timeline.train
    _, cell, sizes = np.unique(cells, return_inverse=True, return_counts=True)
    kept = sizes[cell] > 1
    return _gain(timeline[kept], y[kept], (y - predicted)[kept])


def _regress(x: np.ndarray, y: np.ndarray, train: np.ndarray) -> np.ndarray:
    """A slight penalty keeps codes that are nearly alike from being set against each other."""
    known = Moments.of(x[train], y[train])
    unit = np.sqrt(np.diag(known.xx) / known.rows).clip(1e-12)[:, None]
    weights = (
        Gram.of(known.xx / unit / unit.T).solve(known.xy / unit, STEADYING * known.rows) / unit
    )
    return x @ weights + (known.y - known.x @ weights)


def _cautious(timeline: Timeline, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A regression's weights, shrunk as far as fits to two halves of the training documents differ.

    A faint relation is then not lost in the noise of its own estimate.
    """
    half = np.unique(timeline.documents, return_inverse=True)[1] % 2
    halves = [timeline.train & (half == side) for side in (0, 1)]
    nothing = np.zeros((x.shape[1], y.shape[1]))
    fits = [least_squares(x[rows], y[rows]).weights if rows.any() else nothing for rows in halves]
    one, other = (x @ weights for weights in fits)
    trust = 2 * (one * other).sum() / max(np.square(one).sum() + np.square(other).sum(), 1e-24)
    return max(trust, LEAST_TRUST) * (fits[0] + fits[1]) / 2


def _errors(
    timeline: Timeline, rival: np.ndarray, added: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What a regression on the rival leaves in y, and what it leaves with the added columns."""
    train = timeline.train
    return y - _regress(rival, y, train), y - _regress(np.c_[rival, added], y, train)


def _gain(
    timeline: Timeline, before: np.ndarray, after: np.ndarray, part: np.ndarray | None = None
) -> Gain:
    """From the errors (rows, columns) of two predictions, on the rows that are scored."""
    test = ~timeline.train
    errors = [each[test] if part is None else each[test] @ part for each in (before, after)]
    old, new = (np.square(each).sum(1) for each in errors)
    return Gain(old - new, old, timeline.documents[test])


def _products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)
