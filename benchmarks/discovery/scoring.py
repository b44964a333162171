"""Read each known state from the best of several candidates: a model's layers, or found states.

The target is the one-hot label. Less its mean it has rank K − 1, so a ridge regression on it reads
K − 1 directions of a candidate. The candidate and the penalty are chosen by two-fold validation
over the given groups. The regression is then fitted on all of those, and scored on the others.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from belief_lab.stats.regression import lookup, r2
from benchmarks.discovery.passages import UNKNOWN

MOST_STATES = 50
MOST_DIMENSIONS = 8
"""A found state's later dimensions are not read. Otherwise the whole stream could be one state."""
LEAST_PROBE = 0.25
PENALTIES = (1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0)
"""They are added to the diagonal of the inputs' correlation matrix."""


@dataclass(frozen=True)
class Truth:
    """The known states of some tokens. Each array is (rows,)."""

    labels: Mapping[str, np.ndarray]
    groups: np.ndarray
    is_given: np.ndarray

    def without(self, rows: list[int]) -> "Truth":
        """The same, with every state unknown at those rows."""
        dropped = np.isin(np.arange(len(self.groups)), rows)
        labels = {state: np.where(dropped, UNKNOWN, own) for state, own in self.labels.items()}
        return Truth(labels, self.groups, self.is_given)

    def target(self, state: str, rows: np.ndarray) -> np.ndarray:
        """(rows, values), one-hot."""
        return np.eye(self.labels[state].max() + 1, dtype=np.float32)[self.labels[state][rows]]


@dataclass(frozen=True)
class Match:
    """The candidate that was chosen for a known state, and its R² on the scored groups."""

    candidate: str | None
    dimensions: int
    r2: float


class Ridge:
    """Ridge regressions on one set of standardised inputs, for any target and penalty."""

    def __init__(self, x: np.ndarray) -> None:
        self.mean = x.mean(0, dtype=float).astype(np.float32)
        self.centred = x - self.mean
        covariance = (self.centred.T @ self.centred).astype(float) / len(x)
        spread = np.sqrt(np.diag(covariance))
        spread[spread == 0] = 1
        self.variances, axes = np.linalg.eigh(covariance / np.outer(spread, spread))
        self.axes = axes / spread[:, None]

    def predict(self, y: np.ndarray, x: np.ndarray, penalties: Iterable[float]) -> list[np.ndarray]:
        """For each penalty, what a fit to the targets y predicts at the new inputs x."""
        mean = y.mean(0, dtype=float).astype(np.float32)
        along = self.axes.T @ (self.centred.T @ (y - mean)) / len(y)
        weights = [self.axes @ (along / (self.variances + own)[:, None]) for own in penalties]
        stacked = np.hstack(weights).astype(np.float32)
        return [own + mean for own in np.hsplit(x @ stacked - self.mean @ stacked, len(weights))]


def match_found(found: Mapping[str, np.ndarray], truth: Truth) -> dict[str, Match]:
    """As `best_matches`, for a method's states in its own order, and within the budget."""
    allowed = {name: found[name][:, :MOST_DIMENSIONS] for name in list(found)[:MOST_STATES]}
    return best_matches(allowed, truth)


def best_matches(candidates: Mapping[str, np.ndarray], truth: Truth) -> dict[str, Match]:
    """Each known state's match among candidates of shape (rows, dimensions)."""
    if not candidates:
        return {state: Match(candidate=None, dimensions=0, r2=0.0) for state in truth.labels}
    errors = [_validation_errors(x, truth) for x in candidates.values()]
    matches = {}
    for state, labels in truth.labels.items():
        table = np.array([own[state] for own in errors])
        best, penalty = np.unravel_index(table.argmin(), table.shape)
        name = list(candidates)[best]
        fit, scored = (own & (labels != UNKNOWN) for own in (truth.is_given, ~truth.is_given))
        x, y = candidates[name], truth.target(state, fit)
        [predicted] = Ridge(x[fit]).predict(y, x[scored], [PENALTIES[penalty]])
        matches[state] = Match(name, x.shape[1], r2(truth.target(state, scored), predicted))
    return matches


def _validation_errors(x: np.ndarray, truth: Truth) -> dict[str, np.ndarray]:
    """For each state, (penalties,). States that are known at the same rows share their work."""
    alike: dict[bytes, list[str]] = {}
    for state, labels in truth.labels.items():
        alike.setdefault((labels != UNKNOWN).tobytes(), []).append(state)
    errors = {state: np.zeros(len(PENALTIES)) for state in truth.labels}
    for states in alike.values():
        rows = np.flatnonzero(truth.is_given & (truth.labels[states[0]] != UNKNOWN))
        if not np.isfinite(x[rows]).all():
            raise ValueError("A candidate has values that are not finite.")
        folds = np.unique(truth.groups[rows], return_inverse=True)[1] % 2
        for fold in (0, 1):
            fit, held = rows[folds != fold], rows[folds == fold]
            ridge, inputs = Ridge(x[fit]), x[held]
            for state in states:
                predictions = ridge.predict(truth.target(state, fit), inputs, PENALTIES)
                target = truth.target(state, held)
                errors[state] += [np.square(own - target).sum(dtype=float) for own in predictions]
    return errors


def token_table(tokens: np.ndarray, truth: Truth) -> dict[str, float]:
    """The R² of each state's mean for the current token, which shows what needs no memory."""
    scores = {}
    for state, labels in truth.labels.items():
        known = labels != UNKNOWN
        y, given = truth.target(state, known), truth.is_given[known]
        scores[state] = r2(y[~given], lookup(tokens[known], y, given)[~given])
    return scores


def recall(pairs: Iterable[tuple[float, float]]) -> float | None:
    """From each known state's found R² and probe's R². It is None if no probe is good enough."""
    shares = [found / probe for found, probe in pairs if probe >= LEAST_PROBE]
    return float(np.mean(shares)) if shares else None
