"""Run folders of every released format must go on opening, and giving the same numbers.

The fixtures are tiny real runs of the released code, less their reports, TensorBoard logs and some
cached stages. `expected.json` holds what that code read with them. The first release could not
read new text, so its `readings.json` comes from the second. Never regenerate any of them.
"""

import numpy as np
import pytest
import torch

import belief_lab
from belief_lab.runs.migrations import FORMAT_VERSION, migrated
from belief_lab.runs.migrations.geometry import UNORDERED
from belief_lab.runs.stages import damaged_files
from belief_lab.runs.store import read_json
from belief_lab.stats.claims import Claim
from belief_lab.studies import findings_of, headlines_of, load_config, typed_results

first_release = pytest.mark.parametrize("stored", ["format_1"], indirect=True)
second_release = pytest.mark.parametrize("stored", ["format_2"], indirect=True)


def numbers_in(value):
    if isinstance(value, dict | list):
        return set().union(*map(numbers_in, value.values() if isinstance(value, dict) else value))
    return {value} if isinstance(value, float) else set()


def test_results_config_and_stages_open_whole(stored, stored_run, request):
    release = request.node.callspec.params["stored"]
    run = belief_lab.open_run(stored / stored_run)
    assert numbers_in(run.results) >= numbers_in(read_json(run.folder / "results.json"))
    assert load_config(run.folder / "config.yaml").pipeline == run.results["pipeline"]
    assert not any(damaged_files(stage) for stage in run.folder.glob("stages/*/*"))
    assert run.results["format_version"] == FORMAT_VERSION
    assert f"format_{run.results['migrated_from']}" == release
    assert findings_of(run.results).answer in run.summary and headlines_of(run.results).rows


@first_release
@pytest.mark.parametrize("name", ["arrays", "geometry", "text"])
def test_a_verdict_on_shape_alone_is_no_longer_called_belief_like(stored, name):
    run, before = belief_lab.open_run(name), read_json(stored / name / "results.json")
    for entry, old in zip(run.results["candidates"], before["candidates"], strict=True):
        assert (entry["mixture"], entry["mixture_reason"]) == (old["belief_like"], old["reason"])
        assert entry["belief_like"] is None
    assert "before the test of updating" in run.summary


@second_release
def test_claims_keep_their_numbers_and_verdicts(stored):
    run, before = belief_lab.open_run("geometry"), read_json(stored / "geometry/results.json")
    entry, old = (
        typed_results(run.results).candidates[0],
        before["candidates"][0]["dynamics"]["used"],
    )
    assert entry.dynamics["expressed"] == Claim(
        old["effect"], tuple(old["interval"]), old["p"], True
    )
    assert entry.margins["carried"] == 0.5 and entry.verdict.belief_like
    assert "1 belief-like state was found" in run.summary


@second_release
def test_shape_without_positions_and_nested_subspaces_are_migrated(stored):
    results = read_json(stored / "text/results.json")
    unordered, *nested = results["candidates"][:3]
    unordered["belief_like"], unordered["dynamics"]["carried"]["reason"] = True, UNORDERED
    for entry, name in zip(nested, ["slow_1_3", "slow_1_1"], strict=True):
        entry |= {"id": name, "belief_like": True}
    found = typed_results(migrated(results)).candidates[:3]
    assert [entry.verdict.belief_like for entry in found] == [None, True, True]
    assert [entry.part_of for entry in found] == [None, None, "slow_1_3"]


@first_release
def test_stored_candidates_are_confirmed_with_the_numbers_of_their_release(stored, monkeypatch):
    """On a process, whose sequences are still drawn and split as that release did it."""
    monkeypatch.setattr("belief_lab.execution.report", lambda *_: "")
    expected = read_json(stored / "expected.json")["confirmations"]["geometry"]
    settings = {"confirm.run": "geometry", "confirm.candidates": list(expected)}
    settings |= {"seed": 1, "data.tokens": 3200, "steering.enabled": False, "output_dir": "again"}
    folder = belief_lab.run("geometry/config.yaml", settings)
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
    ("stored", "probe"),
    [
        ("format_1", "spectrum/tfidf"),
        ("format_1", "spectrum/minilm"),
        ("format_1", "streams/last"),
        ("format_1", "streams/mean"),
        ("format_2", "spectrum/tfidf"),
        ("format_2", "spectrum/minilm"),
        ("format_2", "spectrum/stream"),
    ],
    indirect=["stored"],
)
def test_a_stored_probe_scores_new_sentences_as_its_release_did(stored, probe):
    expected, (name, representation) = read_json(stored / "expected.json"), probe.split("/")
    found = belief_lab.score_sentences(name, expected["sentences"], representation)
    np.testing.assert_allclose(found.score, expected["scores"][probe]["score"], atol=1e-4)
    assert found.tier == expected["scores"][probe]["tier"]


@pytest.mark.parametrize("name", ["geometry", "text"])
@pytest.mark.parametrize(
    ("stored", "file"),
    [("format_1", "readings.json"), ("format_2", "expected.json")],
    indirect=["stored"],
)
def test_a_stored_candidate_reads_new_text_as_the_last_release_did(stored, file, name):
    run, expected = belief_lab.open_run(name), read_json(stored / file)
    assert [entry["id"] for entry in run.results["candidates"]] == list(expected["readings"][name])
    for candidate, readings in expected["readings"][name].items():
        found = run.read(expected["texts"][name], candidate)
        for reading, before in zip(found, readings, strict=True):
            assert (reading.tokens, reading.active.tolist()) == (before["tokens"], before["active"])
            np.testing.assert_allclose(reading.weights, before["weights"], atol=1e-3)
            then = np.array(before["state"])
            np.testing.assert_allclose(reading.state[:, : then.shape[1]], then, atol=1e-3)


@second_release
@pytest.mark.parametrize("name", ["geometry", "text"])
def test_a_stored_runs_model_sae_and_rows_belong_together(stored, name):
    run = belief_lab.open_run(name)
    rows = run.activations()
    assert rows.stream.shape == (run.results["sae"]["rows"], run.model().cfg.d_model)
    latents = run.sae().encode(torch.from_numpy(rows.stream)).detach().numpy()
    np.testing.assert_allclose(latents, rows.latents.toarray(), atol=1e-3)
