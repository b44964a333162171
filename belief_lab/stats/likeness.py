"""Tests of whether related rows are more alike than others, which would let a probe cheat.

A label is given as a centred array of (rows, dimensions), so that the product of two rows says
how alike their labels are.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.stats import chi2, rankdata

from belief_lab.stats.arrays import Matrix
from belief_lab.stats.groups import number_keys
from belief_lab.stats.resampling import group_sums

MAX_CLASSES = 12
"""A score with up to this many values or bins is a scale. More of them name sources."""
MAX_DIMENSIONS = 16
WINDOWS = (1, 4, 16, 64, 256)
"""How many rows back a neighbour may lie."""
NEAR_LAGS, FAR_LAGS = range(1, 5), range(5, 13)
"""How many rows apart two rows may lie whose content is compared."""


@dataclass(frozen=True)
class Label:
    """What a probe is to read. Every array is (rows,)."""

    values: np.ndarray
    categorical: bool
    tiers: np.ndarray | None = None
    """Classes that a table gives beside a score."""

    def take(self, rows: np.ndarray) -> "Label":
        tiers = None if self.tiers is None else self.tiers[rows]
        return Label(self.values[rows], self.categorical, tiers)

    @property
    def is_discrete(self) -> bool:
        """Whether it is a class, or a score on a short scale such as stars."""
        return self.categorical or len(np.unique(self.values)) <= MAX_CLASSES

    def vectors(self) -> np.ndarray:
        return label_vectors(self.values, self.categorical)

    def classes(self) -> np.ndarray:
        """The label as a few classes, by which a file may have been sorted."""
        if self.tiers is not None:
            return number_keys(self.tiers)
        if self.is_discrete:
            return number_keys(self.values)
        return number_keys((rankdata(self.values) - 1) * MAX_CLASSES // len(self.values))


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


@dataclass(frozen=True)
class ContentLinks:
    """How much more alike neighbouring rows are than other rows of the same classes."""

    z: float
    """Over the whole file, in standard errors."""
    across: np.ndarray
    """(rows,): the mean over the pairs that a cut just before each row would part."""


def content_links(x: Matrix, classes: np.ndarray, lags: range = NEAR_LAGS) -> ContentLinks:
    """The links among rows of (rows, width), whose classes are numbered from 0."""
    rows, sizes = len(classes), np.bincount(classes)
    members = sparse.csr_array((np.ones(rows), (classes, np.arange(rows))))
    sums = members @ x
    totals = sums @ sums.T
    totals = totals.toarray() if sparse.issparse(totals) else totals
    totals -= np.diag(members @ (x * x).sum(axis=1))
    expected = totals / (np.outer(sizes, sizes) - np.diag(sizes)).clip(1)

    def excess(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (x[first] * x[second]).sum(axis=1) - expected[classes[first], classes[second]]

    first = np.concatenate([np.arange(rows - lag) for lag in lags])
    second = np.concatenate([np.arange(lag, rows) for lag in lags])
    shuffled = np.random.default_rng(0).permutation(rows)
    near, by_chance = excess(first, second), excess(shuffled[first], shuffled[second])

    def over_gaps(values: np.ndarray) -> np.ndarray:
        opened = np.bincount(first + 1, values, rows + 1)
        return (opened - np.bincount(second + 1, values, rows + 1)).cumsum()[:rows]

    return ContentLinks(
        z=float(near.sum() / max(np.linalg.norm(by_chance), 1e-9)),
        across=over_gaps(near) / over_gaps(np.ones(len(near))).clip(1),
    )
