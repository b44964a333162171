import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from belief_lab.stats.erasure import Erasure
from belief_lab.studies.spectrum.maths.ablation import (
    ablated_r2,
    fit_leace,
    refit_r2,
    unit,
    variance_share,
)
from belief_lab.studies.spectrum.maths.design import Design
from benchmarks.rated_vectors import planted

cases = given(st.integers(0, 10_000), st.sampled_from([6, 90]))


@cases
def test_every_way_to_ablate_equals_refitting_on_projected_rows(seed, width):
    x, labels, [holdout] = planted(60, width, splits=1, seed=seed)
    u = unit(np.random.default_rng(seed).normal(size=(width, 1)))
    erasure = Erasure(u[:, 0], u[:, 0])
    expected = pytest.approx(refit_r2(x, holdout, labels.score, erasure, 0.3), abs=1e-5)
    centred = x - x.mean(axis=0)
    share = pytest.approx(((centred @ u) ** 2).sum() / (centred**2).sum(), rel=1e-4)
    for rows in (x, sparse.csr_array(x)):
        design = Design(rows[holdout.train])
        assert ablated_r2(design, rows, holdout, labels.score, u, 0.3)[0] == expected
        assert refit_r2(rows, holdout, labels.score, erasure, 0.3) == expected
        assert variance_share(rows, u)[0] == share


@cases
def test_leace_leaves_no_covariance_with_the_score(seed, width):
    x, labels, _ = planted(60, width, splits=1, seed=seed)
    centred = labels.score - labels.score.mean()
    assert np.abs(centred @ x).max() > 1
    for rows in (x, sparse.csr_array(x)):
        assert np.abs(centred @ fit_leace(rows, labels.score)(x)).max() < 1e-6


@pytest.mark.parametrize("width", [30, 400])
def test_sparse_leace_equals_the_packages(width):
    x, labels, _ = planted(300, width, splits=1)
    ours, theirs = (fit_leace(rows, labels.score) for rows in (sparse.csr_array(x), x))
    np.testing.assert_allclose(ours(x), theirs(x), atol=1e-5)
