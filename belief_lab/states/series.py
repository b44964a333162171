"""A state's values along a text, and the regressions on them that the claims share."""

from functools import cached_property

import numpy as np

from belief_lab.states.codes import Coder
from belief_lab.states.gains import products, regressed
from belief_lab.states.timeline import Timeline
from belief_lab.stats.regression import principal_axes, r2
from belief_lab.stats.ridge import least_squares

HORIZON, DISCOUNT = 4, 0.7
ACTIONS = 3
"""Columns of the code for how a token transforms the state."""
LEAST_TRUST = 0.25
FORECAST_SHARE = 0.95
"""The forecasting part is the fewest directions that hold so much of the forecast's variance."""
RECENT_SHARE = 0.8
"""A state is recent if the last two tokens explain more of its variance."""


class StateSeries:
    """A state's values (rows, r) on the rows of a coder's timeline.

    `active` marks the rows where it is present, which for a subspace is all of them. Each
    regression is fitted on the training rows, when a claim first needs it.
    """

    def __init__(self, coder: Coder, values: np.ndarray, active: np.ndarray | None = None) -> None:
        self.timeline, self.coder, self.values = coder.timeline, coder, values
        self.active = np.ones(len(values), bool) if active is None else active
        self.z = self.timeline.centred(values)
        self.rows = self.timeline.ahead(1) + 1
        """Those that follow another. The step is fitted and scored on these."""
        self.now, self.previous = self.z[self.rows], self.z[self.rows - 1]
        if not self.active.all():  # a token moves the state only where it is present
            self.previous = np.c_[self.previous, self.active[self.rows - 1]]

    @property
    def dimensions(self) -> int:
        return self.z.shape[1]

    def fitted(self, design: np.ndarray) -> np.ndarray:
        """The state on `rows`, as a regression on a design predicts it."""
        return regressed(design, self.now, self.timeline.train[self.rows])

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
    def preceding(self) -> np.ndarray:
        """For all rows: the mean state just before the token."""
        return self.coder(self.spread(self.z[self.rows - 1]))

    @cached_property
    def from_token(self) -> np.ndarray:
        return self.fitted(self.codes[self.rows])

    @cached_property
    def actions(self) -> np.ndarray:
        """The codes and one more, since a token that reorders the states may have no mean."""
        left = self.now - self.fitted(np.c_[self.history, self.codes[self.rows]])
        codes = self.coder(self.spread(products(left, self.previous)))
        axes = principal_axes(codes[self.timeline.train])[1]
        return np.c_[self.codes, codes @ axes[:, :ACTIONS]]

    @cached_property
    def step(self) -> np.ndarray:
        """The state as the previous state and the token predict it together."""
        codes = self.actions[self.rows]
        return self.fitted(np.c_[self.history, codes, products(self.previous, codes)])

    @cached_property
    def from_two_tokens(self) -> np.ndarray:
        return self.fitted(np.c_[self.codes[self.rows], self.codes[self.rows - 1]])

    def is_recent(self, part: np.ndarray) -> bool:
        """Whether the last two tokens nearly fix a part of the state."""
        return r2(self.now @ part, self.from_two_tokens @ part) > RECENT_SHARE

    @cached_property
    def future(self) -> np.ndarray:
        """For active rows: the codes of the next few tokens, less the mean at the row's own token.

        One code is the mean state at a token, and the other the mean state just before it.
        """
        timeline, future = self.timeline, []
        codes = timeline.centred(np.c_[self.codes[:, : self.dimensions], self.preceding])
        for lag in range(1, HORIZON + 1):
            rows, later = timeline.ahead(lag), np.zeros_like(codes)
            later[rows] = DISCOUNT**lag * codes[rows + lag]
            future.append(later[self.active])
        return timeline[self.active].within_token(np.hstack(future))

    @cached_property
    def forecast_weights(self) -> np.ndarray:
        """The regression (r, columns) of `future` on the state."""
        timeline = self.timeline[self.active]
        return cautious_weights(timeline, timeline.within_token(self.z[self.active]), self.future)

    @cached_property
    def parts(self) -> list[np.ndarray]:
        """Projections (r, q): the whole state, and the part that forecasts if that is smaller.

        Claims must hold for both, so that no direction earns one while another forecasts.
        """
        whole = np.eye(self.dimensions)
        if self.dimensions == 1:
            return [whole]
        weights = self.forecast_weights
        variances, axes = principal_axes(self.z[self.active & self.timeline.train] @ weights)
        count = 1 + np.searchsorted(variances.cumsum(), FORECAST_SHARE * variances.sum())
        if count >= self.dimensions or not variances.any():
            return [whole]
        return [whole, np.linalg.qr(weights @ axes[:, :count])[0]]


def cautious_weights(timeline: Timeline, x: np.ndarray, y: np.ndarray) -> np.ndarray:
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
