"""Language models through the real command."""

from unittest.mock import patch

import numpy as np
import pytest
import torch

from belief_lab import UserError, open_run
from belief_lab.datamodules.rows import Activations, Rows, Tokens
from belief_lab.fit import main
from belief_lab.language.chat import Chat, Reply
from belief_lab.language.models import load_tokenizer
from belief_lab.runs.store import read_arrays
from belief_lab.studies.geometry.stages.simplices import Fitted
from belief_lab.studies.geometry.stages.targets import Samples, Targets
from belief_lab.studies.geometry.stored import StoredRun
from tests import tiny_models
from tests.browser import check_report
from tests.language_runs import reference_model
from tests.shrunk import arguments, language, rebuilt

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
    (tmp_path / "new.txt").write_text("\n\n".join(tiny_models.tiny_documents(200, seed=1)))
    after = command(folder / "config.yaml", tmp_path, *given, "--data.path", tmp_path / "new.txt")
    assert [entry["id"] for entry in after["candidates"]] == ids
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
    assert after["subject"]["documents"] == 150  # the old ones all open as those drawn did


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


def test_each_file_is_placed_and_skipped_words_get_no_row(command, tmp_path):
    settings = language(tmp_path / "inputs", tiny_models.save_gpt2)
    (tmp_path / "books").mkdir()
    for seed, name in enumerate(["a.txt", "b.txt"]):
        texts = [
            f"{name[0] * 3} <unk> {text}" for text in tiny_models.tiny_documents(100, seed=seed)
        ]
        (tmp_path / "books" / name).write_text("\n\n".join(texts))
    settings |= {"data.path": tmp_path / "books", "data.skip_tokens": ["<unk>"]}
    results = command("gpt2", tmp_path / "run", *arguments(settings | {"steering.enabled": False}))
    stored, rows = StoredRun.open(tmp_path / "run"), open_run(tmp_path / "run").activations()
    tokenizer, chunks = load_tokenizer(stored.source()), stored.rows().chunks(0)
    assert "<" not in tokenizer.decode(rows.tokens)
    assert results["sae"]["skipped_rows"] >= results["subject"]["documents"]
    assert results["sae"]["huge_norm_rows"] == 0
    for first in np.unique(chunks.document, return_index=True)[1]:
        assert tokenizer.decode(chunks.tokens[first, 1:]).startswith("ab"[chunks.file[first]] * 3)
    slow = next(entry for entry in results["candidates"] if entry["method"] == "slow_subspaces")
    assert [place["name"] for place in slow["meaning"]["sources"]] == ["a.txt", "b.txt"]
