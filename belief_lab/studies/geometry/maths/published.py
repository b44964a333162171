"""The paper's two tests, as published: barycentric prediction, and KL between vertices."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import wilcoxon

from belief_lab.stats.arrays import Absent
from belief_lab.stats.groups import place_in_group
from belief_lab.stats.resampling import monte_carlo_p
from belief_lab.stats.ridge import least_squares
from belief_lab.studies.geometry.analysis_settings import TestSettings

FOLDS, LEAST_ROWS = 5, 25
ALPHA = 0.001
PERMUTATIONS = 999


@dataclass(frozen=True)
class Comparison:
    """Cross-validated R² from the weights and from each target's best latent."""

    rows: int
    p: float | None = None
    r2_barycentric: float | None = None
    r2_best_latent: float | None = None
    by_target: Absent[list[list[float]]] = None
    """The pair of R² for each target."""
    reason: str | None = None
    p_bonferroni: float | None = None


@dataclass(frozen=True)
class PublishedTest:
    near_vertex: Comparison
    interior: Comparison
    passed: bool | None
    """On either split, as the paper counts its five."""
    reason: str | None = None


def near_vertex(weights: np.ndarray, settings: TestSettings) -> np.ndarray:
    """Each row's vertex, or −1 if it is near none."""
    vertex = weights.argmax(1)
    if settings.vertex_rule == "weight":
        near = weights.max(1) > settings.vertex_threshold
    else:
        corners = np.eye(weights.shape[1])[vertex]
        near = np.linalg.norm(weights - corners, axis=1) < settings.vertex_threshold
    return np.where(near, vertex, -1)


def vertex_rows(vertex: np.ndarray, most: int) -> np.ndarray:
    """The first `most` rows of each vertex."""
    return np.flatnonzero((vertex >= 0) & (place_in_group(vertex) < most))


def barycentric_test(
    weights: np.ndarray,
    features: np.ndarray,
    targets: np.ndarray,
    documents: np.ndarray,
    settings: TestSettings,
) -> PublishedTest:
    """Both splits of rows that come in random order."""
    vertex = near_vertex(weights, settings)
    inside = np.flatnonzero(vertex < 0)
    inside = inside[place_in_group(documents[inside]) < settings.rows_per_document]
    near, interior = (
        compare(weights[rows], features[rows], targets[rows])
        for rows in (vertex_rows(vertex, settings.vertex_rows), inside[: settings.interior_rows])
    )
    known = [split.p for split in (near, interior) if split.p is not None]
    if not known:
        return PublishedTest(near, interior, None, "too few rows")
    if 0.5 ** targets.shape[1] >= ALPHA:
        return PublishedTest(near, interior, None, f"too few targets to reach p < {ALPHA}")
    return PublishedTest(near, interior, min(known) < ALPHA)


def compare(weights: np.ndarray, features: np.ndarray, targets: np.ndarray) -> Comparison:
    """A one-sided Wilcoxon test over targets; the weights' R² is adjusted for K predictors."""
    rows, k = weights.shape
    if rows < max(LEAST_ROWS, 2 * k + 2):
        return Comparison(rows, reason=f"only {rows} rows")
    together, singly = cross_validated_r2(weights, features, targets)
    ours, best = 1 - (1 - together) * (rows - 1) / (rows - k - 1), singly.max(0)
    p = wilcoxon(ours, best, alternative="greater").pvalue if (ours != best).any() else 1
    pairs = np.c_[ours, best].tolist()
    return Comparison(rows, float(p), float(ours.mean()), float(best.mean()), pairs)


def cross_validated_r2(
    weights: np.ndarray, features: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Mean R² over consecutive folds: (targets,) from the weights, and (features, targets)."""
    together, singly = [], []
    features, targets = features.astype(float), targets.astype(float)
    for fold in np.array_split(np.arange(len(targets)), FOLDS):
        train = np.delete(np.arange(len(targets)), fold)
        total = np.square(targets[fold] - targets[fold].mean(0)).sum(0)
        share = np.divide(1, total, out=np.zeros_like(total), where=total > 0)
        predicted = least_squares(weights[train], targets[train])(weights[fold])
        together.append((total - np.square(targets[fold] - predicted).sum(0)) * share)
        x, y = features - features[train].mean(0), targets - targets[train].mean(0)
        slopes = x[train].T @ y[train] / np.square(x[train]).sum(0).clip(1e-12)[:, None]
        x, y = x[fold], y[fold]
        errors = (y**2).sum(0) - 2 * slopes * (x.T @ y) + slopes**2 * (x**2).sum(0)[:, None]
        singly.append((total - errors) * share)
    return np.mean(together, axis=0), np.mean(singly, axis=0)


@dataclass(frozen=True)
class Divergence:
    ratio: float | None = None
    p: float | None = None
    reason: str | None = None


def symmetric_kl(log_probabilities: np.ndarray) -> np.ndarray:
    """KL(i‖j) + KL(j‖i) for all pairs of (rows, vocabulary): (rows, rows)."""
    probabilities = np.exp(log_probabilities)
    cross = probabilities @ (log_probabilities - log_probabilities.mean(0)).T
    own = np.diag(cross)
    return (own[:, None] + own - cross - cross.T).clip(0)


def kl_test(
    divergences: np.ndarray, vertex: np.ndarray, documents: np.ndarray, rng: np.random.Generator
) -> Divergence:
    """Mean divergence across vertices over that within one, for pairs from different documents.

    Rows of a document are alike whatever their vertex, so vertices are permuted within
    documents, and among the documents that give one row.
    """
    apart = (documents[:, None] != documents).astype(float)
    same = vertex[:, None] == vertex
    if not ((apart * same * divergences).any() and (apart * ~same).any()):
        return Divergence(reason="too few rows lie near two vertices")
    _, owner, sizes = np.unique(documents, return_inverse=True, return_counts=True)
    blocks = np.where(sizes[owner] > 1, owner, -1)
    labels = np.tile(vertex, (1 + PERMUTATIONS, 1))
    for block in np.unique(blocks):
        labels[1:, blocks == block] = rng.permuted(labels[1:, blocks == block], axis=1)
    members = (labels[:, None] == np.unique(vertex)[:, None]).astype(float)
    within, pairs = (((members @ m) * members).sum((1, 2)) for m in (apart * divergences, apart))
    across = ((apart * divergences).sum() - within) / (apart.sum() - pairs).clip(1)
    ratios = across / (within / pairs.clip(1)).clip(1e-12)
    return Divergence(float(ratios[0]), monte_carlo_p(ratios[1:] >= ratios[0] * (1 - 1e-9)))
