"""The four tracking configs through the real command."""

import json
import shutil

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from transformers import AutoModelForCausalLM, AutoTokenizer

from belief_lab.fit import main
from belief_lab.runs.store import read_arrays
from belief_lab.studies import load_config
from belief_lab.studies.tracking.patching import PatchedOutputs, PlannedTrials
from belief_lab.studies.tracking.planning import open_source
from belief_lab.studies.tracking.texts import Texts
from tests import shrunk, tiny_models
from tests.browser import check_report
from tests.shrunk import arguments, findings, rebuilt
from tests.studies.tracking.helpers import passed, stage, write_table

WING = {"kind": "wing", "a": 0.8, "x": 0.4}
TOY = {
    "transformer.layers": 2,
    "transformer.width": 32,
    "transformer.heads": 2,
    "transformer.mlp_width": 64,
    "transformer.steps": 400,
    "transformer.warmup_steps": 20,
    "transformer.batch_size": 32,
    "transformer.learning_rate": 0.01,
    "training.checkpoints": 2,
    "data.tokens": 3000,
    "data.context": 8,
    "patching.trials": 80,
    "patching.windows": [1, 3],
}
IN_CONTEXT = {"data.context": 30, "patching.site": "blocks.0.hook_resid_post"}


@pytest.fixture(scope="module")
def wing(track, tmp_path_factory):
    config = tmp_path_factory.mktemp("config") / "wing.yaml"
    config.write_text(json.dumps({"base": "rrxor", "process": {"components": [WING]}}))
    return lambda settings, **how: track(config, TOY | {"data.documents": None} | settings, **how)


@pytest.fixture(scope="module")
def trained(wing):
    return wing({}, page=True)


def test_a_toy_trained_on_wing_passes_every_claim_and_gives_back_its_parameters(trained):
    folder, results = trained
    assert passed(results) == [True] * 5
    assert results["patching"]["site"] == "blocks.0.hook_resid_post"
    assert results["observers"]["bayes"]["parameters"] == pytest.approx(
        {"a": 0.8, "x": 0.4}, rel=0.1
    )
    first, *_, last = results["training"]
    assert (first["step"], last["step"]) == (0, 400) and last["kl"] < first["kl"] / 10
    assert (first["r2"], last["r2"]) == (
        results["rivals"]["untrained_model"],
        results["best"]["r2"],
    )
    [logs] = folder.glob("tensorboard/curves-*")
    curve = EventAccumulator(str(logs)).Reload().Scalars("tracking/r2_by_site")
    assert [at.value for at in curve] == pytest.approx([each["r2"] for each in results["layers"]])


def test_an_untrained_toy_is_decodable_and_nothing_more(wing):
    assert passed(wing({"transformer.steps": 0, "training.checkpoints": 0})[1]) == [
        True,
        False,
        False,
        False,
        False,
    ]


def test_a_toy_trained_on_other_parameters_is_given_those(wing):
    other = {"a": 0.6, "x": 0.8}
    quick = {"training.checkpoints": 0, "patching.trials": 0, "transformer.steps": 250}
    _, results = wing({"training.components": [WING | other]} | quick)
    assert passed(results)[3:] == [False, False]
    assert results["observers"]["bayes"]["parameters"] == pytest.approx(other, rel=0.1)


def test_a_stored_toy_can_be_named_as_the_model(trained, wing):
    toy = trained[0] / "stages" / trained[1]["stages"]["transformer"]["path"]
    claims = wing({"model.name": toy, "cache_dir": trained[0] / "stages"})[1]["claims"]
    assert claims == trained[1]["claims"]


@pytest.mark.parametrize(
    ("components", "untested"),
    [
        ([{"kind": "golden_mean"}], ["used", "predicts", "specific"]),
        ([{"kind": "coin"}, {"kind": "bloch", "alpha": 1, "beta": 3}], []),
    ],
)
def test_degenerate_and_joint_processes_get_numbers_or_reasons(
    track, tmp_path, components, untested
):
    config = tmp_path / "mine.yaml"
    config.write_text(json.dumps({"base": "rrxor", "process": {"components": components}}))
    claims = track(config, {"transformer.steps": 0, "training.checkpoints": 0}, page=not untested)[
        1
    ]["claims"]
    assert [name for name, claim in claims.items() if claim["passed"] is None] == untested
    assert all(claim["reason"] or np.isfinite(claim["interval"]).all() for claim in claims.values())


@pytest.fixture(scope="module")
def in_context(track):
    return track("in_context", IN_CONTEXT)


