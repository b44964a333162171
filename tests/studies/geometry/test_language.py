"""Language models through the real command."""

from unittest.mock import patch

import numpy as np
import pytest
import torch

from belief_lab import UserError, open_run
from belief_lab.datamodules.rows import Activations, Rows, Tokens
from belief_lab.fit import main
from belief_lab.language.chat import Chat, Reply
from belief_lab.language.models import load_tokenizer, open_model
from belief_lab.runs.store import read_arrays, write_json
from belief_lab.states.identity import HEADER, Identity
from belief_lab.states.state import State
from belief_lab.states.stored import save_states
from belief_lab.states.verdict import CLAIMS
from belief_lab.studies.geometry.stages.simplices import Fitted
from belief_lab.studies.geometry.stages.targets import Samples, Targets
from belief_lab.studies.geometry.stored import StoredRun
from tests import tiny_models
from tests.browser import check_report
from tests.language_runs import reference_model
from tests.shrunk import arguments, language, rebuilt
from tests.states import planted_model as planted

SCRIPT = "</script><script>alert(1)</script>"
QUIET = {"steering.enabled": False, "labels.enabled": False}


@pytest.mark.parametrize(("precision", "tolerance"), [("32-true", 1e-4), ("bf16-mixed", 0.15)])
def test_the_gemma_study_runs_and_its_targets_are_hugging_faces(
    command, tmp_path, precision, tolerance
):
    settings = language(tmp_path / "inputs", tiny_models.save_gemma2)
    settings["sae.path"] = tiny_models.save_gemma_scope(tmp_path / "inputs/sae") / "params.npz"
    results = command("gemma2_9b", tmp_path, *arguments(settings), "--trainer.precision", precision)
    assert "sae" in results["stages"] and results["sae"]["warnings"]
    if precision == "32-true":
        assert results["sae"]["warnings"][0] in check_report(tmp_path / "report.html").text
    assert any(len(entry["steering"].get("grid", [])) == 18 for entry in results["candidates"])

    name = results["candidates"][0]["id"]
    handles = {"tokens": Tokens, "activations": Activations, "samples": Samples, "targets": Targets}
    stages = [
        kind(tmp_path / "stages" / results["stages"][n]["path"]) for n, kind in handles.items()
    ]
    index, found = stages[2].file(name).read().index[:20], vars(stages[3].file(name).read())
    reference = reference_model(settings["model.name"])
    expected = [
        reference(torch.from_numpy(prefix[None]).long()).logits[0, -1].log_softmax(0).numpy()
        for prefix in Rows(*stages[:2]).prefixes(index)
    ]
    np.testing.assert_allclose(
        found["targets"][:20], np.array(expected)[:, found["tokens"][0]], atol=tolerance
    )


