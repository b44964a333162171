"""The stage that trains the MLP probes, in banks that ranks divide among them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from math import ceil
from typing import TYPE_CHECKING

import numpy as np
from sklearn.metrics import cohen_kappa_score, r2_score

from belief_lab.errors import require
from belief_lab.runs.files import as_named_arrays
from belief_lab.runs.stages import Job, Stage, derive_seed, stage
from belief_lab.stats.arrays import Matrix
from belief_lab.studies.spectrum.maths.ablation import fit_ablation, fit_leace
from belief_lab.studies.spectrum.maths.holdouts import Holdout, Ratings, inner_holdouts
from belief_lab.studies.spectrum.maths.linear import score_classification, score_regression
from belief_lab.studies.spectrum.maths.locality import error_locality
from belief_lab.studies.spectrum.results import MlpFailures, RepresentationResult
from belief_lab.studies.spectrum.settings import MlpSettings
from belief_lab.studies.spectrum.vectors import Splits, Vectors

if TYPE_CHECKING:
    from belief_lab.modules.mlp_probes import MlpProbeBank

KINDS = ("regressor", "classifier", "ablated", "leace")
STOPPING_PARTS = 10
LEARNED = 0.05
"""The least R², or Cohen's κ, of a network that has learned. A constant gets 0 at most."""
BANK_WEIGHTS = 10_000_000
"""First-layer weights in one bank; with Adam's state and the best copy, 20 bytes each."""
BANK_INPUTS = 50_000_000
"""Values in the rows of one bank. Each split has its own, and its network a prepared copy."""


class MlpPredictions(Stage):
    bank = as_named_arrays().each()
    """By split, the predictions for its test rows."""

    def read(self, kind: str) -> list[np.ndarray]:
        banks = [self.bank(file.stem).read() for file in self.path.glob(f"{kind}-*.safetensors")]
        by_split = {int(n): made for bank in banks for n, made in bank.items()}
        return [by_split[n] for n in range(len(by_split))]


@stage("mlp_probes", parallel="shards")
def probe_with_mlps(
    job: Job,
    out: MlpPredictions,
    *,
    vectors: Vectors,
    splits: Splits,
    settings: MlpSettings,
    alphas: list[float],
) -> None:
    labels, holdouts = splits.read()
    features = vectors.features()
    first = features(holdouts[0])
    size = max(
        1, min(BANK_WEIGHTS // (first.shape[1] * settings.hidden[0]), BANK_INPUTS // first.size)
    )
    x = lru_cache(size)(lambda n: features(holdouts[n]))
    banks = {
        f"{kind}-{start:04}": (kind, range(len(holdouts))[start : start + size])
        for start in range(0, len(holdouts), size)
        for kind in KINDS
    }
    for name in job.to_do(banks, out.bank):
        kind, members = banks[name]
        own = {n: x(n) for n in members}
        bank = train_bank(job, kind, own, labels, holdouts, settings, alphas, name)
        out.bank(name).write(dict(zip(map(str, members), bank.test_predictions(), strict=True)))


def train_bank(
    job: Job,
    kind: str,
    features: dict[int, Matrix],
    labels: Ratings,
    holdouts: Sequence[Holdout],
    settings: MlpSettings,
    alphas: Sequence[float],
    name: str,
) -> "MlpProbeBank":
    """One network for each split in `features`, seeded by its split."""
    from belief_lab.datamodules.probe_rows import ProbeRows, ProbeTask
    from belief_lab.modules.mlp_probes import MlpProbeBank
    from belief_lab.runs.training import fit

    tasks = []
    for n, x in features.items():
        rng = job.rng("stopping rows", n)
        [inner] = inner_holdouts(labels.group, holdouts[n].train, 1, STOPPING_PARTS, rng)
        targets = labels.tier if kind == "classifier" else labels.score
        seed = derive_seed(job.seed, "mlp", n)
        task = ProbeTask(x, targets, inner.train, inner.test, holdouts[n].test, seed)
        # An erasure that had seen the stopping rows would leave them anti-correlated with the
        # rest: training would stop at once, and the erasure would look better than it is.
        if kind == "ablated":
            task = replace(task, erasure=fit_ablation(x[task.fit], targets[task.fit], alphas[n]))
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
    return bank


def with_mlps(
    found: RepresentationResult, mlps: MlpPredictions, splits: Splits
) -> RepresentationResult:
    """Add the held-out figures of each kind, and the locality of the classifier's errors."""
    labels, holdouts = splits.read()
    tier = score_classification(labels, holdouts, mlps.read("classifier"))
    score, ablated, leace = (
        score_regression(labels, holdouts, mlps.read(kind))
        for kind in ("regressor", "ablated", "leace")
    )
    return replace(
        found,
        ablation=replace(found.ablation, mlp_r2=ablated.r2, mlp_r2_sd=ablated.r2_sd),
        leace=replace(found.leace, mlp_r2=leace.r2, mlp_r2_sd=leace.r2_sd),
        mlp_regressor=score,
        mlp_classifier=tier,
        mlp_locality=error_locality(tier.confusion),
        mlp_reason=None,
        mlp_failures=failures(labels, holdouts, mlps.read("regressor"), mlps.read("classifier")),
    )


def failures(
    labels: Ratings, holdouts: Sequence[Holdout], scores: list[np.ndarray], tiers: list[np.ndarray]
) -> MlpFailures:
    failed = MlpFailures(regressor=[], classifier=[])
    for n, holdout in enumerate(holdouts):
        truth = labels.take(holdout.test)
        if r2_score(truth.score, scores[n]) < LEARNED:
            failed.regressor.append(n)
        if np.ptp(truth.tier) and cohen_kappa_score(truth.tier, tiers[n]) < LEARNED:
            failed.classifier.append(n)
    return failed