def test_readings_predictions_and_patches_equal_hugging_faces(in_context, model):
    folder, results = in_context
    reference, tokenizer = (
        kind.from_pretrained(model) for kind in (AutoModelForCausalLM, AutoTokenizer)
    )
    texts = stage(Texts, folder, results, "process_texts").read()
    alphabet = tokenizer.encode(" the house")
    np.testing.assert_array_equal(texts.tokens, np.array(alphabet)[texts.symbols])
    tokens, streams = torch.from_numpy(np.pad(texts.tokens, [(0, 0), (1, 0)])), []
    block = reference.transformer.h[int(results["best"]["site"].split(".")[1])]
    with block.register_forward_hook(lambda _, __, out: streams.append(out)), torch.no_grad():
        logits = reference(tokens).logits[:, 1:, : len(tokenizer)]
    chances = logits[..., alphabet].softmax(2).numpy()
    inside = logits.softmax(2)[..., alphabet].sum(2).numpy()[texts.split == 2].mean()
    assert 1 - results["behaviour"]["outside_alphabet"] == pytest.approx(inside, rel=1e-4)
    probe, beliefs = (read_arrays(folder / f"{name}.safetensors") for name in ("probe", "beliefs"))
    stream = streams[0].numpy()[beliefs["document"], beliefs["position"]]
    np.testing.assert_allclose(
        stream @ probe["weights"] + probe["bias"], beliefs["read"], atol=1e-3
    )
    exact, guess = texts.exact[texts.split == 2], chances[texts.split == 2]
    kl = (exact * np.log(exact / guess)).sum(2).mean()
    assert results["behaviour"]["kl"] == pytest.approx(kl, rel=1e-4)

    trials = stage(PlannedTrials, folder, results, "trials").trials.read()
    patched = stage(PatchedOutputs, folder, results, "patching")
    along = np.concatenate([patched.along(n).read() for n in np.unique(trials.document)])
    for trial, (document, position) in enumerate(
        zip(trials.document, trials.position, strict=True)
    ):
        shift, size = torch.zeros(position + 2, tiny_models.WIDTH), min(5, position + 1)
        shift[-size:] = torch.from_numpy(trials.moves[trial, -size:] @ trials.encoding)
        hook = reference.transformer.h[0].register_forward_hook(lambda _, __, x, s=shift: x + s)
        with hook, torch.no_grad():
            moved = reference(tokens[[document], : position + 2]).logits[0, -1, alphabet].softmax(0)
        expected = (moved.numpy() - chances[document, position]) @ trials.direction[trial]
        assert along[trial, 2] == pytest.approx(expected, abs=1e-4)


def test_a_random_language_model_is_not_beyond_its_rivals(in_context):
    assert in_context[1]["claims"]["beyond_rivals"]["passed"] is False


@pytest.mark.usefixtures("forked_workers")
def test_a_stopped_run_resumes_on_two_devices_with_the_same_findings(in_context, track, tmp_path):
    cache = shutil.copytree(in_context[0] / "stages", tmp_path / "stages")
    for file in sorted(cache.glob("patching/*/document-*"))[:2]:
        file.unlink()
    two = {"trainer.devices": 2, "trainer.accelerator": "cpu", "cache_dir": cache}
    _, again = track("in_context", IN_CONTEXT | two)
    assert rebuilt(again) == ["patching"] and findings(again) == findings(in_context[1])


def test_the_posterior_of_written_text_equals_a_plain_loop_and_is_calibrated(track, tmp_path):
    stay, writer = 0.9, tiny_models.save_gpt2(tmp_path, seed=1)
    states = {"a": "the river", "b": "my old doctor walks", "c": ""}
    settings = {"prompts.states": states, "prompts.stay": stay, "prompts.writer": writer}
    folder, results = track("prompts", settings | {"data.documents": 400, "data.context": 6})
    texts = stage(Texts, folder, results, "written_texts").read()
    reference, tokenizer = (
        kind.from_pretrained(writer) for kind in (AutoModelForCausalLM, AutoTokenizer)
    )
    moves = np.where(np.eye(3), stay, (1 - stay) / 2)
    for text, beliefs in zip(texts.tokens[::150].tolist(), texts.beliefs[::150], strict=True):
        belief = np.ones(3) / 3
        for position, token in enumerate(text):
            belief = belief @ moves
            for k, prompt in enumerate(states.values()):
                tokens = [tokenizer.bos_token_id, *tokenizer.encode(prompt), *text[:position]]
                belief[k] *= (
                    reference(torch.tensor([tokens])).logits[0, -1].softmax(0)[token].item()
                )
            np.testing.assert_allclose(beliefs[position], belief / belief.sum(), atol=1e-4)
    exact = results["posterior"]["exact"]
    assert results["states"] == list(states) and exact["interior"] > 0.2
    given = np.take_along_axis(texts.beliefs, texts.states[..., None], 2)[..., 0]
    assert exact["overall"]["true_state"] == pytest.approx(given.mean()) and given.mean() > 0.4
    surplus = (given - np.square(texts.beliefs).sum(2)).mean(1)  # 0 on average, if calibrated
    assert abs(surplus.mean()) < 3 * surplus.std() / np.sqrt(len(surplus))
    assert results["claims"]["used"]["interval"] and not results["patching"]["is_final"]
    assert results["claims"]["predicts"]["reason"] and results["claims"]["specific"]["reason"]


