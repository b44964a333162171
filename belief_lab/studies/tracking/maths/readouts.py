"""Read a target linearly from rows of activations, without letting test rows into any choice."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from belief_lab.stats.regression import principal_axes
from belief_lab.stats.ridge import Moments
from belief_lab.stats.splits import Split

BLOCK_ROWS = 8192


@dataclass(frozen=True)
class Readout:
    """A ridge probe whose penalty leaves the least error on select rows."""

    values: np.ndarray
    """(rows, targets). Select rows are read by a fit to the fit rows, and test rows by a fit to
    both, so that neither is read by a probe that saw it."""
    weights: np.ndarray
    """(inputs, targets): those that read the test rows."""
    bias: np.ndarray
    directions: np.ndarray
    """(inputs, targets): those that read the select rows."""


def read_out(x: np.ndarray, y: np.ndarray, split: np.ndarray) -> Readout:
    fit, select = (_moments(x, y, split == part) for part in (Split.FIT, Split.SELECT))
    first = fit.tune(select)
    final = (fit + select).fit(first.alpha)
    values = np.concatenate(
        [
            np.where(
                split[rows, None] == Split.TEST, final(block := x[rows].astype(float)), first(block)
            )
            for rows in _blocks(np.arange(len(x)))
        ]
    )
    return Readout(values, final.weights, final.bias, first.weights)


def select_error(values: np.ndarray, y: np.ndarray, split: np.ndarray) -> float:
    """What every choice of a site, a penalty or a rival is made by."""
    return float(np.square(values - y)[split == Split.SELECT].sum())


def narrowed(x: np.ndarray, directions: np.ndarray, split: np.ndarray, width: int) -> np.ndarray:
    """One site's part of all sites joined, scaled so that no site outweighs another.

    A site wider than `width` keeps its own probe's directions and its leading principal axes.
    """
    fit = x[split == Split.FIT]
    if x.shape[1] > width:
        basis = np.linalg.qr(np.c_[directions, principal_axes(fit)[1]][:, :width])[0]
        x = x @ basis.astype(x.dtype)
    return x / (np.sqrt(fit.var(0).sum()) or 1)


def _moments(x: np.ndarray, y: np.ndarray, mask: np.ndarray) -> Moments:
    return reduce(add, (Moments.of(x[rows], y[rows]) for rows in _blocks(np.flatnonzero(mask))))


def _blocks(rows: np.ndarray) -> Iterable[np.ndarray]:
    return np.array_split(rows, -(-len(rows) // BLOCK_ROWS))
