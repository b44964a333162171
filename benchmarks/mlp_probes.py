"""The MLP regressor and classifier on 20 splits of 636 × 1024, against scikit-learn's MLPs.

Both sides get the same scaled rows, first weights, batches, stopping rows and stopping rule, so
they should reach the same networks.
"""

import time
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier, MLPRegressor

from belief_lab.datamodules.probe_rows import ProbeTask
from belief_lab.modules.mlp_probes import MIN_GAIN, SCORE_SPREAD, WEIGHT_DECAY, MlpProbeBank
from belief_lab.runs.stages import Job
from belief_lab.stats.arrays import Matrix
from belief_lab.studies.spectrum.maths.holdouts import Holdout, Ratings
from belief_lab.studies.spectrum.maths.linear import score_classification, score_regression
from belief_lab.studies.spectrum.mlps import train_bank
from belief_lab.studies.spectrum.settings import MlpSettings
from benchmarks.rated_vectors import planted

TOLERANCE = 0.005
"""Either way, for rounding that changes where a network stops."""
SETTINGS = MlpSettings()
Fits = list[tuple[np.ndarray, float]]
"""For each split, its test predictions and its best stopping loss."""


def banks(x: Matrix, labels: Ratings, holdouts: list[Holdout]) -> list[MlpProbeBank]:
    features = dict.fromkeys(range(len(holdouts)), x)
    return [
        train_bank(Job(), kind, features, labels, holdouts, SETTINGS, [], kind)
        for kind in ("regressor", "classifier")
    ]


def fits_of(bank: MlpProbeBank) -> Fits:
    return list(zip(bank.test_predictions(), bank.best_loss.tolist(), strict=True))


def plain_fit(task: ProbeTask, bank: MlpProbeBank) -> tuple[np.ndarray, float]:
    """An epoch at a time, since its own rule stops on accuracy, with rows of its own choice."""
    x = task.x - task.x[task.fit].mean(axis=0)
    x /= np.sqrt(np.square(x[task.fit]).sum(axis=1).mean())
    y, tiers, steps = task.targets, bank.n_tiers, bank.steps_per_epoch
    mean, unit = y[task.fit].mean(), y[task.fit].std() / SCORE_SPREAD
    y = y if tiers else ((y - mean) / unit).astype(np.float32)
    network = _network(task, tiers, -(-len(task.fit) // steps))
    best, stale, kept = np.inf, 0, None
    for epoch in range(SETTINGS.epochs):
        order = np.random.default_rng([task.seed, epoch]).permutation(task.fit)
        rows = np.concatenate([order[step::steps] for step in range(steps)])
        if tiers:
            network.partial_fit(x[rows], y[rows], None, np.arange(tiers))
            chances = network.predict_proba(x[task.stop])[np.arange(len(task.stop)), y[task.stop]]
            loss = -np.log(chances).mean()
        else:
            network.partial_fit(x[rows], y[rows])
            loss = np.square(network.predict(x[task.stop]) - y[task.stop]).mean()
        stale = 0 if loss < best - MIN_GAIN else stale + 1
        if loss < best:
            best, kept = (
                loss,
                [[a.copy() for a in p] for p in (network.coefs_, network.intercepts_)],
            )
        if stale >= bank.patience:
            break
    assert kept is not None
    network.coefs_, network.intercepts_ = kept
    predicted = network.predict(x[task.test])
    return (predicted if tiers else predicted * unit + mean), float(best)


def _network(task: ProbeTask, tiers: int, batch: int) -> Any:
    rng = np.random.default_rng(task.seed)

    def first_weights(inputs: int, outputs: int, dtype: type) -> tuple[np.ndarray, np.ndarray]:
        layer = rng.uniform(-1, 1, (inputs + 1, outputs)) * np.sqrt(6 / (inputs + outputs))
        if outputs == tiers:
            layer[-1] = np.log((np.bincount(task.targets[task.fit]) + 1) / (len(task.fit) + tiers))
        return layer[:-1].astype(dtype), layer[-1].astype(dtype)

    network = (MLPClassifier if tiers else MLPRegressor)(
        hidden_layer_sizes=SETTINGS.hidden,
        alpha=WEIGHT_DECAY * batch / (1 if tiers else 2),  # its squared error is halved
        batch_size=batch,
        learning_rate_init=SETTINGS.learning_rate,
        shuffle=False,
    )
    network._init_coef = first_weights
    return network


def figures(labels: Ratings, holdouts: list[Holdout], fits: list[Fits]) -> dict[str, float]:
    (scores, score_losses), (tiers, tier_losses) = (zip(*each, strict=True) for each in fits)
    return {
        "r2": score_regression(labels, holdouts, scores).r2,
        "f1": score_classification(labels, holdouts, tiers).f1,
        "stopping_error": float(np.mean(score_losses)) / SCORE_SPREAD**2,
        "stopping_log_loss": float(np.mean(tier_losses)),
    }


def measure(rows: int = 636, width: int = 1024, splits: int = 20) -> dict[str, float]:
    x, labels, holdouts = planted(rows, width, splits)
    import_module("belief_lab.runs.training")  # neither side's imports are timed
    start = time.process_time()
    trained = banks(x, labels, holdouts)
    ours = figures(labels, holdouts, [fits_of(bank) for bank in trained])
    middle = time.process_time()
    plain = [[plain_fit(task, bank) for task in bank.tasks] for bank in trained]
    theirs = figures(labels, holdouts, plain)
    seconds, baseline = middle - start, time.process_time() - middle
    if not all(abs(ours[name] - theirs[name]) <= TOLERANCE for name in ours):
        raise AssertionError(f"The bank scores {ours}, and scikit-learn {theirs}.")
    times = {"ratio": baseline / seconds, "seconds": seconds, "baseline_seconds": baseline}
    return times | ours | {f"baseline_{name}": value for name, value in theirs.items()}
