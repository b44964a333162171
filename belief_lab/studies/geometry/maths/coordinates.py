"""A candidate's state: the leading linear coordinates of what it writes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from belief_lab.studies.geometry.analysis_settings import MAX_VERTICES
from belief_lab.studies.geometry.maths.elbows import LEAST_AXIS, linear_rank

MOST_WITHOUT_GAP = 7


@dataclass(frozen=True)
class StateMap:
    into: np.ndarray
    """(features, r)."""
    write: np.ndarray
    """(r, width): orthonormal directions of the residual stream."""

    @classmethod
    def fit(cls, covariance: np.ndarray, write: np.ndarray) -> Self:
        """From the features' `Timeline.covariance`, up to the gap in the singular values."""
        squares, basis = np.linalg.eigh(write.astype(float) @ write.T.astype(float))
        in_span = basis * np.sqrt(squares.clip(0))
        variances, axes = np.linalg.eigh(in_span.T @ covariance @ in_span)
        lengths = np.sqrt(variances[::-1].clip(0))
        rank = linear_rank(lengths[:MAX_VERTICES])
        rank = rank or int((lengths[:MOST_WITHOUT_GAP] >= LEAST_AXIS * lengths[0]).sum())
        into = in_span @ axes[:, ::-1][:, :rank]
        return cls(into, np.linalg.pinv(write, 1e-6).dot(into).T)

    def __call__(self, features: np.ndarray | csr_array) -> np.ndarray:
        return features @ self.into
