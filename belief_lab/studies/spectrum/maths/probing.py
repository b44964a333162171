"""Everything linear that is asked of one representation, split by split."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from belief_lab.errors import require
from belief_lab.stats.arrays import Array, Matrix
from belief_lab.stats.claims import Claim
from belief_lab.studies.spectrum.maths.ablation import Removals, remove_directions, unit
from belief_lab.studies.spectrum.maths.claims import decodable, ordered
from belief_lab.studies.spectrum.maths.holdouts import Features, Holdout, Ratings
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
class LinearResults:
    """Held-out figures are means over splits; `_sd` is their spread over splits."""

    ridge: RidgeScores
    logistic: LogisticScores
    locality: Locality
    permutation: Permutation
    ablation: Ablation
    tier_order: TierOrder
    claims: dict[str, Claim]
    """`decodable` and `ordered`."""


@dataclass(frozen=True)
class SplitFit:
    """One split's predictions for its test rows."""

    score: np.ndarray
    tier: np.ndarray
    alpha: float
    c: float


class _Nulls:
    """Both tests' statistics, summed over splits, for the true labels and each shuffle."""

    def __init__(self, labels: Ratings, sources: np.ndarray, alpha: Penalty, c: Penalty) -> None:
        sources = np.c_[np.arange(len(sources)), sources]
        self.scores, self.tiers = labels.score[sources], labels.tier[sources]
        self.alpha, self.c, self.each_chooses_alpha = alpha, c, True
        self.splits, self.totals = 0, np.zeros((2, sources.shape[1]))

    def add(self, tuner: Tuner, x: Matrix, holdout: Holdout) -> None:
        self.splits += 1
        self.each_chooses_alpha &= tuner.design.spectral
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
            score_penalty=self._score_penalty(),
            tier_penalty="given" if self.c != AUTO else "label_free",
        )

    def _score_penalty(self) -> Literal["given", "chosen", "label_free"]:
        if self.alpha != AUTO:
            return "given"
        return "chosen" if self.each_chooses_alpha else "label_free"


def tuned_splits(
    features: Features, labels: Ratings, holdouts: Iterable[Holdout], rng: np.random.Generator
) -> Iterator[tuple[Tuner, Matrix, Holdout]]:
    """For each split: the chooser of its penalties, every row's vector, and the split."""
    for holdout in holdouts:
        x = features(holdout)
        yield Tuner(x[holdout.train], labels.group[holdout.train], rng), x, holdout


def fit_split(
    tuner: Tuner, x: Matrix, holdout: Holdout, labels: Ratings, alpha: Penalty, c: Penalty
) -> tuple[SplitFit, np.ndarray]:
    """Both probes of one split, and the unit direction along which Ridge reads."""
    known, train, test = labels.take(holdout.train), x[holdout.train], x[holdout.test]
    alpha, c = tuner.alpha(known.score, alpha), tuner.c(known.tier, c)
    ridge, logistic = fit_ridge(train, known.score, alpha), fit_logistic(train, known.tier, c)
    return SplitFit(ridge(test), logistic.predict(test), alpha, c), unit(ridge.weights)


def run_permutations(
    features: Features,
    labels: Ratings,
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


def probe_splits(
    features: Features,
    labels: Ratings,
    holdouts: Sequence[Holdout],
    *,
    alpha: Penalty,
    c: Penalty,
    permutations: int,
    controls: int,
    rng: np.random.Generator,
) -> tuple[LinearResults, list[SplitFit]]:
    """Fit the probes, ablate their direction, and test them against other labels and orders."""
    null_rng, control_rng, inner_rng, order_rng, claim_rng = rng.spawn(5)
    nulls = _Nulls(labels, shuffles(labels.group, permutations, null_rng), alpha, c)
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
    permutation = nulls.result()
    held_out_tiers = np.concatenate([labels.tier[holdout.test] for holdout in holdouts])
    order = order_test(held_out_tiers, np.concatenate(readings), order_rng)
    is_read = decodable(
        labels,
        holdouts,
        [fit.score for fit in fits],
        shuffled_p=permutation.score_p,
        least_p=permutation.floor,
        rng=claim_rng,
    )
    results = LinearResults(
        ridge=RidgeScores(**vars(score), alpha=float(np.median(alphas)), alpha_by_split=alphas),
        logistic=LogisticScores(**vars(tier), c=float(np.median(cs)), c_by_split=cs),
        locality=error_locality(tier.confusion),
        permutation=permutation,
        ablation=_ablation(removals),
        tier_order=order,
        claims={"decodable": is_read, "ordered": ordered(order)},
    )
    return results, fits


def _ablation(removals: Sequence[Removals]) -> Ablation:
    def over_splits(kind: str, figure: str, name: str) -> dict[str, Any]:
        values = np.array([getattr(getattr(split, kind), figure) for split in removals])
        return {name: float(values.mean()), f"{name}_sd": spread(values)}

    return Ablation(
        **over_splits("score", "r2", "ridge_r2"),
        **over_splits("score", "variance_share", "variance_share"),
        **over_splits("random", "r2", "random_r2"),
        **over_splits("random", "variance_share", "random_variance_share"),
        **over_splits("permuted", "r2", "permuted_r2"),
        **over_splits("permuted", "variance_share", "permuted_variance_share"),
    )
