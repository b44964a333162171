"""Simpler accounts of a cloud, which barycentric weights must improve on.

Each is a design matrix (rows, columns) for all rows, made from the rows that `train` marks.
"""

from itertools import combinations

import numpy as np
from sklearn.preprocessing import PolynomialFeatures

from belief_lab.stats.regression import principal_axes
from belief_lab.stats.ridge import least_squares

KNOTS = 10


def bent(values: np.ndarray, train: np.ndarray) -> np.ndarray:
    """A basis for piecewise-linear functions of (rows,), with knots at its quantiles."""
    corners = np.quantile(values[train], np.arange(1, KNOTS + 1) / (KNOTS + 1))
    return np.c_[values, (values[:, None] - corners).clip(0)]


def best_directions(
    inputs: np.ndarray, targets: np.ndarray, train: np.ndarray, count: int
) -> np.ndarray:
    """Functions of the linear summaries that predict most: reduced-rank regression."""
    predicted = least_squares(inputs[train], targets[train])(inputs)
    return _functions_of(predicted @ principal_axes(predicted[train])[1][:, :count], train)


def steepest_directions(
    points: np.ndarray, targets: np.ndarray, train: np.ndarray, count: int
) -> np.ndarray:
    """Functions of the directions along which a cubic fit to the targets changes most.

    A linear fit points the wrong way when a curved response meets a skewed cloud.
    """
    scaled = points / points[train].std(0).clip(1e-9)
    cubic, x = PolynomialFeatures(3).fit_transform, scaled[train]
    fit = least_squares(cubic(x), targets[train])
    nudged = np.stack([fit(cubic(x + step)) for step in 1e-3 * np.eye(x.shape[1])])
    slopes = (nudged - fit(cubic(x))).reshape(len(nudged), -1)
    return _functions_of(scaled @ np.linalg.eigh(slopes @ slopes.T)[1][:, -count:], train)


def star(weights: np.ndarray) -> np.ndarray:
    """The nearest vertex and the nearness to it: separate rays, each with an intensity."""
    nearest = nearest_vertex(weights)
    return np.c_[nearest, nearest * weights]


def nearest_vertex(weights: np.ndarray) -> np.ndarray:
    return np.eye(weights.shape[1])[weights.argmax(1)]


def _functions_of(summaries: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Any function of each column, and the columns' products."""
    columns = (summaries - summaries[train].mean(0)).T
    products = [one * other for one, other in combinations(columns, 2)]
    return np.column_stack([*(bent(column, train) for column in columns), *products])