@pytest.fixture(scope="module")
def gpt2(command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpt2")
    settings = language(folder / "inputs", tiny_models.save_gpt2)
    documents = [f"{SCRIPT} {text}" for text in tiny_models.tiny_documents(200, words=(4, 8))]
    settings["data.path"].write_text("\n\n".join(documents))
    with patch.object(Chat, "_from_server", lambda _, asked, __: [Reply(SCRIPT, {})] * len(asked)):
        settings |= {"judge.model": "labeller", "judge.url": "http://127.0.0.1:1/v1"}
        return folder, command("gpt2", folder, *arguments(settings))


def test_the_report_shows_contexts_as_text_with_labels_and_steering(gpt2):
    visit = check_report(gpt2[0] / "report.html")
    assert visit.drawn > 10 and "<script>" in visit.text
    for words in ("(model-labelled)", "Steering"):
        assert words in visit.text


def test_a_candidate_is_confirmed_on_another_corpus_and_never_on_its_own(
    gpt2, command, tmp_path, capsys
):
    folder, before = gpt2
    ids = [entry["id"] for entry in before["candidates"][:2]]
    given = arguments({"confirm.run": folder, "confirm.candidates": ids}, QUIET)
    assert main([f"--config={folder}/config.yaml", f"--output_dir={tmp_path}", *given]) == 2
    assert "100% of this text was in the earlier run" in capsys.readouterr().err
    other = ["--model.name", tiny_models.save_gpt2(tmp_path / "other", seed=1), "--dry_run"]
    elsewhere = [f"--config={folder}/config.yaml", f"--output_dir={tmp_path}"]
    assert main([*elsewhere, *given, *map(str, other)]) == 2
    assert "is not the model" in capsys.readouterr().err
    (tmp_path / "new.txt").write_text("\n\n".join(tiny_models.tiny_documents(200, seed=1)))
    after = command(folder / "config.yaml", tmp_path, *given, "--data.path", tmp_path / "new.txt")
    assert [entry["id"] for entry in after["candidates"]] == ids
    assert after["earlier"][ids[0]]["dynamics"] == before["candidates"][0]["dynamics"]
    assert "activations" in rebuilt(after) and "sae" not in after["stages"]
    text = check_report(tmp_path / "report.html").text
    assert "come frozen from" in text and "trained here" not in text
    for name in ids:
        file = f"candidates/{name}.safetensors"
        np.testing.assert_equal(read_arrays(folder / file), read_arrays(tmp_path / file))


def test_a_confirmation_on_the_same_corpus_leaves_out_what_was_drawn(gpt2, command, tmp_path):
    folder, before = gpt2
    new = tiny_models.tiny_documents(150, seed=1)
    old = (folder / "inputs/corpus.txt").read_text()
    (tmp_path / "more.txt").write_text("\n\n".join([old, *new]))
    given = {"confirm.run": folder, "confirm.candidates": [before["candidates"][0]["id"]]}
    given |= {"data.path": tmp_path / "more.txt", "data.tokens": 10**6} | QUIET
    after = command(folder / "config.yaml", tmp_path, *arguments(given))
    kept = open_run(tmp_path).model().tokenizer.decode(open_run(tmp_path).activations().tokens)
    assert "script" not in kept and after["subject"]["documents"] > 50  # each old text had a tag


def test_new_text_is_read_as_the_run_read_its_own(gpt2):
    folder, results = gpt2
    run = open_run(folder)
    stored, tokenizer = StoredRun.open(folder), load_tokenizer(StoredRun.open(folder).source())
    rows = run.activations()
    assert {"slow_subspaces", "k_subspaces"} <= {entry["method"] for entry in results["candidates"]}
    for entry in results["candidates"]:
        sample = stored.stage("samples", Samples).file(entry["id"]).read()
        row = sample.index.position.argmin()
        text = tokenizer.decode(rows.tokens[rows.documents == sample.index.document[row]])
        [reading] = run.read([text], entry["id"])
        fitted = Fitted.of(read_arrays(stored.candidate_file(entry["id"])))
        gaps = abs(reading.weights - fitted.simplex.weights(sample.features)[row]).max(1)
        assert "".join(reading.tokens) == text and gaps.min() < 1e-3
        assert len(reading.state) == len(reading.tokens) > 24
    assert "<script>" not in reading._repr_html_() and "&lt;" in reading._repr_html_()
    with pytest.raises(UserError, match="no candidate 'x'"):
        run.read(["the river"], "x")


def test_a_candidate_is_a_state_of_the_runs_model(gpt2):
    run = open_run(gpt2[0])
    rows, [text] = run.activations(), tiny_models.tiny_documents(1, seed=2)
    for entry in (entry for entry in gpt2[1]["candidates"] if not entry["is_null"]):
        state, [reading] = run.state(entry["id"]), run.read([text], entry["id"])
        assert state.model.bridge is run.model() and state.site == gpt2[1]["subject"]["site"]
        assert state.dimensions == reading.state.shape[1] >= entry["memory"]["dimensions"]
        assert len(state.corners) == entry["n_vertices"] and list(state.claims) == list(CLAIMS)
        moved = state.values(rows.stream[:1] + state.write_directions) - state.values(
            rows.stream[0]
        )
        np.testing.assert_allclose(moved, np.eye(state.dimensions), atol=1e-3)
        with state.set("V1") as bridge:
            _, cache = bridge.run_with_cache(text, names_filter=state.site)
        held = state.values(cache[state.site][0, 1:].numpy())
        assert np.allclose(held, state.corners[1].value, atol=1e-3)

        fitted = StoredRun.open(gpt2[0]).fitted(entry["id"])
        if entry["method"] == "k_subspaces":
            features = rows.latents[:, fitted.candidate.latents].toarray()
        else:
            features = rows.stream @ fitted.candidate.read
        values, own = state.values(rows.stream), fitted.simplex.frame(features)
        assert np.corrcoef(values[:, 0], own[:, 0])[0, 1] > 0.7
        assert abs(values.mean(0)).max() < 0.5 * values.std(0).max()


def test_a_planted_belief_is_found_and_explained_and_no_sae_is_trained(command, tmp_path):
    """Each of two files keeps to one topic more than the other does."""
    settings = language(tmp_path / "inputs", planted.save)
    (tmp_path / "books").mkdir()
    for seed, (name, prior) in enumerate({"a.txt": [4, 1, 0.5], "b.txt": [0.5, 1, 4]}.items()):
        texts = [f"<unk>{text}" for text in planted.topic_texts(200, seed, prior=prior)]
        (tmp_path / "books" / name).write_text("\n\n".join(texts))
    settings |= {"data.path": tmp_path / "books", "data.skip_tokens": ["<unk>"], "data.context": 40}
    settings |= {"model.site": planted.SITE, "data.tokens": 14_000, "data.shard_tokens": 8000}
    settings |= {"clustering.clusters": [], "subspaces.enabled": False, "tests.rows": 2000}
    results = command("gpt2", tmp_path / "run", *arguments(settings | QUIET))
    run = open_run(tmp_path / "run")
    assert not [name for name in [*results, *results["stages"]] if "sae" in name]
    assert run.activations().latents is None
    with pytest.raises(UserError, match="asked for no clusters"):
        run.sae()
    assert "<" not in run.model().tokenizer.decode(run.activations().tokens)

    found = results["candidates"][0]
    meaning = found["meaning"]
    assert found["belief_like"] and meaning["source_r2"] > 0.5
    assert [place["name"] for place in meaning["sources"]] == ["a.txt", "b.txt"]
    for place, topic in zip(meaning["sources"], planted.TOPICS[::2], strict=True):
        nearest = meaning["vertices"][np.argmax(place["weights"])]
        assert set(nearest["promotes"][:4]) == set(topic)


def test_an_atlases_state_gets_a_simplex_in_its_own_model_alone(command, tmp_path, capsys):
    settings = language(tmp_path / "inputs", planted.save)
    settings["data.path"].write_text("\n\n".join(planted.topic_texts(250)))
    pair, atlas = planted.directions(planted.USED).astype(np.float32), tmp_path / "atlas"
    arrays = {"read_directions": pair, "write_directions": pair, "offset": np.zeros(2)}
    save_states(atlas, [State(id="s1", site=planted.SITE, passed=True, **arrays)])
    identity = Identity.of(open_model(*planted.averaging_model()), None)
    write_json(atlas / HEADER, {"identity": identity})
    settings |= {"model.site": planted.SITE}
    settings |= {"atlas.folder": atlas, "atlas.states": ["s1"], "data.tokens": 8000} | QUIET
    settings |= {"clustering.clusters": [], "subspaces.enabled": False, "slow.enabled": False}
    start = ["--config=gpt2", f"--output_dir={tmp_path}/other"]
    other = {"model.name": tiny_models.save_gpt2(tmp_path / "tiny")}
    for changes, message in [
        ({"model.site": "blocks.0.hook_resid_pre"}, f"lies at {planted.SITE}"),
        ({"atlas.states": ["s2"]}, "no state 's2'"),
        (other, "the model given has another shape"),
    ]:
        assert main([*start, *arguments(settings | changes)]) == 2
        assert message in capsys.readouterr().err
    results = command("gpt2", tmp_path / "run", *arguments(settings))
    found, null = results["candidates"]
    assert (found["id"], found["n_vertices"], found["belief_like"]) == ("atlas_s1", 3, True)
    assert null["id"] == "null_atlas_s1"
