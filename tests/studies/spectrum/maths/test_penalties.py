import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegressionCV, Ridge, RidgeCV
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from belief_lab.studies.spectrum.maths import design
from belief_lab.studies.spectrum.maths.ablation import fit_leace
from belief_lab.studies.spectrum.maths.holdouts import Ratings
from belief_lab.studies.spectrum.maths.penalties import Tuner
from belief_lab.studies.spectrum.maths.permutation import shuffles
from belief_lab.studies.spectrum.maths.probing import probe_splits, run_permutations
from belief_lab.studies.spectrum.maths.scaling import dense_features
from belief_lab.studies.spectrum.maths.vectors import probe_vectors
from benchmarks.rated_vectors import planted

QUICK = {"n_splits": 5, "n_permutations": 0}


def tuner(x, block=None):
    return Tuner(x, np.arange(x.shape[0]) if block is None else block, np.random.default_rng(0))


@pytest.mark.parametrize("width", [10, 150])
def test_the_choice_of_alpha_is_scikit_learns(width):
    x, labels, _ = planted(80, width)
    ours = tuner(x)
    theirs = RidgeCV(ours.alphas).fit(x.astype(float), labels.score)
    assert ours.alpha(labels.score) == pytest.approx(theirs.alpha_)


@pytest.mark.parametrize(("rows", "width", "groups"), [(60, 8, 20), (60, 90, 20), (250, 8, 5)])
def test_inner_errors_are_those_of_refitting_without_each_group(rows, width, groups):
    x, labels, _ = planted(rows, width)
    block = np.random.default_rng(1).integers(groups, size=rows)
    made = cross_val_predict(
        Ridge(0.03), x.astype(float), labels.score, groups=block, cv=LeaveOneGroupOut()
    )
    error = tuner(x, block).errors(labels.score[:, None], np.array([0.03]))
    assert error.item() == pytest.approx(np.mean((made - labels.score) ** 2))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_the_choice_of_c_is_near_scikit_learns(form):
    x, labels, _ = planted(400, 30)
    theirs = LogisticRegressionCV(
        Cs=np.logspace(-1, 3, 9), scoring="neg_log_loss", l1_ratios=[0], use_legacy_attributes=False
    ).fit(x, labels.tier)
    assert abs(np.log10(tuner(form(x)).c(labels.tier) / theirs.C_)) < 0.6


def test_an_offset_costs_the_default_nothing_and_a_given_penalty_is_obeyed():
    x, labels, _ = planted(200, 16)
    plain, moved = (probe_vectors(v, labels.score, **QUICK) for v in (x, x.astype(float) + 1e8))
    assert moved.ridge.r2 == pytest.approx(plain.ridge.r2, abs=1e-4)
    assert moved.logistic.f1 == pytest.approx(plain.logistic.f1, abs=0.02)
    given = probe_vectors(x + 3, labels.score, alpha=1, c=2, **QUICK)
    assert (given.ridge.alpha, given.logistic.c) == (1, 2)
    squashed = probe_vectors(x + 3, labels.score, alpha=1, centre=False, **QUICK)
    assert squashed.ridge.r2 < 0.1 < 0.5 < min(plain.ridge.r2, given.ridge.r2)
    assert probe_vectors(x + 3, labels.score, centre=False, **QUICK).ridge.r2 > 0.5


def test_nothing_that_is_fitted_or_chosen_sees_a_test_row():
    x, labels, [holdout] = planted(100, 16, splits=1)
    other, score, tier = x.copy(), labels.score.copy(), labels.tier.copy()
    changed = holdout.test[1:]
    other[changed], score[changed], tier[changed] = 5 * x[changed] ** 2, 99, 0

    def first(x, labels):
        settings = {"alpha": "auto", "c": "auto", "permutations": 0, "controls": 1}
        rng = np.random.default_rng(0)
        [fit] = probe_splits(dense_features(x, True), labels, [holdout], **settings, rng=rng)[1]
        return fit.alpha, fit.c, fit.score[0], fit.tier[0]

    assert first(x, labels) == first(other, Ratings(score, tier, labels.group))


def test_each_shuffle_chooses_its_own_alpha():
    x, labels, holdouts = planted(80, 12, splits=3)
    sources = shuffles(labels.group, 4, np.random.default_rng(0))
    test = run_permutations(lambda _: x, labels, holdouts, sources, alpha="auto", c="auto")
    expected = [
        np.mean(
            [
                RidgeCV(tuner(x[h.train]).alphas)
                .fit(x[h.train], y[h.train])
                .score(x[h.test], y[h.test])
                for h in holdouts
            ]
        )
        for y in (labels.score, *labels.score[sources].T)
    ]
    np.testing.assert_allclose([test.score_observed, *test.score_null], expected, atol=1e-4)
    assert (test.score_penalty, test.tier_penalty) == ("chosen", "label_free")


@pytest.mark.parametrize("width", [60, 300])
def test_large_and_sparse_rows_give_the_figures_of_small_ones(monkeypatch, width):
    x, labels, _ = planted(200, width)
    settings = {"n_splits": 3, "n_permutations": 5, "centre": False}

    def figures(x):
        fixed, tuned = (probe_vectors(x, labels.score, alpha=a, **settings) for a in (0.1, "auto"))
        exact = [fixed.ridge.r2, *vars(fixed.ablation).values(), *fixed.permutation.score_null]
        return [*exact, fixed.tier_order.agreement], tuned

    (exact, tuned), others = figures(x), [figures(sparse.csr_array(x))]
    monkeypatch.setattr(design, "MAX_SPECTRAL", 20)
    for same, near in [*others, figures(x)]:
        np.testing.assert_allclose(same, exact, atol=1e-3)
        assert near.ridge.r2 == pytest.approx(tuned.ridge.r2, abs=0.04)
        assert near.permutation.score_penalty == "label_free"


def test_leace_of_wide_rows_equals_the_packages(monkeypatch):
    x, labels, _ = planted(100, 200)
    theirs = fit_leace(x, labels.score)
    monkeypatch.setattr("belief_lab.studies.spectrum.maths.ablation.PACKAGE_WIDTH", 10)
    np.testing.assert_allclose(fit_leace(x, labels.score)(x), theirs(x), atol=1e-5)
