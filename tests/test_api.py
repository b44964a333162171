from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import belief_lab
from belief_lab.stats.simplex import vertex_errors
from benchmarks.planted import plant


def test_every_public_name_exists_and_is_documented():
    page = (Path(__file__).parents[1] / "docs/python.md").read_text("utf-8")
    for name in belief_lab.__all__:
        assert getattr(belief_lab, name).__name__ == name and f"`{name}" in page
    assert not hasattr(belief_lab, "Sequences")


def test_a_simplex_model_follows_scikit_learns_conventions():
    rng, model = np.random.default_rng(0), clone(belief_lab.SimplexModel(steps=400))
    vertices = rng.normal(size=(3, 6))
    x = rng.dirichlet(np.full(3, 0.5), 1000) @ vertices
    with pytest.raises(NotFittedError):
        model.transform(x)
    weights = model.fit_transform(x)
    assert model.n_vertices_ == 3 and vertex_errors(model.vertices_, vertices).max() < 0.1
    assert np.square(model.inverse_transform(weights) - x).mean() < 0.01 * x.var(0).mean()
    with pytest.raises(ValueError, match="expecting 6 features"):
        model.transform(x[:, :2])


def test_a_bad_process_or_too_large_a_sample_is_refused():
    with pytest.raises(belief_lab.UserError, match="takes x and a"):
        belief_lab.sample_process([{"kind": "mess3", "x": 0.1}], 2, 3)
    with pytest.raises(belief_lab.UserError, match="too many to hold"):
        belief_lab.sample_process([{"kind": "mess3", "x": 0.1, "a": 0.7}], 10**6, 10**6)


def test_tensors_and_sparse_matrices_are_arrays_and_autograd_stays_off(capsys):
    given, quick = plant("triangle", 0), {"aanet.steps": 20, "aanet.max_vertices": 3}
    given["decoder"] = torch.tensor(given["decoder"]).bfloat16().float().numpy()
    others = {
        "latents": sparse.csr_array(given["latents"]),
        "decoder": torch.tensor(given["decoder"]).bfloat16(),
        "targets": torch.tensor(given["targets"], requires_grad=True),
        "groups": pd.Series(given["groups"], dtype="Int64"),
    }
    with torch.no_grad():
        found = belief_lab.assess_cluster(
            **given | others, settings=quick, random_state=np.int64(0)
        )
        assert not torch.is_grad_enabled()
    assert found == belief_lab.assess_cluster(**given, settings=quick)
    assert not capsys.readouterr().out
    others["groups"][7] = pd.NA
    with pytest.raises(belief_lab.UserError, match="Row 7 of groups"):
        belief_lab.assess_cluster(**given | others)
