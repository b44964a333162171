"""Everything linear that is asked of one representation, split by split."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from belief_lab.errors import require
from belief_lab.stats.arrays import Array
from belief_lab.studies.spectrum.maths.ablation import Removal, remove_directions, unit
from belief_lab.studies.spectrum.maths.holdouts import Features, Holdout, Labels, Matrix
from belief_lab.studies.spectrum.maths.linear import (
    LogisticScores,
    RidgeScores,
    fit_logistic,
    fit_ridge,
    score_classification,
    score_regression,
)
from belief_lab.studies.spectrum.maths.locality import Locality, error_locality
from belief_lab.studies.spectrum.maths.metrics import spread
from belief_lab.studies.spectrum.maths.order import TierOrder, discriminants, order_test
from belief_lab.studies.spectrum.maths.penalties import AUTO, Penalty, Tuner
from belief_lab.studies.spectrum.maths.permutation import (
    logistic_statistics,
    ridge_statistics,
    shuffle_test,
    shuffles,
)


@dataclass(frozen=True)
class Permutation:
    """Both permutation tests. A p-value is None, with a reason, where its test could not run."""

    score_p: float | None
    tier_p: float | None
    floor: float
    """The smallest p-value that this many permutations can give."""
    score_reason: str | None
    tier_reason: str | None
    score_observed: float | None
    tier_observed: float | None
    score_null: Array
    tier_null: Array
    score_penalty: Literal["given", "chosen", "label_free"] = "given"
    """`chosen`: anew for each shuffle. With `label_free`, the observed value is not the probe's."""
    tier_penalty: Literal["given", "label_free"] = "given"


@dataclass(frozen=True)
class Ablation:
    """Ridge R² after removing the score's direction or a control, and the variance removed."""

    ridge_r2: float
    ridge_r2_sd: float | None
    variance_share: float
    variance_share_sd: float | None
    random_r2: float
    random_r2_sd: float | None
    random_variance_share: float
    random_variance_share_sd: float | None
    permuted_r2: float
    permuted_r2_sd: float | None
    permuted_variance_share: float
    permuted_variance_share_sd: float | None


@dataclass(frozen=True)
class Findings:
    """Held-out figures are means over splits; `_sd` is their spread over splits."""

    ridge: RidgeScores
    logistic: LogisticScores
    locality: Locality
    permutation: Permutation
    ablation: Ablation
    tier_order: TierOrder


@dataclass(frozen=True)
class SplitFit:
    """One split's predictions for its test rows."""

    score: np.ndarray
    tier: np.ndarray
    alpha: float
    c: float


class _Nulls:
    """Both tests' statistics, summed over splits, for the true labels and each shuffle."""

    def __init__(self, labels: Labels, sources: np.ndarray, alpha: Penalty, c: Penalty) -> None:
        sources = np.c_[np.arange(len(sources)), sources]
        self.scores, self.tiers = labels.score[sources], labels.tier[sources]
        self.alpha, self.c, self.repeated = alpha, c, True
        self.splits, self.totals = 0, np.zeros((2, sources.shape[1]))

    def add(self, tuner: Tuner, x: Matrix, holdout: Holdout) -> None:
        self.splits += 1
        self.repeated &= tuner.design.spectral
        if self.scores.shape[1] > 1:
            self.totals[0] += ridge_statistics(tuner, x, holdout, self.scores, self.alpha)
            self.totals[1] += logistic_statistics(tuner, x, holdout, self.tiers, self.c)

    def result(self) -> Permutation:
        score, tier = map(shuffle_test, (self.scores, self.tiers), self.totals / self.splits)
        return Permutation(
            score_p=score.p,
            tier_p=tier.p,
            floor=1 / self.scores.shape[1],
            score_reason=score.reason,
            tier_reason=tier.reason,
            score_observed=score.observed,
            tier_observed=tier.observed,
            score_null=score.null,
            tier_null=tier.null,
            score_penalty=(
                "given" if self.alpha != AUTO else "chosen" if self.repeated else "label_free"
            ),
            tier_penalty="given" if self.c != AUTO else "label_free",
        )


