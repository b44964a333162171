"""Whether a state says anything of the text to come, and of what the model predicts."""

from dataclasses import replace

import numpy as np

from belief_lab.states.gains import Gain, gain_between, least, products, regressed
from belief_lab.states.series import StateSeries, cautious_weights
from belief_lab.states.timeline import Timeline
from belief_lab.stats.regression import lookup, principal_axes
from belief_lab.stats.ridge import least_squares

SHRINKAGE = 0.5
"""A forecast uses this share of the fitted weights. It keeps three quarters of a true gain and half
of that gain's noise, and leaves room for the error in an estimated part of the state."""
CENTRINGS = 4
LEAST_PUSH = 1e-3
"""A direction with less of the leading one's variance in the tokens' pushes is taken as noise."""
CLEARLY_GATHERED = 0.25
"""A state with less of its forecast beyond single tokens is tested against them."""
GATHERED_SHARE = 0.15
"""So much must then lie beyond them, since their codes are not exact."""


def forecasts(series: StateSeries) -> Gain:
    """The state removes this much of what its token leaves in the next few tokens' codes.

    A sum of rivals can forecast by one part while tokens add an idle average to it. So what tokens
    have added must forecast too. And where, on the training rows, the previous token and the last
    one that reset the state give most of its forecast, it must forecast beyond those. A state that
    the last two tokens nearly fix is left to `lasting`.
    """
    timeline, weights = series.timeline[series.active], SHRINKAGE * series.forecast_weights
    by_state = timeline.within_token(series.z[series.active]) @ weights
    by_added = timeline.within_token(_added(series)[series.active]) @ weights
    gains = [_beyond_the_token(timeline, each, series.future) for each in (by_state, by_added)]
    if series.is_recent(np.eye(series.dimensions)):
        return least(gains)
    beyond_singles = _without_single_tokens(series, by_state)
    fitted = replace(timeline, train=~timeline.train)  # so that the training rows are scored
    whole = _beyond_the_token(fitted, by_state, series.future).removed.sum()
    if _beyond_the_token(fitted, *beyond_singles).removed.sum() < CLEARLY_GATHERED * whole:
        removed = _beyond_the_token(timeline, *beyond_singles).removed
        gains.append(replace(gains[0], removed=removed - GATHERED_SHARE * gains[0].removed))
    return least(gains)


def expressed(timeline: Timeline, values: np.ndarray, targets: np.ndarray) -> Gain:
    """The state removes this much of what token and position leave in the model's outputs.

    `values` is (rows, r) and `targets` is (rows, targets). The rows may be in any order.
    """
    shared = _shares_its_token(timeline)
    timeline, both = timeline[shared], np.c_[values, targets][shared]
    if timeline.train.all() or not timeline.train.any():
        return Gain(*np.zeros((3, 0)))
    # A position's mean holds its tokens' too, in the state and the targets alike. Taking out each
    # kind of mean only once would leave that, and the two would seem related.
    places, everywhere = 2 * timeline.places + timeline.train, np.ones(len(both), bool)
    for _ in range(CENTRINGS):
        both = timeline.within_token(both - lookup(places, both, everywhere))
    x, y = np.hsplit(both, [values.shape[1]])
    return _beyond_the_token(timeline, x @ cautious_weights(timeline, x, y), y)


def _added(series: StateSeries) -> np.ndarray:
    """For all rows: what the tokens so far have added to the state, each fading as it does.

    A token's push is the change of the state across it, as its codes predict that. Its mean state
    would also hold whatever it merely occurs with, such as a constant of the document.
    """
    timeline, rows, z = series.timeline, series.rows, series.z
    train, before = timeline.train, z[rows - 1]
    inner, changes = timeline.ahead(2) + 1, np.zeros_like(z)
    changes[inner] = z[inner + 1] - z[inner - 1]
    known = np.zeros_like(train)
    known[inner] = train[inner]
    pushes = regressed(np.c_[series.codes, series.preceding], changes, known)
    variances, axes = principal_axes(pushes[train])
    pushes = pushes @ axes[:, variances >= LEAST_PUSH * variances[0]]
    actions = series.actions[rows, series.codes.shape[1] :]
    own, last = pushes[rows], pushes[rows - 1]  # a passing bump is taken back
    interactions = np.c_[products(series.previous, own), products(before, actions)]
    moved = series.fitted(np.c_[series.history, own, last, interactions])
    added = series.spread(moved - series.from_history)
    first = np.unique(timeline.starts)
    added[first] = regressed(pushes[first], z[first], train[first])
    decay = least_squares(before[train[rows]], series.now[train[rows]]).weights
    return timeline.accumulated(added, decay / max(1, *abs(np.linalg.eigvals(decay))))


def _without_single_tokens(series: StateSeries, forecast: np.ndarray) -> list[np.ndarray]:
    """A forecast and the future, less what the previous token and the last reset say of each."""
    rows, whole = series.rows, series.timeline
    own_codes = np.c_[series.codes, series.preceding]
    next_codes = np.zeros_like(own_codes)
    next_codes[rows - 1] = own_codes[rows]
    codes = np.c_[own_codes, series.coder(next_codes)]
    resets = _resets(series)
    resets[whole.starts] = True
    last_reset = np.maximum.accumulate(np.where(resets, np.arange(len(resets)), 0))
    has_reset = (last_reset > whole.starts)[:, None]
    latched = codes[last_reset]
    singles = np.c_[series.spread(codes[rows - 1]), latched * has_reset, latched * ~has_reset]

    timeline = whole[series.active]
    singles = timeline.within_token(np.c_[singles, has_reset][series.active])
    both = np.c_[forecast, series.future]
    return np.hsplit(both - regressed(singles, both, timeline.train), 2)


def _resets(series: StateSeries) -> np.ndarray:
    """Marks the rows of the tokens that keep the least of the previous state.

    They are cut from the others where that parts the two kinds best.
    """
    rows = series.rows
    tokens = series.timeline[rows]
    before, now = tokens.within_token(series.z[rows - 1]), tokens.within_token(series.now)
    moments = np.c_[(before * now).sum(1), (before * before).sum(1)]
    mean = moments[tokens.train].mean(0)
    by_token = series.coder(series.spread(moments - mean)) + mean
    kept = (by_token[:, 0] / by_token[:, 1].clip(1e-12)).clip(-1, 1)
    known = np.sort(kept[series.timeline.train])
    lower = np.arange(1, len(known))
    between = np.square((known - known.mean()).cumsum()[:-1]) / (lower * (len(known) - lower))
    cut = between.argmax()
    return kept < (known[cut] + known[cut + 1]) / 2


def _beyond_the_token(timeline: Timeline, predicted: np.ndarray, y: np.ndarray) -> Gain:
    kept = _shares_its_token(timeline)
    return gain_between(timeline[kept], y[kept], (y - predicted)[kept])


def _shares_its_token(timeline: Timeline) -> np.ndarray:
    """Marks the rows whose token occurs again on their side of the split."""
    _, cell, sizes = np.unique(timeline.token_cells, return_inverse=True, return_counts=True)
    return sizes[cell] > 1
