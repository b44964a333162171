"""The MLP regressor and classifier on 20 splits of 636 × 1024, against scikit-learn's MLPs."""

import time
from importlib import import_module

import numpy as np
from sklearn.neural_network import MLPClassifier, MLPRegressor

from belief_lab.probing.holdouts import Holdout, Labels, Matrix
from belief_lab.probing.linear import score_classification, score_regression
from belief_lab.runs.stages import Job
from belief_lab.studies.spectrum.mlps import train_bank
from belief_lab.studies.spectrum.settings import MlpSettings
from benchmarks.rated_vectors import planted

TOLERANCE = 0.03
Predictions = list[list[np.ndarray]]


def banks(x: Matrix, labels: Labels, holdouts: list[Holdout]) -> Predictions:
    features = dict.fromkeys(range(len(holdouts)), x)
    return [
        train_bank(Job(), kind, features, labels, holdouts, MlpSettings(), 1.0, kind)
        for kind in ("regressor", "classifier")
    ]


def plain_loop(x: Matrix, labels: Labels, holdouts: list[Holdout]) -> Predictions:
    return [
        [
            kind(hidden_layer_sizes=(128, 64), early_stopping=True, random_state=n)
            .fit(x[holdout.train], targets[holdout.train])
            .predict(x[holdout.test])
            for n, holdout in enumerate(holdouts)
        ]
        for kind, targets in ((MLPRegressor, labels.score), (MLPClassifier, labels.tier))
    ]


def figures(labels: Labels, holdouts: list[Holdout], predictions: Predictions) -> dict[str, float]:
    tier = score_classification(labels, holdouts, predictions[1])
    r2 = score_regression(labels, holdouts, predictions[0]).r2
    return {"r2": r2, "accuracy": tier.accuracy, "f1": tier.f1}


def measure() -> dict[str, float]:
    x, labels, holdouts = planted()
    for module in ("modules.mlp_probes", "runs.training"):  # neither side's imports are timed
        import_module(f"belief_lab.{module}")
    start = time.perf_counter()
    ours = figures(labels, holdouts, banks(x, labels, holdouts))
    middle = time.perf_counter()
    theirs = figures(labels, holdouts, plain_loop(x, labels, holdouts))
    seconds, baseline = middle - start, time.perf_counter() - middle
    if not all(ours[name] >= theirs[name] - TOLERANCE for name in ours):
        raise AssertionError(f"The bank scores {ours}, and scikit-learn {theirs}.")
    times = {"ratio": baseline / seconds, "seconds": seconds, "baseline_seconds": baseline}
    return times | ours | {f"baseline_{name}": value for name, value in theirs.items()}
