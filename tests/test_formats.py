"""Run folders of every released format must go on opening.

The fixtures are tiny real runs, less their report and TensorBoard logs. Never regenerate them.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

import belief_lab
from belief_lab.pipelines import pipeline_named
from belief_lab.runs.stages import unseal_if_damaged
from belief_lab.runs.store import read_json
from belief_lab.settings.parse import load_config

FORMATS = sorted((Path(__file__).parent / "fixtures").glob("format_*"))


@pytest.fixture(params=FORMATS, ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


@pytest.mark.parametrize("pipeline", ["geometry", "spectrum"])
def test_results_config_stages_and_figures_open(stored, pipeline):
    run = belief_lab.open_run(stored / pipeline)
    assert load_config(run.folder / "config.yaml").pipeline == run.results["pipeline"] == pipeline
    for stage in run.results["stages"].values():
        assert (run.folder / "stages" / stage["path"] / "stage.json").is_file()
        assert not unseal_if_damaged(run.folder / "stages" / stage["path"])
    assert run.summary
    assert pipeline_named(pipeline).report(run.folder, run.results).count('class="plot"') > 10


def test_a_stored_model_sae_and_candidate_can_be_confirmed(stored, tmp_path):
    before = belief_lab.open_run(stored / "geometry").results["candidates"][1]
    settings = {"confirm.run": stored / "geometry", "confirm.candidates": [before["id"]]}
    settings |= {"seed": 1, "output_dir": tmp_path / "confirmed"}
    folder = belief_lab.run(stored / "geometry/config.yaml", settings)
    [after] = belief_lab.open_run(folder).results["candidates"]
    assert after["reconstruction_cosine"] == pytest.approx(
        before["reconstruction_cosine"], abs=0.05
    )


def test_a_stored_probe_scores_sentences(stored):
    points = read_json(stored / "spectrum/points.json")
    scores = belief_lab.score_sentences(stored / "spectrum", points["text"], "tfidf")
    assert np.corrcoef(scores.score, points["score"])[0, 1] > 0.9