def tuned_splits(
    features: Features, labels: Labels, holdouts: Iterable[Holdout], rng: np.random.Generator
) -> Iterator[tuple[Tuner, Matrix, Holdout]]:
    """For each split: the chooser of its penalties, every row's vector, and the split."""
    for holdout in holdouts:
        x = features(holdout)
        yield Tuner(x[holdout.train], labels.block[holdout.train], rng), x, holdout


def fit_split(
    tuner: Tuner, x: Matrix, holdout: Holdout, labels: Labels, alpha: Penalty, c: Penalty
) -> tuple[SplitFit, np.ndarray]:
    """Both probes of one split, and the unit direction along which Ridge reads."""
    known, train, test = labels.take(holdout.train), x[holdout.train], x[holdout.test]
    alpha, c = tuner.alpha(known.score, alpha), tuner.c(known.tier, c)
    ridge, logistic = fit_ridge(train, known.score, alpha), fit_logistic(train, known.tier, c)
    return SplitFit(ridge(test), logistic.predict(test), alpha, c), unit(ridge.weights)


def run_permutations(
    features: Features,
    labels: Labels,
    holdouts: Sequence[Holdout],
    sources: np.ndarray,
    *,
    alpha: Penalty,
    c: Penalty,
    seed: int = 0,
) -> Permutation:
    """Rerun both linear probes on every split for each shuffle in `sources` (rows, draws)."""
    nulls = _Nulls(labels, sources, alpha, c)
    for split in tuned_splits(features, labels, holdouts, np.random.default_rng(seed)):
        nulls.add(*split)
    return nulls.result()


def study(
    features: Features,
    labels: Labels,
    holdouts: Sequence[Holdout],
    *,
    alpha: Penalty,
    c: Penalty,
    permutations: int,
    controls: int,
    rng: np.random.Generator,
) -> tuple[Findings, list[SplitFit]]:
    """Fit the probes, ablate their direction, and test them against other labels and orders."""
    null_rng, control_rng, inner_rng, order_rng = rng.spawn(4)
    nulls = _Nulls(labels, shuffles(labels.block, permutations, null_rng), alpha, c)
    fits, removals, readings = [], [], []
    for tuner, x, holdout in tuned_splits(features, labels, holdouts, inner_rng):
        design = tuner.design
        require(
            design.energies.sum() > 1e-10 * len(holdout.train) * (design.mean @ design.mean),
            "Every training row has the same vector, so there is nothing to probe. Check the"
            " data, or read a later layer.",
        )
        fit, direction = fit_split(tuner, x, holdout, labels, alpha, c)
        fits.append(fit)
        removals.append(
            remove_directions(
                design,
                x,
                holdout,
                labels,
                direction,
                alpha=fit.alpha,
                controls=controls,
                rng=control_rng,
            )
        )
        nulls.add(tuner, x, holdout)
        weights = discriminants(
            design, labels.tier[holdout.train], labels.n_tiers, tuner.label_free
        )
        readings.append(design.apply(x[holdout.test], weights))
    score = score_regression(labels, holdouts, [fit.score for fit in fits])
    tier = score_classification(labels, holdouts, [fit.tier for fit in fits])
    alphas, cs = np.array([(fit.alpha, fit.c) for fit in fits]).T
    findings = Findings(
        ridge=RidgeScores(**vars(score), alpha=float(np.median(alphas)), alpha_by_split=alphas),
        logistic=LogisticScores(**vars(tier), c=float(np.median(cs)), c_by_split=cs),
        locality=error_locality(tier.confusion),
        permutation=nulls.result(),
        ablation=_ablation(removals),
        tier_order=order_test(
            np.concatenate([labels.tier[holdout.test] for holdout in holdouts]),
            np.concatenate(readings),
            order_rng,
        ),
    )
    return findings, fits


def _ablation(removals: Sequence[Sequence[Removal]]) -> Ablation:
    table = np.array([[(r.r2, r.variance_share) for r in split] for split in removals])
    figures: list = []
    for by_split in table.reshape(len(table), -1).T:  # in the order of Ablation's fields
        figures += [float(by_split.mean()), spread(by_split)]
    return Ablation(*figures)
