import numpy as np
import pytest
from scipy.special import log_softmax, rel_entr

from belief_lab.studies.geometry.analysis_settings import TestSettings
from belief_lab.studies.geometry.maths.published import (
    barycentric_test,
    compare,
    kl_test,
    symmetric_kl,
)
from benchmarks.barycentric_test import plain_loop, planted


def test_the_barycentric_test_equals_a_scikit_learn_loop():
    weights, features, targets = planted(rows=103, latents=4, targets=6)
    features[:, 0] = 0
    found = compare(weights, features, targets)
    np.testing.assert_allclose(found.by_target, plain_loop(weights, features, targets), atol=1e-8)


def test_it_passes_a_mixture_and_not_one_latent_and_says_when_it_cannot_run():
    weights, features, targets = planted()
    documents, settings = np.arange(500) // 25, TestSettings()
    found = barycentric_test(weights, features, targets, documents, settings)
    assert found.passed and found.interior.rows == 20 * settings.rows_per_document
    assert not barycentric_test(weights, features, features[:, :12], documents, settings).passed
    assert barycentric_test(weights, features, targets[:, :9], documents, settings).passed is None
    few = barycentric_test(weights[:9], features[:9], targets[:9], documents[:9], settings)
    assert few.passed is None and "rows" in few.interior.reason


def test_symmetric_kl_equals_scipys():
    logs = log_softmax(np.random.default_rng(0).normal(size=(5, 9)), axis=1)
    one_way = rel_entr(np.exp(logs)[:, None], np.exp(logs)).sum(2)
    np.testing.assert_allclose(symmetric_kl(logs), one_way + one_way.T, atol=1e-12)


def test_the_kl_test_finds_vertices_and_is_not_fooled_by_documents():
    rng, documents = np.random.default_rng(0), np.arange(60) // 4

    def p(signal):
        vertex = np.where(rng.random(60) < 0.7, documents % 3, rng.integers(3, size=60))
        logits = rng.normal(size=(15, 8))[documents] + rng.normal(0, 0.5, (60, 8))
        logs = log_softmax(logits + signal * np.eye(3, 8)[vertex], axis=1)
        return kl_test(symmetric_kl(logs), vertex, documents, rng).p

    assert p(3) == pytest.approx(0.001)
    assert sum(p(0) <= 0.05 for _ in range(60)) <= 7
