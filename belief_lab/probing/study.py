"""Everything linear that is asked of one representation, split by split."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from belief_lab.errors import require
from belief_lab.probing.ablation import Removal, remove_directions, unit
from belief_lab.probing.design import Design
from belief_lab.probing.holdouts import Features, Holdout, Labels
from belief_lab.probing.linear import (
    Classification,
    Regression,
    fit_logistic,
    fit_ridge,
    score_classification,
    score_regression,
)
from belief_lab.probing.locality import Locality, error_locality
from belief_lab.probing.metrics import spread
from belief_lab.probing.permutation import (
    logistic_statistics,
    ridge_statistics,
    shuffle_test,
    shuffles,
)
from belief_lab.stats.arrays import Array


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

    ridge: Regression
    logistic: Classification
    locality: Locality
    permutation: Permutation
    ablation: Ablation


@dataclass(frozen=True)
class SplitFit:
    """One split's predictions for its test rows."""

    score: np.ndarray
    tier: np.ndarray


def run_permutations(
    features: Features,
    labels: Labels,
    holdouts: Sequence[Holdout],
    sources: np.ndarray,
    *,
    alpha: float,
    c: float,
) -> Permutation:
    """Rerun both linear probes on every split for each shuffle in `sources` (rows, draws)."""
    sources = np.c_[np.arange(len(sources)), sources]
    scores, tiers = labels.score[sources], labels.tier[sources]
    fit, f1 = np.zeros((2, sources.shape[1]))
    for holdout in holdouts if sources.shape[1] > 1 else []:
        x = features(holdout)
        design = Design(x[holdout.train])
        fit += ridge_statistics(design, x, holdout, scores, alpha) / len(holdouts)
        f1 += logistic_statistics(design, x, holdout, tiers, c) / len(holdouts)
    score, tier = shuffle_test(scores, fit), shuffle_test(tiers, f1)
    return Permutation(
        score_p=score.p,
        tier_p=tier.p,
        floor=1 / sources.shape[1],
        score_reason=score.reason,
        tier_reason=tier.reason,
        score_observed=score.observed,
        tier_observed=tier.observed,
        score_null=score.null,
        tier_null=tier.null,
    )


def study(
    features: Features,
    labels: Labels,
    holdouts: Sequence[Holdout],
    *,
    alpha: float,
    c: float,
    permutations: int,
    controls: int,
    rng: np.random.Generator,
) -> tuple[Findings, list[SplitFit]]:
    """Fit the probes, ablate their direction, and test them against permuted labels."""
    null_rng, control_rng = rng.spawn(2)
    fits, removals = [], []
    for holdout in holdouts:
        x = features(holdout)
        train, test = x[holdout.train], x[holdout.test]
        design = Design(train)
        require(
            design.energies.sum() > 1e-10 * len(holdout.train) * (design.mean @ design.mean),
            "Every training row has the same vector, so there is nothing to probe. Check the"
            " data, or read a later layer.",
        )
        ridge = fit_ridge(train, labels.score[holdout.train], alpha)
        logistic = fit_logistic(train, labels.tier[holdout.train], c)
        direction = unit(ridge.coef_.astype(np.float64))
        fits.append(SplitFit(ridge.predict(test), logistic.predict(test)))
        removals.append(
            remove_directions(
                design,
                x,
                holdout,
                labels,
                direction,
                alpha=alpha,
                controls=controls,
                rng=control_rng,
            )
        )
    tier = score_classification(labels, holdouts, [fit.tier for fit in fits])
    sources = shuffles(labels.block, permutations, null_rng)
    findings = Findings(
        ridge=score_regression(labels, holdouts, [fit.score for fit in fits]),
        logistic=tier,
        locality=error_locality(tier.confusion),
        permutation=run_permutations(features, labels, holdouts, sources, alpha=alpha, c=c),
        ablation=_ablation(removals),
    )
    return findings, fits


def _ablation(removals: Sequence[Sequence[Removal]]) -> Ablation:
    table = np.array([[(r.r2, r.variance_share) for r in split] for split in removals])
    figures: list = []
    for by_split in table.reshape(len(table), -1).T:  # in the order of Ablation's fields
        figures += [float(by_split.mean()), spread(by_split)]
    return Ablation(*figures)
