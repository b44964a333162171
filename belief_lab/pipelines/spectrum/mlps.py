"""The stage that trains the MLP probes, in banks that ranks divide among them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from math import ceil
from typing import Any

import numpy as np

from belief_lab.errors import require
from belief_lab.pipelines.spectrum.vectors import Vectors, stored_splits
from belief_lab.probing.ablation import fit_ablation, fit_leace
from belief_lab.probing.holdouts import Holdout, Labels, Matrix, inner_holdouts
from belief_lab.probing.linear import score_classification, score_regression
from belief_lab.probing.locality import error_locality
from belief_lab.runs.stages import Job, Stage, derive_seed, stage
from belief_lab.runs.store import read_arrays, write_arrays
from belief_lab.settings.spectrum import MlpSettings

KINDS = ("regressor", "classifier", "ablated", "leace")
STOPPING_PARTS = 10
BANK_WEIGHTS = 10_000_000
"""First-layer weights in one bank; with Adam's state and the best copy, 20 bytes each."""


@stage("mlp_probes", version=1, parallel="shards")
def probe_with_mlps(
    job: Job, *, vectors: Vectors, splits: Stage, settings: MlpSettings, alpha: float
) -> None:
    labels, holdouts = stored_splits(splits)
    features = vectors.features()
    x = cache(lambda n: features(holdouts[n]))
    size = max(1, BANK_WEIGHTS // (x(0).shape[1] * settings.hidden[0]))
    banks = {
        f"{kind}-{start:04}": (kind, range(len(holdouts))[start : start + size])
        for kind in KINDS
        for start in range(0, len(holdouts), size)
    }
    for name in job.to_do(banks, lambda name: job.path / f"{name}.safetensors"):
        kind, members = banks[name]
        own = {n: x(n) for n in members}
        predictions = train_bank(job, kind, own, labels, holdouts, settings, alpha, name)
        arrays = {str(n): predicted for n, predicted in zip(members, predictions, strict=True)}
        write_arrays(job.path / f"{name}.safetensors", arrays)


def train_bank(
    job: Job,
    kind: str,
    features: dict[int, Matrix],
    labels: Labels,
    holdouts: Sequence[Holdout],
    settings: MlpSettings,
    alpha: float,
    name: str,
) -> list[np.ndarray]:
    """Test predictions of one network for each split in `features`, seeded by its split."""
    from belief_lab.datamodules.probe_rows import ProbeRows, ProbeTask
    from belief_lab.modules.mlp_probes import MlpProbeBank
    from belief_lab.runs.training import fit

    tasks = []
    for n, x in features.items():
        rng = job.rng("stopping rows", n)
        [inner] = inner_holdouts(labels.block, holdouts[n].train, 1, STOPPING_PARTS, rng)
        targets = labels.tier if kind == "classifier" else labels.score
        seed = derive_seed(job.seed, "mlp", n)
        task = ProbeTask(x, targets, inner.train, inner.test, holdouts[n].test, seed)
        # An erasure that had seen the stopping rows would leave them anti-correlated with the
        # rest: training would stop at once, and the erasure would look better than it is.
        if kind == "ablated":
            task = replace(task, erasure=fit_ablation(x[task.fit], targets[task.fit], alpha))
        elif kind == "leace":
            task = replace(task, erasure=fit_leace(x[task.fit], targets[task.fit]))
        tasks.append(task)
    most_rows = max(len(holdout.train) for holdout in holdouts) * (1 - 1 / STOPPING_PARTS)
    steps_per_epoch = ceil(most_rows / settings.batch_size)
    bank = MlpProbeBank(
        tasks,
        n_tiers=labels.n_tiers if kind == "classifier" else 0,
        hidden=list(settings.hidden),
        learning_rate=settings.learning_rate,
        patience=settings.patience,
        steps_per_epoch=steps_per_epoch,
    )
    data, steps = ProbeRows(tasks, steps_per_epoch), settings.epochs * steps_per_epoch
    fit(job, bank, data, steps=steps, shard=name, save_every=500, full_precision=True)
    require(
        bank.best_loss.isfinite().all(),
        f"The MLP probes diverged at mlp.learning_rate {settings.learning_rate}; lower it.",
    )
    return bank.test_predictions()


def stored_predictions(mlps: Stage, kind: str) -> list[np.ndarray]:
    by_split: dict[str, np.ndarray] = {}
    for path in mlps.path.glob(f"{kind}-*.safetensors"):
        by_split |= read_arrays(path)
    return [by_split[str(n)] for n in range(len(by_split))]


def score_mlps(mlps: Stage, splits: Stage) -> dict[str, Any]:
    """The held-out figures of each kind, and the locality of the classifier's errors."""
    labels, holdouts = stored_splits(splits)
    scores: dict[str, Any] = {}
    for kind in KINDS:
        score = score_classification if kind == "classifier" else score_regression
        scores[kind] = score(labels, holdouts, stored_predictions(mlps, kind))
    return scores | {"locality": error_locality(scores["classifier"].confusion)}
