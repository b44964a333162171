"""Baselines and descriptions that stand beside the tests. None of them enters the verdict."""

from dataclasses import replace

import numpy as np

from belief_lab.stats.archetypes import Frame
from belief_lab.stats.regression import held_out_r2, lookup, r2
from belief_lab.studies.geometry.analysis_settings import TestSettings
from belief_lab.studies.geometry.maths.controls import best_single_feature, shuffle_features
from belief_lab.studies.geometry.maths.evidence import Evidence
from belief_lab.studies.geometry.maths.extrema import far_rows
from belief_lab.studies.geometry.maths.hulls import Hulls
from belief_lab.studies.geometry.maths.published import PublishedTest, barycentric_test


def published_test(evidence: Evidence, settings: TestSettings) -> PublishedTest:
    return _on_test_rows(evidence, evidence.weights, evidence.features, settings)


def with_shuffled_latents(
    evidence: Evidence, settings: TestSettings, rng: np.random.Generator
) -> PublishedTest:
    """The published test once each feature is shuffled alone, through the same simplex."""
    shuffled = shuffle_features(evidence.features, evidence.active_share, rng)
    return published_test(replace(evidence, features=shuffled), settings)


def in_random_subspace(
    evidence: Evidence, residuals: np.ndarray, settings: TestSettings, rng: np.random.Generator
) -> PublishedTest:
    """The published test on a random direction for each feature, with a linear simplex."""
    size = min(max(evidence.features.shape[1], evidence.k - 1), residuals.shape[1])
    features = residuals @ np.linalg.qr(rng.normal(size=(residuals.shape[1], size)))[0]
    points = Frame.fit(features[evidence.train], np.eye(size))(features)
    known = points[evidence.train]
    hulls = Hulls.fit(known, known[far_rows(known, min(evidence.k, points.shape[1] + 1))])
    return _on_test_rows(evidence, hulls.weights(points), features, settings)


def prediction_baselines(evidence: Evidence) -> dict[str, float]:
    """R² of the targets on the test rows, from each description of a row."""
    y, train = evidence.targets, evidence.train
    linear = evidence.simplex.hulls.weights(evidence.points)
    return {
        "barycentric": held_out_r2(evidence.weights, y, train),
        "best_latent": r2(y[~train], best_single_feature(evidence)[~train]),
        "all_latents": held_out_r2(evidence.features, y, train),
        "linear_archetypes": held_out_r2(linear, y, train),
    }


def explained_by(evidence: Evidence, keys: np.ndarray) -> float:
    """R² of the weights on the test rows, from a table by key, such as the position."""
    test = ~evidence.train
    return r2(evidence.weights[test], lookup(keys, evidence.weights, evidence.train)[test])


def reconstruction_cosine(evidence: Evidence, write: np.ndarray) -> float:
    """The mean cosine between what the features write and what their simplex gives back."""
    true, gram = evidence.features[~evidence.train], write @ write.T
    rebuilt = evidence.simplex.features(evidence.weights[~evidence.train])
    dots = [((a @ gram) * b).sum(1) for a, b in ((true, rebuilt), (true, true), (rebuilt, rebuilt))]
    return float(np.mean(dots[0] / np.sqrt((dots[1] * dots[2]).clip(1e-24))))


def centroids(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Σ f·b / Σ f over each feature's positive values: (features, k); NaN if it has none."""
    positive = features.clip(0)
    totals = positive.sum(0)[:, None]
    return positive.T @ weights / np.where(totals > 0, totals, np.nan)


def _on_test_rows(
    evidence: Evidence, weights: np.ndarray, features: np.ndarray, settings: TestSettings
) -> PublishedTest:
    test = ~evidence.train
    targets, documents = evidence.targets[test], evidence.documents[test]
    return barycentric_test(weights[test], features[test], targets, documents, settings)
