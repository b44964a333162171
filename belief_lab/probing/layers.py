"""The layer sweep: four diagnostics for each layer, and an honest score for the best one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import silhouette_score

from belief_lab.probing.holdouts import Holdout, Labels
from belief_lab.probing.linear import score_classification, score_regression
from belief_lab.probing.metrics import spread
from belief_lab.probing.penalties import Penalty
from belief_lab.probing.scaling import centre_of, dense_features, unit_rows
from belief_lab.probing.study import fit_split, tuned_splits


@dataclass(frozen=True)
class LayerScores:
    site: str
    r2: float
    r2_sd: float | None
    f1: float
    f1_sd: float | None
    coherence: float
    """The share of a row's nearest neighbours, outside its own block, that have its tier."""
    silhouette: float
    """Of the tiers, by cosine distance."""
    alpha: float | None = None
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
    labels: Labels,
    holdouts: Sequence[Holdout],
    *,
    alpha: Penalty,
    c: Penalty,
    centre: bool = False,
    neighbours: int,
    rng: np.random.Generator,
) -> Sweep:
    """Sweep (site, vectors of (rows, width)) pairs, holding one layer at a time."""
    seed = rng.integers(2**32)  # every layer gets the same inner folds
    related = labels.block[:, None] == labels.block
    same_tier = labels.tier[:, None] == labels.tier

    curve, merit, r2s, f1s = [], [], [], []
    for site, raw in layers:
        fits, errors, inner = [], [], np.random.default_rng(seed)
        for tuner, x, holdout in tuned_splits(dense_features(raw, centre), labels, holdouts, inner):
            fits.append(fit_split(tuner, x, holdout, labels, alpha, c)[0])
            known = labels.score[holdout.train, None]
            errors.append(tuner.errors(known, np.array([fits[-1].alpha])).item())
        score = score_regression(labels, holdouts, [fit.score for fit in fits])
        tier = score_classification(labels, holdouts, [fit.tier for fit in fits])
        x = unit_rows(raw, centre_of(raw) if centre else None)
        distance = (1 - x @ x.T).clip(0)
        np.fill_diagonal(distance, 0)
        curve.append(
            LayerScores(
                site,
                score.r2,
                score.r2_sd,
                tier.f1,
                tier.f1_sd,
                _coherence(distance, related, same_tier, neighbours),
                float(silhouette_score(distance, labels.tier, metric="precomputed")),
                float(np.median([fit.alpha for fit in fits])),
            )
        )
        merit.append(errors)
        r2s.append(score.r2_by_split)
        f1s.append(tier.f1_by_split)

    best = np.argmin(merit, axis=0)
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
