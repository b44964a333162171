"""AANet as a scikit-learn transformer."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from belief_lab.errors import require
from belief_lab.runs.stages import Job
from belief_lab.settings.common import explained
from belief_lab.stats.archetypes import Frame
from belief_lab.studies.geometry.analysis_settings import MAX_VERTICES, AanetSettings
from belief_lab.studies.geometry.stages import archetypes

NAME = "rows"


class SimplexModel(TransformerMixin, BaseEstimator):
    """Fit a simplex, which may be curved, to rows; `transform` gives their barycentric weights.

    It fits one to any cloud. Whether the cloud is a simplex is for `assess_cluster` to say.

    Args:
        n_vertices: K. If unset, it is chosen from 2 to 8 by the loss on a held-out fifth of rows.
        steps: Most training steps for each network.
        random_state: Seeds the held-out rows and the networks.

    Attributes:
        n_vertices_: K.
        vertices_: (K, columns).
        vertex_spread_: How far the other restarts' vertices lie from these, in edges.
    """

    def __init__(
        self, n_vertices: int | None = None, *, steps: int = 1000, random_state: int = 0
    ) -> None:
        self.n_vertices, self.steps, self.random_state = n_vertices, steps, random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        require(
            self.n_vertices is None or 2 <= self.n_vertices <= MAX_VERTICES,
            f"n_vertices is {self.n_vertices}; set it from 2 to {MAX_VERTICES}, or to None.",
        )
        x = validate_data(self, X, dtype=float, ensure_min_samples=5 * archetypes.LEAST_SELECT_ROWS)
        shuffled = np.random.default_rng(self.random_state).permutation(x)
        select, fit = np.split(shuffled, [len(x) // 5])
        require(np.ptp(fit, axis=0).any() and np.ptp(select, axis=0).any(), "X hardly varies.")
        features = {
            NAME: archetypes.SplitFeatures(fit, select, Frame.fit(fit, np.eye(x.shape[1])), 1.0)
        }
        with explained():
            settings, job = AanetSettings(steps=self.steps), Job(self.random_state)
        k = self.n_vertices or archetypes.search(job, features, settings, "search")[NAME].elbow.k
        found = archetypes.refit(job, features, {NAME: k}, settings, "refit")
        self._simplex, self.vertex_spread_ = found[NAME]
        self.n_vertices_, self.vertices_ = k, self._simplex.features(np.eye(k))
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Weights (rows, K). They sum to 1, and are negative outside the simplex."""
        check_is_fitted(self, "vertices_")
        return self._simplex.weights(validate_data(self, X, dtype=float, reset=False))

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """The rows that stand for weights (rows, K)."""
        check_is_fitted(self, "vertices_")
        weights = check_array(X, dtype=float)
        require(
            weights.shape[1] == self.n_vertices_,
            f"X has {weights.shape[1]} columns; give one for each of {self.n_vertices_} vertices.",
        )
        return self._simplex.features(weights)