def test_a_prompt_has_one_start_token_as_text_as_a_template_or_as_messages(chat_model):
    tokenizer = AutoTokenizer.from_pretrained(chat_model)
    chats = [[{"role": "user", "content": word}] for word in ("river", "house")]
    written = tokenizer.apply_chat_template(chats[0], tokenize=False)
    states = {"written": written, "listed": chats[1], "plain": "my mind"}
    settings = {"model.name": chat_model, "prompts.states": states}
    assert open_source(load_config("prompts", arguments(settings))).writer.prompts == [
        tokenizer.apply_chat_template(chats[0])["input_ids"],
        tokenizer.apply_chat_template(chats[1], add_generation_prompt=True)["input_ids"],
        [tokenizer.bos_token_id, *tokenizer.encode("my mind")],
    ]


def test_the_report_shows_every_figure_and_has_a_csv_for_every_table(trained):
    folder, results = trained
    visit = check_report(folder / "report.html")
    assert visit.drawn == 6 == sum(name.endswith(".svg") for name in results["files"])
    tables = [name for name in results["files"] if name.endswith(".csv")]
    assert len(tables) == (folder / "report.html").read_text("utf-8").count("<table ")
    assert all(name in visit.text for name in tables)


@pytest.mark.parametrize(
    ("config", "settings", "message"),
    [
        ("in_context", {"data.words": ["the", "xylophone"]}, "' xylophone' is not one token"),
        ("in_context", {"data.words": ["the", " the"]}, "twice"),
        ("in_context", {"data.words": ["the"]}, "list as many data.words"),
        ("in_context", {"data.words": "[yes, no]"}, "as True, which is not text. Quote each"),
        ("in_context", {"data.words": "[0, 1]"}, "as 0, which is not text. Quote each"),
        ("in_context", {"patching.trials": 10**9}, "the limit is 10,000"),
        ("rrxor", {"transformer.layers": 10**6}, "the limit is 128"),
        ("in_context", {"data.context": 500}, "reads 128 at most"),
        ("in_context", {"data.documents": 9}, "to give 10 or more"),
        ("in_context", {"patching.site": "blocks.9.hook_resid_post"}, "name a site that is probed"),
        ("in_context", {"data.path": "few.csv"}, "use the labelled config"),
        ("prompts", {"prompts.states": {"a": "river", "b": "river"}}, "'a' and 'b' are the same"),
        ("prompts", {"prompts.states": {"a": "river"}}, "give 2 to 50"),
        ("prompts", {"prompts.states": {"a": "a " * 200, "b": "b"}}, "Shorten the prompt"),
        ("prompts", {"prompts.writer": "gemma"}, "another tokenizer"),
        ("labelled", {"data.path": "few.csv"}, "the labels with --data.label_column"),
        ("labelled", {"data.path": "few.csv", "data.label_column": "a"}, "'rare' has 3 text(s)"),
        ("labelled", {"data.path": "few.csv", "data.label_column": "c"}, "No column is the label"),
        (
            "labelled",
            {"data.path": "few.csv", "data.label_column": "b", "data.group_column": "b"},
            "has 1 independent group(s)",
        ),
        ("rrxor", {"training.components": [{"kind": "arch"}]}, "needs the 2 tokens"),
    ],
)
def test_bad_input_is_refused_before_any_work(
    config, settings, message, model, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    rows = [
        (text, "rare" if n < 3 else "usual", n % 2)
        for n, text in enumerate(tiny_models.tiny_documents(40))
    ]
    write_table(tmp_path / "few.csv", [("text", "a", "b"), *rows])
    if "prompts.writer" in settings:
        tiny_models.save_gemma2(tmp_path / "gemma")
    assert (
        main(
            ["--config", config, *arguments(shrunk.tracking(load_config(config), model) | settings)]
        )
        == 2
    )
    assert message in capsys.readouterr().err and not (tmp_path / "checkpoints").exists()
