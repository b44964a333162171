"""Independent subspace analysis: ICA, then groups of sources that depend on each other."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning

from belief_lab.errors import require
from belief_lab.stats.regression import principal_axes

MOST_CORRELATION = 0.2
"""Between any views of two sources in different groups."""
LEAST_SPREAD = 0.5
"""No view is scaled up from less. The size of a two-valued source varies only by what leaks in."""
CLEAR_GAP = 1.1
"""Between the lengths of two neighbouring principal axes."""
LEAST_COHESION = 0.5
"""An eigenvalue above this marks a group whose dependence lies mostly within it."""


@dataclass(frozen=True)
class Decomposition:
    read: np.ndarray
    """(width, sources): sources = x @ read, uncorrelated and of unit variance."""
    write: np.ndarray
    """(sources, width)."""
    groups: np.ndarray
    """(sources,), numbered from the group that holds most variance."""


def independent_subspaces(
    x: np.ndarray, before: np.ndarray, most: int, rng: np.random.Generator
) -> Decomposition:
    """Decompose centred (rows, width), choosing the dimension and the groups from the data.

    `before` is the same for each row's previous position, or zero where it has none.

    Every dimension up to `most` is tried, and the one with the most independent groups is kept.
    Leading components are well determined only where their spectrum has a gap, so among equals
    it is the one whose gap, times the variance before it, is largest. Without a clear gap, each
    variable trails off into later components, so it is the one that keeps the most.
    """
    variances, axes = principal_axes(x)
    most = min(most, int((variances > 1e-8 * variances[0]).sum()))
    require(most >= 2, "The residual stream varies along fewer than two directions at this site.")
    lengths = np.sqrt(np.r_[variances, 0])
    gaps = np.where(lengths[:-1] > CLEAR_GAP * lengths[1:], -np.diff(lengths), 0)
    merits = gaps * variances.cumsum()
    found = {n: _decompose(x, before, variances[:n], axes[:, :n], rng) for n in range(2, most + 1)}
    return found[max(found, key=lambda n: (found[n].groups.max(), merits[n - 1], n))]


def dependence(sources: np.ndarray, before: np.ndarray) -> np.ndarray:
    """For each pair of sources, the largest of three kinds of squared correlation."""
    # A variable's past can look independent of its present on one row, but not on the next.
    lagged = np.square(sources.T @ before / len(sources))
    kinds = [_between_views(sources), _with_a_third(sources), lagged, lagged.T]
    return np.max(kinds, axis=0) * (1 - np.eye(sources.shape[1]))


def group_sources(affinity: np.ndarray) -> np.ndarray:
    """Spectral clustering into the most groups, of two or more sources, that are independent."""
    degrees = np.sqrt(affinity.sum(1)).clip(1e-12)
    values, vectors = np.linalg.eigh(affinity / degrees / degrees[:, None])
    for count in range(min(len(values) // 2, int((values > LEAST_COHESION).sum())), 1, -1):
        embedding = vectors[:, -count:] / degrees[:, None]
        seeds = qr(embedding.T, pivoting=True)[2][:count]
        labels = abs(embedding @ np.linalg.pinv(embedding[seeds])).argmax(1)
        across = affinity[labels[:, None] != labels]
        if np.bincount(labels).min() >= 2 and across.max() <= MOST_CORRELATION**2:
            return labels
    return np.zeros(len(affinity), int)


def _between_views(sources: np.ndarray) -> np.ndarray:
    """Among s, tanh s, |s| and s²."""
    n = sources.shape[1]
    views = np.stack([sources, np.tanh(sources), abs(sources), sources**2], 2)
    views = (views - views.mean(0)) / views.std(0).clip(LEAST_SPREAD)
    flat = views.reshape(len(views), -1)
    return np.square(flat.T @ flat / len(flat)).reshape(n, 4, n, 4).max((1, 3))


def _with_a_third(sources: np.ndarray) -> np.ndarray:
    """Of a pair's product with any source. A tetrahedron's axes are independent two at a time."""
    moments = np.stack([(sources * column[:, None]).T @ sources for column in sources.T])
    squares = np.square(sources)
    return np.square(moments).max(2) / (squares.T @ squares * len(sources)).clip(1e-12)


def _decompose(
    x: np.ndarray,
    before: np.ndarray,
    variances: np.ndarray,
    axes: np.ndarray,
    rng: np.random.Generator,
) -> Decomposition:
    whiten = axes / np.sqrt(variances)
    with warnings.catch_warnings():
        # Within a dependent group no rotation is best, so ICA may not settle; the group does.
        warnings.simplefilter("ignore", ConvergenceWarning)
        ica = FastICA(whiten=False, max_iter=100, random_state=rng.integers(2**31)).fit(x @ whiten)
    read = whiten @ ica.components_.T
    write = ica.components_ @ (axes * np.sqrt(variances)).T
    labels = group_sources(dependence(x @ read, before @ read))
    held = np.bincount(labels, np.square(write).sum(1))
    return Decomposition(read, write, np.argsort(np.argsort(-held))[labels])
