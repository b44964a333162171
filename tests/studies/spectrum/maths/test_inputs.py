import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

from belief_lab.errors import UserError
from belief_lab.studies.spectrum.maths.inputs import as_texts
from belief_lab.studies.spectrum.maths.tiers import quantile_tiers
from belief_lab.studies.spectrum.maths.vectors import probe_vectors, rate_vectors

X = np.random.default_rng(0).integers(1, 60, size=(60, 5)).astype(float)
SCORE = X[:, 0] + X[::-1, 1] / 4
GAP = np.arange(60) == 7


def figures(vectors=X, score=SCORE, **more):
    found = probe_vectors(vectors, score, n_splits=np.int64(2), n_permutations=3, **more)
    ablation = found.ablation
    return [found.ridge.r2, ablation.ridge_r2, ablation.random_r2, *found.permutation.score_null]


@pytest.mark.parametrize(
    "vectors",
    [
        torch.tensor(X, requires_grad=True),
        torch.tensor(X).bfloat16(),
        list(torch.tensor(X, requires_grad=True)),
        pd.DataFrame(X).convert_dtypes(),
        pd.Series(list(X)),
        np.ma.masked_array(X),
        np.asfortranarray(X, np.float16),
    ],
)
def test_any_kind_of_array_gives_the_same_figures(vectors):
    assert figures(vectors) == pytest.approx(figures(), abs=1e-6)


def test_a_sparse_matrix_is_probed_without_centring():
    found = figures(sparse.coo_matrix(X), alpha=np.float32(0.5))
    assert found == pytest.approx(figures(alpha=0.5, centre=False), abs=1e-4)


@pytest.mark.parametrize("score", [SCORE + 1e8, SCORE + 1e12, SCORE * 1e-30, SCORE * 1e30])
def test_the_scores_origin_and_unit_do_not_matter(score):
    assert figures(score=score) == pytest.approx(figures(), abs=1e-4)
    assert len(set(quantile_tiers(score, 7)[1])) == 7


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"score": np.ma.masked_array(SCORE, GAP)}, "Row 7 of score holds NaN"),
        ({"vectors": np.ma.masked_array(X, np.outer(GAP, X[0]))}, "Row 7 of vectors holds NaN"),
        ({"groups": np.ma.masked_array(np.arange(60), GAP)}, "Row 7 of groups holds NaN"),
        ({"score": pd.Series(SCORE, dtype="Float64").mask(GAP)}, "Row 7 of score holds NaN"),
        ({"groups": pd.Series(SCORE, dtype="string").mask(GAP)}, "Row 7 of groups holds NaN"),
        ({"vectors": [[1, 2], [3]]}, "differ in length"),
        ({"alpha": "best"}, "or to 'auto'"),
    ],
)
def test_missing_values_are_refused_by_row(change, message):
    with pytest.raises(UserError, match=message):
        figures(**change)


def test_texts_come_from_a_tables_cells_and_never_its_header():
    texts = ["good day", "bad day"]
    for given in (pd.DataFrame({"text": texts}), pd.Series(texts), np.array(texts), iter(texts)):
        assert as_texts(given) == texts
    with pytest.raises(UserError, match="pass the column"):
        as_texts(pd.DataFrame({"text": texts, "score": [1, 2]}))
    for given in ("good day", {"text": texts}, [], ["a", pd.NA], None):
        with pytest.raises(UserError, match="list of one or more texts"):
            as_texts(given)
    with pytest.raises(UserError, match="row 1 is None"):
        as_texts(np.ma.masked_array(texts, [False, True]))


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_rows_that_differ_only_in_length_share_a_split(kind):
    x, score = np.random.default_rng(0).normal(size=(50, 20)), np.arange(50.0)
    rated = rate_vectors(kind(np.r_[x, 3 * x]), np.r_[score, score], None, None)
    assert rated.repeated == 50
    np.testing.assert_array_equal(*np.split(rated.labels.group, 2))
    assert rate_vectors(kind(x + 1e9), score, None, None).repeated == 0
