"""The layer sweep: four diagnostics for each layer, and an honest score for the best one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import silhouette_score

from belief_lab.stats.arrays import Matrix
from belief_lab.studies.spectrum.maths.holdouts import Holdout, Ratings, inner_holdouts
from belief_lab.studies.spectrum.maths.linear import (
    fit_ridge,
    score_classification,
    score_regression,
)
from belief_lab.studies.spectrum.maths.metrics import r2, spread
from belief_lab.studies.spectrum.maths.penalties import Penalty
from belief_lab.studies.spectrum.maths.probing import fit_split, tuned_splits
from belief_lab.studies.spectrum.maths.scaling import centre_of, dense_features, unit_rows

INNER_PARTS = 4


@dataclass(frozen=True)
class LayerScores:
    site: str
    r2: float
    r2_sd: float | None
    f1: float
    f1_sd: float | None
    coherence: float
    """The share of a row's nearest neighbours, outside its own group, that have its tier."""
    silhouette: float
    """Of the tiers, by cosine distance."""
    alpha: float
    """The median of Ridge's penalty over splits."""


@dataclass(frozen=True)
class Sweep:
    """`r2` and `f1` are held-out scores of the layer that each split's training rows chose.

    The highest point of the curve in `layers` was picked by its own test rows, and flatters.
    """

    layers: list[LayerScores]
    chosen: list[str]
    r2: float
    r2_sd: float | None
    f1: float
    f1_sd: float | None
    chance_coherence: float
    n_rows: int


def sweep_layers(
    layers: Iterable[tuple[str, np.ndarray]],
    labels: Ratings,
    holdouts: Sequence[Holdout],
    *,
    alpha: Penalty,
    c: Penalty,
    centre: bool = False,
    neighbours: int,
    rng: np.random.Generator,
) -> Sweep:
    """Sweep (site, vectors of (rows, width)) pairs, holding one layer at a time."""
    inner = [inner_holdouts(labels.group, h.train, INNER_PARTS, INNER_PARTS, rng) for h in holdouts]
    seed = rng.integers(2**32)  # every layer chooses its penalties on the same folds
    related = labels.group[:, None] == labels.group
    same_tier = labels.tier[:, None] == labels.tier

    curve, merit, r2s, f1s = [], [], [], []
    for site, raw in layers:
        fits, merits = [], []
        splits = tuned_splits(
            dense_features(raw, centre), labels, holdouts, np.random.default_rng(seed)
        )
        for (tuner, x, holdout), folds in zip(splits, inner, strict=True):
            fits.append(fit_split(tuner, x, holdout, labels, alpha, c)[0])
            merits.append(np.mean([_ridge_r2(x, labels.score, f, fits[-1].alpha) for f in folds]))
        score = score_regression(labels, holdouts, [fit.score for fit in fits])
        tier = score_classification(labels, holdouts, [fit.tier for fit in fits])
        x = unit_rows(raw, centre_of(raw) if centre else None)
        distance = (1 - x @ x.T).clip(0)
        np.fill_diagonal(distance, 0)
        curve.append(
            LayerScores(
                site=site,
                r2=score.r2,
                r2_sd=score.r2_sd,
                f1=tier.f1,
                f1_sd=tier.f1_sd,
                coherence=_coherence(distance, related, same_tier, neighbours),
                silhouette=float(silhouette_score(distance, labels.tier, metric="precomputed")),
                alpha=float(np.median([fit.alpha for fit in fits])),
            )
        )
        merit.append(merits)
        r2s.append(score.r2_by_split)
        f1s.append(tier.f1_by_split)

    best = np.argmax(merit, axis=0)
    fit, f1 = (np.array(table)[best, np.arange(len(holdouts))] for table in (r2s, f1s))
    return Sweep(
        layers=curve,
        chosen=[curve[layer].site for layer in best],
        r2=float(fit.mean()),
        r2_sd=spread(fit),
        f1=float(f1.mean()),
        f1_sd=spread(f1),
        chance_coherence=float(same_tier[~related].mean()),
        n_rows=len(labels.score),
    )


def _ridge_r2(x: Matrix, score: np.ndarray, fold: Holdout, alpha: float) -> np.ndarray:
    return r2(score[fold.test], fit_ridge(x[fold.train], score[fold.train], alpha)(x[fold.test]))


def _coherence(
    distance: np.ndarray, related: np.ndarray, same_tier: np.ndarray, neighbours: int
) -> float:
    """Rows tied for the last place share it, so the order of the file cannot count."""
    k = min(neighbours, int((~related).sum(axis=1).min()))
    apart = np.where(related, np.inf, distance)
    edge = np.partition(apart, k - 1, axis=1)[:, k - 1 : k]
    tied = np.abs(apart - edge) <= 1e-6
    inside = (apart < edge) & ~tied
    weight = inside + tied * ((k - inside.sum(axis=1)) / tied.sum(axis=1))[:, None]
    return float((weight * same_tier).sum(axis=1).mean() / k)
