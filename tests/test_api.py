import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import belief_lab
from belief_lab.geometry.simplex import vertex_errors
from belief_lab.pipelines import pipeline_named
from belief_lab.pipelines.geometry.simplices import Fitted
from belief_lab.runs.store import read_arrays
from belief_lab.settings.parse import load_config
from benchmarks.planted import plant

FIXTURES = Path(__file__).parent / "fixtures"


def test_every_public_name_exists_and_is_documented():
    page = (FIXTURES.parents[1] / "docs/python.md").read_text("utf-8")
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


def test_a_cluster_without_tokens_gets_no_verdict_and_nothing_is_printed(capsys):
    given = plant("triangle", 0) | {"tokens": None}
    found = belief_lab.assess_cluster(**given, settings={"aanet.steps": 50})
    assert found["belief_like"] is None and "no tokens" in found["reason"]
    assert not capsys.readouterr().out


def test_a_bad_process_is_refused():
    with pytest.raises(belief_lab.UserError, match="takes x and a"):
        belief_lab.sample_process([{"kind": "mess3", "x": 0.1}], 2, 3)


@pytest.mark.parametrize("stored", sorted(FIXTURES.glob("format_*/*")), ids=lambda path: path.name)
def test_a_run_folder_of_every_format_opens_whole(stored, tmp_path):
    run = belief_lab.open_run(shutil.copytree(stored, tmp_path / "run"))
    assert load_config(run.folder / "config.yaml").pipeline == run.results["pipeline"]
    assert run.summary
    page = pipeline_named(run.results["pipeline"]).report(run.folder, run.results)
    assert page.count('class="plot"') > 5
    for entry in run.results.get("candidates", []):
        fitted = Fitted.of(read_arrays(run.folder / f"candidates/{entry['id']}.safetensors"))
        assert len(fitted.decode(np.eye(entry["n_vertices"]))) == entry["n_vertices"]
