"""Tests of whether related rows are more alike than others, which would let a probe cheat.

A label is given as a centred array of (rows, dimensions), so that the product of two rows says
how alike their labels are.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.stats import chi2, rankdata

from belief_lab.stats.resampling import group_sums

MAX_DIMENSIONS = 16
WINDOWS = (1, 4, 16, 64, 256)
"""How many rows back a neighbour may lie."""
PAIRS, SHUFFLES = 4000, 40


def label_vectors(label: np.ndarray, categorical: bool) -> np.ndarray:
    """Ranks of numbers, or one-hot classes, which are projected at random if they are many."""
    if categorical:
        classes, index = np.unique(label, return_inverse=True)
        if len(classes) <= MAX_DIMENSIONS:
            vectors = np.eye(len(classes))[index]
        else:
            vectors = np.random.default_rng(0).normal(size=(len(classes), MAX_DIMENSIONS))[index]
    else:
        vectors = rankdata(label)[:, None]
    return vectors - vectors.mean(axis=0)


def group_means(y: np.ndarray, ids: np.ndarray) -> np.ndarray:
    return group_sums(y, ids) / np.bincount(ids)[:, None]


@dataclass(frozen=True)
class Explained:
    share: float
    """Of the label's variance, beyond what as many random groups would explain."""
    p: float


def explained_by(y: np.ndarray, ids: np.ndarray) -> Explained:
    """Do rows of one group have like labels? The sum of their products is compared with a χ²."""
    rows, sizes = len(y), np.bincount(ids)
    y = y - y.mean(axis=0)
    covariance = y.T @ y / rows
    variance, squares = np.trace(covariance), np.square(covariance).sum()
    repeats = rows - len(sizes)
    freedom = ((sizes - 1) / sizes).sum() - (repeats / rows) ** 2
    if variance < 1e-12 or not repeats or len(sizes) == 1:
        return Explained(0.0, 1.0)
    products = np.square(group_sums(y, ids)).sum(axis=1) - np.bincount(ids, np.square(y).sum(1))
    excess = (products / sizes).sum() + variance * repeats / (rows - 1)
    z = excess / np.sqrt(2 * squares * freedom)
    degrees = freedom * variance**2 / squares
    p = chi2.sf(degrees + z * np.sqrt(2 * degrees), degrees)
    return Explained(float(excess / (rows * variance)), float(p))


def serial_z(y: np.ndarray) -> float:
    """How far the labels of neighbours agree, in standard errors, in the window that shows most."""
    rows = len(y)
    y = y - y.mean(axis=0)
    covariance = y.T @ y / rows
    if np.trace(covariance) < 1e-12:
        return 0.0
    sums = np.r_[np.zeros((1, y.shape[1])), y.cumsum(axis=0)]
    place, scores = np.arange(rows), []
    for window in [each for each in WINDOWS if each <= max(1, rows / 10)]:
        start = (place - window).clip(0)
        pairs = (place - start).sum()
        excess = (y * (sums[place] - sums[start])).sum() + pairs * np.trace(covariance) / (rows - 1)
        freedom = pairs * (1 - 2 * pairs / rows**2)
        scores.append(excess / np.sqrt(freedom * np.square(covariance).sum()))
    return float(max(scores))


def content_z(x: np.ndarray | sparse.csr_array, classes: np.ndarray) -> float:
    """How far neighbouring rows of `x` are more alike than if each class's rows were shuffled."""
    rng, rows = np.random.default_rng(0), len(classes)
    lags = np.arange(1, 5)
    pairs = rng.permutation((rows - lags[-1]) * len(lags))[:PAIRS]
    first = pairs // len(lags)
    second = first + lags[pairs % len(lags)]
    by_class, order = np.argsort(classes, kind="stable"), np.arange(rows)
    likeness = np.empty(1 + SHUFFLES)
    for draw in range(len(likeness)):
        likeness[draw] = (x[order[first]] * x[order[second]]).sum()
        order[by_class] = np.lexsort((rng.random(rows), classes))
    return float((likeness[0] - likeness[1:].mean()) / max(likeness[1:].std(), 1e-9))
