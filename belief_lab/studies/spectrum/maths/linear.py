"""The reported linear probes, fitted by scikit-learn, and how any probe is scored."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge

from belief_lab.stats.arrays import Array, Matrix
from belief_lab.stats.ridge import Probe
from belief_lab.studies.spectrum.maths.design import is_large
from belief_lab.studies.spectrum.maths.holdouts import Holdout, Ratings
from belief_lab.studies.spectrum.maths.metrics import confusions, r2, spread, weighted_f1

QUICK_ITERATIONS = 80


def fit_ridge(x: Matrix, score: np.ndarray, alpha: float) -> Probe:
    """Weights of (width,). Scores are standardised first, since single precision may follow."""
    mean, unit = score.mean(), score.std() or 1
    standard = (score - mean) / unit
    if is_large(x):  # iterating is quicker, unless the penalty is weak
        ridge = Ridge(alpha, solver="lsqr", tol=1e-5, max_iter=QUICK_ITERATIONS).fit(x, standard)
        if ridge.n_iter_[0] >= QUICK_ITERATIONS:
            ridge = Ridge(alpha).fit(x, standard)
    else:
        ridge = Ridge(alpha).fit(x.astype(np.float64, copy=False), standard)
    weights, bias = (unit * np.asarray(part, float) for part in (ridge.coef_, ridge.intercept_))
    return Probe(weights, bias + mean, alpha)


def fit_logistic(x: Matrix, tier: np.ndarray, c: float) -> LogisticRegression:
    return LogisticRegression(C=c, max_iter=2000).fit(x, tier)


@dataclass(frozen=True)
class Regression:
    """Held-out figures of a score probe: means over splits, their spread, and each split's."""

    r2: float
    r2_sd: float | None
    mse: float
    mse_sd: float | None
    r2_by_split: Array
    mse_by_split: Array


@dataclass(frozen=True)
class Classification:
    """Held-out figures of a tier probe. F1 is weighted by the size of each tier."""

    accuracy: float
    accuracy_sd: float | None
    f1: float
    f1_sd: float | None
    accuracy_by_split: Array
    f1_by_split: Array
    confusion: Array
    """(true tier, predicted tier), summed over splits."""


@dataclass(frozen=True)
class RidgeScores(Regression):
    alpha: float
    """The median over splits."""
    alpha_by_split: Array


@dataclass(frozen=True)
class LogisticScores(Classification):
    c: float
    """The median over splits."""
    c_by_split: Array


def score_regression(
    labels: Ratings, holdouts: Sequence[Holdout], predictions: Sequence[np.ndarray]
) -> Regression:
    """Score one array of predictions for the test rows of each split."""
    pairs = [(labels.score[h.test], p) for h, p in zip(holdouts, predictions, strict=True)]
    fit = np.array([r2(truth, predicted) for truth, predicted in pairs])
    error = np.array([np.mean((truth - predicted) ** 2) for truth, predicted in pairs])
    return Regression(
        r2=float(fit.mean()),
        r2_sd=spread(fit),
        mse=float(error.mean()),
        mse_sd=spread(error),
        r2_by_split=fit,
        mse_by_split=error,
    )


def score_classification(
    labels: Ratings, holdouts: Sequence[Holdout], predictions: Sequence[np.ndarray]
) -> Classification:
    counts = np.concatenate(
        [
            confusions(labels.tier[holdout.test, None], predicted[:, None], labels.n_tiers)
            for holdout, predicted in zip(holdouts, predictions, strict=True)
        ]
    )
    hits = np.trace(counts, axis1=1, axis2=2) / counts.sum(axis=(1, 2))
    f1 = weighted_f1(counts)
    return Classification(
        accuracy=float(hits.mean()),
        accuracy_sd=spread(hits),
        f1=float(f1.mean()),
        f1_sd=spread(f1),
        accuracy_by_split=hits,
        f1_by_split=f1,
        confusion=counts.sum(axis=0),
    )
