"""Scores of a regression, tables of means, and principal axes."""

from scipy.sparse import csr_array
import numpy as np

from belief_lab.stats.ridge import least_squares


def r2(truth: np.ndarray, prediction: np.ndarray) -> float:
    """The share of the total variance of (rows, targets) that is explained; 0 if there is none."""
    total = np.square(truth - truth.mean(0)).sum()
    return float(1 - np.square(truth - prediction).sum() / total) if total > 1e-12 else 0.0


def held_out_r2(x: np.ndarray, y: np.ndarray, train: np.ndarray) -> float:
    """Fit on the rows that the mask `train` marks, and score the others."""
    return r2(y[~train], least_squares(x[train], y[train])(x[~train]))


def lookup(keys: np.ndarray, y: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Predict each row by the training rows' mean for its key, or overall for an unseen key."""
    index = np.unique(keys, return_inverse=True)[1]
    rows = np.flatnonzero(train)
    sums = csr_array((np.ones(len(rows)), (index[rows], rows)), (index.max() + 1, len(y))) @ y
    counts = np.bincount(index[train], minlength=len(sums))[:, None]
    return np.where(counts > 0, sums / counts.clip(1), y[train].mean(0))[index]


def principal_axes(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Variances, largest first, and their directions as the columns of (inputs, inputs)."""
    centred = x - x.mean(0, dtype=np.float64)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(x))
    return variances[::-1].clip(0), axes[:, ::-1]
