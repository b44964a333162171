"""Run folders of every released format must go on opening, and giving the same numbers.

The fixtures are tiny real runs of the released code, less their reports, TensorBoard logs and some
cached stages. `expected.json` holds what that code read with them. Never regenerate them.
"""

import numpy as np
import pytest

import belief_lab
from belief_lab.runs.stages import damaged_files
from belief_lab.runs.store import read_json
from belief_lab.studies import load_config, report


@pytest.mark.parametrize("name", ["geometry", "text", "arrays", "spectrum", "streams"])
def test_results_config_stages_and_figures_open(stored, name):
    run = belief_lab.open_run(stored / name)
    assert load_config(run.folder / "config.yaml").pipeline == run.results["pipeline"]
    assert not any(damaged_files(stage) for stage in run.folder.glob("stages/*/*"))
    assert run.summary
    page = report(run.folder, run.results)
    assert page.count('class="plot"') >= 4


@pytest.mark.parametrize(
    ("name", "new_data"),
    [("geometry", {"seed": 1, "data.tokens": 3200}), ("text", {"data.path": "other_corpus.txt"})],
)
def test_stored_candidates_are_confirmed_with_the_numbers_of_their_release(stored, name, new_data):
    expected = read_json(stored / "expected.json")["confirmations"][name]
    settings = {"confirm.run": name, "confirm.candidates": list(expected), "output_dir": "again"}
    folder = belief_lab.run(
        f"{name}/config.yaml", settings | new_data | {"steering.enabled": False}
    )
    found = belief_lab.open_run(folder).results["candidates"]
    assert [entry["id"] for entry in found] == list(expected)
    for entry, before in zip(found, expected.values(), strict=True):
        effects = {control: entry["controls"][control]["effect"] for control in before["controls"]}
        unmeasured = ("multidimensional", "cornered") if entry["n_vertices"] == 2 else ()
        assert effects == pytest.approx(before["controls"] | dict.fromkeys(unmeasured), abs=1e-3)
        assert entry["prediction_r2"] == pytest.approx(before["prediction_r2"], abs=1e-3)
        assert entry["kl"]["ratio"] == pytest.approx(before["kl"], abs=1e-3)
        assert entry["reconstruction_cosine"] == pytest.approx(
            before["reconstruction_cosine"], 1e-4
        )


@pytest.mark.parametrize(
    "probe", ["spectrum/tfidf", "spectrum/minilm", "streams/last", "streams/mean"]
)
def test_a_stored_probe_scores_new_sentences_as_its_release_did(stored, probe):
    expected, (name, representation) = read_json(stored / "expected.json"), probe.split("/")
    found = belief_lab.score_sentences(name, expected["sentences"], representation)
    np.testing.assert_allclose(found.score, expected["scores"][probe]["score"], atol=1e-4)
    assert found.tier == expected["scores"][probe]["tier"]


@pytest.mark.parametrize("name", ["geometry", "text"])
def test_a_stored_candidate_reads_text(stored, name):
    run = belief_lab.open_run(name)
    text = "the old river walks" if name == "text" else [0, 1, 1, 2]
    for entry in run.results["candidates"]:
        [reading] = run.read([text], entry["id"])
        assert reading.weights.shape == (len(reading.tokens), entry["n_vertices"])
        np.testing.assert_allclose(reading.weights.sum(1), 1, atol=1e-5)
