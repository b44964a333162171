"""Accounts of a state that is never unsure: hard states, exact values, and whole counts."""

import numpy as np
from scipy.linalg import qr
from scipy.sparse import csr_array, hstack
from scipy.sparse.linalg import lsqr
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.cluster import HDBSCAN, KMeans

from belief_lab.states.timeline import Timeline

CLUSTERED_ROWS, LEAST_ROWS, MOST_VALUES = 3000, 25, 300
MOST_BETWEEN = 0.1
"""A state rests on its values if a smaller share of the rows lies between two of them."""
NEW_VALUE = 0.7
"""A row that is this share of the usual spacing away from every value is a rare value itself."""
SETTLED = 0.25
"""A state settles if its late rows are off its vertices at most so often, beside its early ones."""
COUNTED_TOKENS = 500


def hard_states(
    points: np.ndarray, count: int, train: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The chance of each of `count` hard states, if the cloud were those states seen in noise."""
    count = min(count, len(np.unique(points[train], axis=0)))
    states = KMeans(count, n_init=4, random_state=rng.integers(2**31)).fit(points[train])
    variance = max(states.inertia_ / points[train].size, 1e-9)
    return softmax(-cdist(points, states.cluster_centers_, "sqeuclidean") / (2 * variance), axis=1)


def exact_values(points: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """The separate values (values, r) on which points (rows, r) rest, or None if they do not.

    A point lies between two values if the nearest is over half as far as the next.
    """
    drawn = rng.permutation(points)[:CLUSTERED_ROWS]
    if len(drawn) < 2 * LEAST_ROWS:
        return None
    labels = HDBSCAN(min_cluster_size=LEAST_ROWS, copy=True).fit_predict(drawn)
    if labels.max() < 1:
        return None
    values = np.array([np.median(drawn[labels == n], axis=0) for n in range(labels.max() + 1)])
    spacing = np.median(np.sort(cdist(values, values))[:, 1])
    distances = cdist(points, values).min(1)
    while distances.max() > NEW_VALUE * spacing:
        if len(values) >= MOST_VALUES:
            return None
        values = np.r_[values, points[[distances.argmax()]]]
        distances = np.minimum(distances, cdist(points, values[-1:])[:, 0])
    nearest, second = np.sort(cdist(drawn, values))[:, :2].T
    return values if np.mean(2 * nearest > second) < MOST_BETWEEN else None


def settles(value: np.ndarray, positions: np.ndarray, vertices: int) -> bool:
    """Whether texts pass through other values only on their way to so many `vertices`.

    A belief that becomes certain does so, while a counter keeps returning to all of its values.
    """
    early, late = positions <= np.quantile(positions, 0.25), positions >= np.median(positions)
    commonest = np.argsort(-np.bincount(value[late]))[:vertices]
    elsewhere = ~np.isin(value, commonest)
    return bool(elsewhere[late].mean() < SETTLED * elsewhere[early].mean())


def whole_counts(timeline: Timeline, state: np.ndarray) -> np.ndarray:
    """Regressors (rows, 2r) for a state that is r counts and a bump for the current token.

    Each token adds a whole number to each count. A count's unit is the step of one token, and the
    other tokens' steps are rounded to those units.
    """
    token = np.unique(timeline.tokens, return_inverse=True)[1]
    sizes = np.bincount(token[timeline.train], minlength=token.max() + 1)
    counted = np.argsort(-sizes, kind="stable")[:COUNTED_TOKENS]
    marks = csr_array((np.ones(len(token)), (np.arange(len(token)), token)))[:, counted]
    rows = timeline.ahead(1)[timeline.train[timeline.ahead(1)]] + 1
    # A bump is taken back at the next token, so the two effects sum to the step.
    design = hstack([marks[rows], marks[rows - 1]])
    changes = (state[rows] - state[rows - 1]).T
    effects = np.stack([lsqr(design, change, damp=0.1)[0] for change in changes], 1)
    steps = effects[: len(counted)] + effects[len(counted) :]
    pivots = qr(steps.T * np.sqrt(sizes[counted]), mode="r", pivoting=True)[1]
    added = marks @ np.round(steps @ np.linalg.pinv(steps[pivots[: state.shape[1]]]))
    counts = timeline.accumulated(added, np.eye(added.shape[1]))
    return np.c_[counts, marks @ effects[len(counted) :]]
