"""Whether a state is carried forward, moved by tokens for good, and more than hard states.

Each function gives a `Gain`. Where a state has a smaller part that forecasts, the gain is the
lesser of the whole's and that part's.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from belief_lab.states.gains import Gain, errors_without_and_with, gain_between, least, products
from belief_lab.states.hard import exact_values, hard_states, settles, whole_counts
from belief_lab.states.series import StateSeries
from belief_lab.states.timeline import Timeline
from belief_lab.stats.ridge import least_squares

STATE_ROWS, REFITS = 5000, 4
"""For fitting hard states."""
ERROR_FLOOR = 0.1
"""This share of what the token leaves is added to the error of an exact account, which can be so
small that any trace of something else would be a large part of it."""


def carried(series: StateSeries) -> Gain:
    """The step removes this much of the error that the token alone leaves in the state."""
    errors = series.now - series.from_token, series.now - series.step
    return _least_part(series, series.timeline[series.rows], *errors)


def updated(series: StateSeries) -> Gain:
    """The step removes this much of the error that the previous state alone leaves."""
    errors = series.now - series.from_history, series.now - series.step
    return _least_part(series, series.timeline[series.rows], *errors)


def lasting(series: StateSeries) -> Gain:
    """Does token t still matter at t + 1?

    The rival predicts z(t + 1) from z(t − 1) and the tokens at t − 1 and t + 1. Token t's update is
    then added. A constant of the document plus a table of the token gains nothing by it.

    If the last two tokens nearly fix the state, the step must also improve on a table of them.
    """
    rows = series.timeline.ahead(2)
    timeline, next_codes = series.timeline[rows], series.actions[rows + 2]
    without_token = series.spread(series.from_history)[rows + 1]
    with_token = series.spread(series.step)[rows + 1]
    interactions = products(np.c_[without_token, series.active[rows]], next_codes)
    rival = np.c_[series.z[rows], series.codes[rows], without_token, next_codes, interactions]
    update = np.c_[with_token, products(with_token, next_codes)]
    errors = errors_without_and_with(update, rival, series.z[rows + 2], timeline.train)
    gains = [_least_part(series, timeline, *errors)]
    if series.is_recent(np.eye(series.dimensions)):
        gains.append(_beyond_two_tokens(series, rows + 2))
    return least(gains)


def graded(series: StateSeries, rng: np.random.Generator) -> Gain:
    """The step removes this much of what the best account that is never unsure leaves.

    The accounts are r + 1 hard states, the exact values on which the state rests, and whole counts.
    """
    rows, gains = series.rows, [beyond_vertices(series, rng)]
    timeline, active = series.timeline[rows], series.active[rows, None]
    predicted = (series.step + series.values[rows] - series.now) * active
    for part in series.parts:
        state = series.values[rows] @ part
        left_by_token = np.square((series.now - series.from_token) @ part).sum(1)[~timeline.train]
        for account in _exact_accounts(series, part, rng):
            rival = np.c_[np.c_[account, series.codes][rows] * active, active]
            errors = errors_without_and_with(predicted, rival, state, timeline.train)
            gain = gain_between(timeline, *errors)
            gains.append(replace(gain, before=gain.before + ERROR_FLOOR * left_by_token))
    return least(gains)


def beyond_vertices(series: StateSeries, rng: np.random.Generator) -> Gain:
    """The step removes this much of what r + 1 hard states and the token leave in the state.

    It is the quickest of the comparisons that `graded` makes.
    """
    rows, count = series.rows, series.dimensions + 1
    timeline, state, codes = series.timeline[rows], series.values[rows], series.codes[rows]
    active = series.active[rows, None]
    drawn = rng.permutation(np.flatnonzero(series.active[rows] & timeline.train))[:STATE_ROWS]
    nearest = hard_states(state, count, np.isin(np.arange(len(state)), drawn), rng).argmax(1)
    for _ in range(REFITS):  # tokens may shift the states, and so hide them from k-means
        fit = least_squares(np.c_[np.eye(count)[nearest], codes][drawn], state[drawn])
        centres, shifts = fit.weights[:count] + fit.bias, codes @ fit.weights[count:]
        nearest = cdist(state - shifts, centres).argmin(1)
    left = series.coder(series.spread((state - shifts - centres[nearest]) * active))
    rival = np.c_[np.eye(count)[nearest], codes, left[rows]] * active
    predicted = (series.step + state - series.now) * active
    return gain_between(timeline, *errors_without_and_with(predicted, rival, state, timeline.train))


def _beyond_two_tokens(series: StateSeries, rows: np.ndarray) -> Gain:
    timeline, own, last = series.timeline[rows], series.codes[rows], series.codes[rows - 1]
    table, step = np.c_[own, last, products(own, last)], series.spread(series.step)[rows]
    errors = errors_without_and_with(step, table, series.z[rows], timeline.train)
    gain = gain_between(timeline, *errors)
    left_by_token = series.spread(series.now - series.from_token)[rows][~timeline.train]
    return replace(gain, before=gain.before + ERROR_FLOOR * np.square(left_by_token).sum(1))


def _exact_accounts(
    series: StateSeries, part: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Each account gives regressors for all rows."""
    timeline, state = series.timeline, series.values @ part
    at_position = state - series.z @ part
    counts = whole_counts(timeline, state)
    yield np.c_[counts, counts[timeline.starts], state[timeline.starts], at_position]

    if series.is_recent(part):  # a fading memory of few tokens also has few values
        return
    known = series.active & timeline.train
    if (values := exact_values(state[known], rng)) is None:
        return
    nearest = cdist(state, values).argmin(1)
    if not settles(nearest[known], timeline.positions[known], series.dimensions + 1):
        off = (state - values[nearest]) * series.active[:, None]
        yield np.c_[values[nearest], series.spread(off[series.rows - 1])]


def _least_part(
    series: StateSeries, timeline: Timeline, rival_errors: np.ndarray, errors: np.ndarray
) -> Gain:
    return least(
        gain_between(timeline, rival_errors @ part, errors @ part) for part in series.parts
    )
