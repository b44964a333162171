"""The linear probes that a run keeps: fitted on all its rows, and frozen."""

from dataclasses import dataclass

import numpy as np

from belief_lab.errors import require
from belief_lab.stats.arrays import Matrix
from belief_lab.studies.spectrum.maths.ablation import unit
from belief_lab.studies.spectrum.maths.holdouts import Ratings
from belief_lab.studies.spectrum.maths.linear import fit_logistic, fit_ridge
from belief_lab.studies.spectrum.maths.scaling import unit_rows


@dataclass(frozen=True)
class FrozenProbe:
    """It takes dense rows as the model gives them, and sparse rows as TF-IDF does."""

    score_weights: np.ndarray
    score_bias: np.ndarray
    direction: np.ndarray
    tier_weights: np.ndarray
    """(tiers, width)."""
    tier_bias: np.ndarray
    centre: np.ndarray | None = None
    """What a dense row loses before it is scaled to length 1."""
    idf: np.ndarray | None = None
    """Of TF-IDF's terms."""

    def score(self, x: Matrix) -> np.ndarray:
        return self._scaled(x) @ self.score_weights + self.score_bias

    def tier(self, x: Matrix) -> np.ndarray:
        return (self._scaled(x) @ self.tier_weights.T + self.tier_bias).argmax(axis=1)

    def push(self, x: np.ndarray, change: float) -> np.ndarray:
        """The shortest vector that adds `change` to a typical row's score, to first order."""
        length = np.median(np.linalg.norm(x - (0 if self.centre is None else self.centre), axis=1))
        return change * length * self.direction / (np.linalg.norm(self.score_weights) or 1)

    def _scaled(self, x: Matrix) -> Matrix:
        width = len(self.score_weights)
        require(
            x.shape[1] == width, f"The vectors have {x.shape[1]} columns; the probe reads {width}."
        )
        return unit_rows(x, self.centre) if isinstance(x, np.ndarray) else x


def freeze(x: Matrix, labels: Ratings, alpha: float, c: float) -> FrozenProbe:
    """Both probes of rows that are already scaled."""
    ridge, logistic = fit_ridge(x, labels.score, alpha), fit_logistic(x, labels.tier, c)
    weights, bias = logistic.coef_, logistic.intercept_
    if len(bias) == 1:  # two tiers: scikit-learn keeps only the second one's logit
        weights, bias = np.r_[0 * weights, weights], np.r_[0, bias]
    return FrozenProbe(
        score_weights=ridge.weights,
        score_bias=np.reshape(ridge.bias, 1),
        direction=unit(ridge.weights),
        tier_weights=weights,
        tier_bias=bias,
    )
