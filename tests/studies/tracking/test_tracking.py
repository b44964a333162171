"""The four tracking configs through the real command."""

import copy
import csv
import json
import shutil
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from transformers import AutoModelForCausalLM, AutoTokenizer

from belief_lab import execution
from belief_lab.errors import UserError
from belief_lab.fit import main
from belief_lab.runs.store import read_arrays
from belief_lab.studies import load_config
from belief_lab.studies.tracking import figures
from belief_lab.studies.tracking.findings import summary
from belief_lab.studies.tracking.patching import Patched, Planned
from belief_lab.studies.tracking.planning import open_source
from belief_lab.studies.tracking.tables import tables
from belief_lab.studies.tracking.texts import Texts
from tests import shrunk, tiny_models
from tests.browser import check_report
from tests.shrunk import arguments, findings, rebuilt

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
    "patching.trials": 200,
    "patching.windows": [1, 3],
}
IN_CONTEXT = {"data.context": 30, "patching.site": "blocks.0.hook_resid_post"}
VOCABULARY = sorted(set(" ".join(tiny_models.tiny_documents(50)).lower().replace(".", "").split()))
HOSTILE = "=<script>alert(1)</script> $x^$ 猫"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_models.save_gpt2(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def track(command, model, tmp_path_factory):
    """Run a config, shrunk, and return its folder and results. A page takes longer than a run."""

    def run(name, settings=(), page=False):
        folder, small = tmp_path_factory.mktemp("run"), shrunk.tracking(load_config(name), model)
        with nullcontext() if page else patch.object(execution, "report", lambda *_: ""):
            return folder, command(name, folder, *arguments(small | dict(settings)))

    return run


@pytest.fixture(scope="module")
def wing(track, tmp_path_factory):
    config = tmp_path_factory.mktemp("config") / "wing.yaml"
    config.write_text(json.dumps({"base": "rrxor", "process": {"components": [WING]}}))
    return lambda settings, **how: track(config, TOY | {"data.documents": None} | settings, **how)


@pytest.fixture(scope="module")
def trained(wing):
    return wing({}, page=True)


def passed(results):
    return [claim["passed"] for claim in results["claims"].values()]


def stage(kind, folder, results, name):
    return kind.open(folder / "stages" / results["stages"][name]["path"])


def write_table(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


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
    assert passed(wing({"transformer.steps": 0})[1]) == [True, False, False, False, False]


def test_a_toy_trained_on_other_parameters_is_given_those(wing):
    other = {"a": 0.6, "x": 0.8}
    _, results = wing({"training.components": [WING | other], "training.checkpoints": 0})
    assert passed(results)[3:] == [False, False]
    assert results["observers"]["bayes"]["parameters"] == pytest.approx(other, rel=0.1)


def test_a_stored_toy_can_be_named_as_the_model(trained, wing):
    toy = trained[0] / "stages" / trained[1]["stages"]["transformer"]["path"]
    assert wing({"model.name": toy})[1]["claims"] == trained[1]["claims"]


@pytest.mark.parametrize(
    ("components", "untested"),
    [
        ([{"kind": "golden_mean"}], ["used", "predicts", "specific"]),
        ([{"kind": "coin"}, {"kind": "bloch", "alpha": 1, "beta": 3}, {"kind": "rrxor"}], []),
    ],
)
def test_degenerate_and_joint_processes_get_numbers_or_reasons(
    track, tmp_path, components, untested
):
    config = tmp_path / "mine.yaml"
    config.write_text(json.dumps({"base": "rrxor", "process": {"components": components}}))
    claims = track(config, {"transformer.steps": 0}, page=True)[1]["claims"]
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

    trials = stage(Planned, folder, results, "trials").trials.read()
    patched = stage(Patched, folder, results, "patching")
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


def test_a_stopped_run_resumes_on_two_devices_with_the_same_findings(in_context, track, tmp_path):
    cache = shutil.copytree(in_context[0] / "stages", tmp_path / "stages")
    for file in sorted(cache.glob("patching/*/document-*"))[:2]:
        file.unlink()
    two = {"trainer.devices": 2, "trainer.accelerator": "cpu", "cache_dir": cache}
    _, again = track("in_context", IN_CONTEXT | two)
    assert rebuilt(again) == ["patching"] and findings(again) == findings(in_context[1])


@pytest.mark.parametrize("stay", [1.0, 0.9])
def test_the_posterior_of_written_text_equals_a_plain_loop_and_is_calibrated(track, tmp_path, stay):
    writer = tiny_models.save_gpt2(tmp_path, seed=1)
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


def planted_texts(count, rng):
    """A label is told only by a word that one of every five positions holds."""
    for number in range(count):
        words = rng.choice(["the", "her", "but", "near"], 11).astype(object)
        words[rng.random(11) < 0.2] = ["mind", "house"][number % 2]
        yield " ".join(["the", *words]), [HOSTILE, "plain"][number % 2]


@pytest.mark.parametrize("shuffled", [False, True])
def test_labels_are_read_better_along_a_text_unless_they_are_shuffled(track, tmp_path, shuffled):
    rng = np.random.default_rng(0)
    texts, labels = zip(*planted_texts(400, rng), strict=True)
    rows = zip(texts, rng.permutation(labels) if shuffled else labels, strict=True)
    path = write_table(tmp_path / "texts.csv", [("text", "label"), *rows])
    folder, results = track(
        "labelled", {"data.path": path, "data.documents": 400}, page=not shuffled
    )
    best = results["labels"]["sites"][results["best"]["site"]]
    assert (best["rise"]["interval"][0] > 0) == results["claims"]["decodable"]["passed"] != shuffled
    assert passed(results)[2:] == [None] * 3 and results["states"] == [HOSTILE, "plain"]
    if not shuffled:
        assert check_report(folder / "report.html").drawn == 6


def test_the_report_shows_every_figure_and_has_a_csv_for_every_table(trained):
    folder, results = trained
    visit = check_report(folder / "report.html")
    assert visit.drawn == 7 == sum(name.endswith(".svg") for name in results["files"])
    tables = [name for name in results["files"] if name.endswith(".csv")]
    assert len(tables) == (folder / "report.html").read_text("utf-8").count("<table>")
    assert all(name in visit.text for name in tables)


def test_groups_and_repeated_texts_stay_in_one_split(model, tmp_path):
    texts = tiny_models.tiny_documents(120)
    rows = [(texts[n % 110], ["Cat", " cat", "dog", "dog"][n // 2 % 4], n // 2) for n in range(120)]
    path = write_table(tmp_path / "t.csv", [("body", "pet", "who"), *rows, ("a b", "NA", 1)])
    columns = {"data.text_column": "body", "data.label_column": 1, "data.group_column": "who"}
    source = open_source(
        load_config("labelled", arguments({"model.name": model, "data.path": path}, columns))
    )
    found = source.texts
    assert len(source.states) == 2 and "Skipped 1 " in " ".join(source.lines)
    assert (len(found.group), len(set(found.group))) == (120, 55)
    assert len(set(zip(found.group, found.split, strict=True))) == 55


def labelled_source(model, path, rows, **data):
    settings = {"model.name": model, "data.path": write_table(path / "t.csv", rows)}
    settings |= {f"data.{name}": value for name, value in data.items()}
    return open_source(load_config("labelled", arguments(settings)))


def random_texts(count, rng, length=10):
    return [" ".join(rng.choice(VOCABULARY, length)) for _ in range(count)]


def is_kept_together(source, rows, keys):
    """Whether rows with one key share a split. A row is recognised by its tokens."""
    split_of = dict(zip(map(tuple, source.texts.tokens), source.texts.split, strict=True))
    tokens = source.tokenizer([row[0] for row in rows], add_special_tokens=False)["input_ids"]
    splits = [split_of[tuple(ids[: source.length])] for ids in tokens]
    return len(set(zip(keys, splits, strict=True))) == len(set(keys))


@pytest.mark.parametrize("leak", ["author", "copies", "time", "cut", "clean"])
def test_related_texts_share_a_split_unasked_and_the_run_says_so(model, tmp_path, leak):
    rng = np.random.default_rng(0)
    keys = np.arange(600) // 10 if leak == "time" else rng.permutation(600) // 10
    labels, texts = rng.integers(2, size=60)[keys], random_texts(600, rng)
    originals = random_texts(60, rng, length=40)
    if leak == "copies":
        texts = [f"{originals[key]} {rng.choice(VOCABULARY)}." for key in keys]
    if leak == "cut":
        tails = random_texts(600, rng, length=100)
        texts = [f"{originals[key]} {tail}" for key, tail in zip(keys, tails, strict=True)]
    if leak == "time":
        texts = [f"{originals[key][:30]} {text}" for key, text in zip(keys, texts, strict=True)]
    authors = keys if leak == "author" else rng.integers(60, size=600)
    rows = list(zip(texts, labels, (f"writer {n}" for n in authors), strict=True))
    header = ("text", "label", "author")
    source = labelled_source(model, tmp_path, [header, *rows], documents=600, context=32)
    said = " ".join(source.groups)
    if leak == "clean":
        assert said == "Each of the 600 texts is its own group."
    elif leak == "time":
        assert "stretches" in said and len(set(source.texts.group)) <= 60
    else:
        assert is_kept_together(source, rows, keys) and "60 independent groups" in said
        assert ("'author'" in said) == (leak == "author")


@pytest.mark.parametrize(
    ("cells", "missing", "names"),
    [
        (["0", "1", "0.0", "1.0"], None, ["0", "1"]),
        (["1.1", "1.10"], None, ["1.1", "1.10"]),
        (["['joy']", '["joy", "fear"]', "['fear', 'joy']", "[]"], None, ["fear + joy", "joy"]),
        (["NA", "EU", "AS"], [], ["AS", "EU", "NA"]),
        (["NA", "EU", "AS"], ["NA"], ["AS", "EU"]),
        (["NA", "cat", "dog"], None, ["cat", "dog"]),
        (["NA", "EU", "AS"], None, None),
    ],
)
def test_labels_are_read_as_they_were_meant(model, tmp_path, cells, missing, names):
    rng = np.random.default_rng(0)
    rows = [("text", "label"), *zip(random_texts(120, rng), rng.choice(cells, 120), strict=True)]
    if names is None:
        with pytest.raises(UserError, match=r"label NA.*data\.missing_labels"):
            labelled_source(model, tmp_path, rows)
    else:
        assert labelled_source(model, tmp_path, rows, missing_labels=missing).states == names


@pytest.mark.parametrize("written", [str, json.dumps])
def test_a_chat_is_read_through_the_models_template_or_refused(model, tmp_path, written):
    rng = np.random.default_rng(0)
    texts = random_texts(60, rng)
    chats = [written([{"role": "user", "content": text}]) for text in texts]
    rows = [("text", "label"), *zip(chats, rng.integers(2, size=60), strict=True)]
    with pytest.raises(UserError, match="has no chat template"):
        labelled_source(model, tmp_path, rows)
    tuned = shutil.copytree(model, tmp_path / "tuned")
    template = "{{ bos_token }}{% for m in messages %}my {{ m.content }}{% endfor %}"
    (tuned / "chat_template.jinja").write_text(template)
    source = labelled_source(tuned, tmp_path, rows)
    assert set(map(source.tokenizer.decode, source.texts.tokens)) == {f"my {t}" for t in texts}


@pytest.mark.parametrize(
    ("data", "advice"),
    [
        ({}, "add independent texts"),
        ({"documents": 60}, "raise --data.documents"),
        ({"tokens": 800}, "raise --data.tokens"),
    ],
)
def test_more_texts_are_asked_for_by_what_limits_them(trained, model, tmp_path, data, advice):
    rng = np.random.default_rng(0)
    rows = [("text", "label"), *zip(random_texts(120, rng), rng.integers(2, size=120), strict=True)]
    results = copy.deepcopy(trained[1])
    results["data"]["limited_by"] = labelled_source(model, tmp_path, rows, **data).limited_by
    results["claims"]["decodable"] |= {"passed": False, "interval": [0, 0.5]}
    assert f"Next, {advice}" in summary(results)[-1]


def test_results_that_a_release_stored_are_summarised_and_drawn(trained):
    results = copy.deepcopy(trained[1])
    del results["claims"]["specific"], results["specificity"]
    del results["rivals"]["position"], results["rivals"]["position_and_tokens"]
    del results["data"]["groups"], results["data"]["limited_by"]
    assert "or a related one" in summary(results)[0] and "alternatives" not in tables(results)
    assert len(figures.claims(results).axes[0].get_yticks()) == 4 and figures.layers(results)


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
