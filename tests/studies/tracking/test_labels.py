"""The labelled config through the real command: labels of texts, of spans and of chats."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import RidgeCV
from transformers import AutoModelForCausalLM, AutoTokenizer

from belief_lab.runs.store import read_arrays
from belief_lab.stats.claims import Claim
from belief_lab.studies import typed_results
from belief_lab.studies.tracking.findings import findings
from belief_lab.studies.tracking.labels.patching import PatchedLosses, PlannedSwaps
from belief_lab.studies.tracking.texts import Texts
from tests import tiny_models
from tests.browser import check_report
from tests.studies.tracking.helpers import passed, stage, write_records, write_table

HOSTILE = "=<script>alert(1)</script> $x^$ 猫"
WORDS = [" the", " her", " mind", " house"]
OPEN, CLOSE = " but", " near"


def marked_text(rng, length=23):
    """The last marker sets the odds of the words."""
    text, spans, is_inside = "", [], False
    for _ in range(length):
        if rng.random() < 0.2:
            is_inside = rng.random() < 0.5
            word = OPEN if is_inside else CLOSE
        else:
            word = rng.choice(WORDS, p=np.roll([0.4, 0.4, 0.1, 0.1], 2 * is_inside))
        if is_inside:
            spans.append({"start": len(text), "end": len(text + word), "label": "inside"})
        text += word
    return {"text": text, "spans": spans}


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    rng = np.random.default_rng(0)
    records = [marked_text(rng) for _ in range(300)]
    path = write_records(tmp_path_factory.mktemp("marked") / "t.jsonl", records)
    return {"data.path": path, "data.documents": 300, "data.context": 24, "patching.trials": 90}


@pytest.fixture(scope="module")
def learner(tmp_path_factory):
    """A language model that has learnt such texts."""
    folder, rng = (
        tiny_models.save_gpt2(tmp_path_factory.mktemp("learner")),
        np.random.default_rng(1),
    )
    network, tokenizer = (k.from_pretrained(folder) for k in (AutoModelForCausalLM, AutoTokenizer))
    texts = [tokenizer.bos_token + marked_text(rng)["text"] for _ in range(1600)]
    tokens = tokenizer(texts, return_tensors="pt")["input_ids"]
    optimizer = torch.optim.Adam(network.parameters(), 0.006)
    for batch in tokens.repeat(2, 1).split(16):
        optimizer.zero_grad()
        network(batch, labels=batch).loss.backward()
        optimizer.step()
    network.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def spanned(track, marked, learner):
    return track("labelled", marked | {"model.name": learner})


def test_a_model_that_learnt_the_spans_uses_them_and_a_random_one_does_not(spanned, track, marked):
    results = spanned[1]
    assert passed(results) == [True, True, True, None, None]
    assert results["labels"]["by_label"][0]["probe"] == pytest.approx(results["best"]["r2"])
    rivals = results["rivals"]
    assert rivals["position"] < rivals["token"] < min(rivals["window"], rivals["linear_filter"])
    assert passed(track("labelled", marked)[1])[1:3] == [False, False]


def test_the_probe_is_scikit_learns_and_the_patches_are_hugging_faces(spanned, learner):
    folder, results = spanned
    network = AutoModelForCausalLM.from_pretrained(learner)
    texts = stage(Texts, folder, results, "labelled_texts").read()
    tokens = torch.from_numpy(np.c_[texts.openings, texts.tokens]).long()

    def run(site, change):
        block = network.transformer.h[int(site.split(".")[1])]
        with block.register_forward_hook(lambda _, __, x: change(x)), torch.no_grad():
            logs = network(tokens).logits[:, :-1].log_softmax(2)
        return -logs.gather(2, tokens[:, 1:, None])[..., 0].numpy()

    streams, is_test = [], texts.split == 2
    run(results["best"]["site"], streams.append)
    x, y = streams[0][:, 1:].numpy(), texts.states == 0
    ridge = RidgeCV(np.logspace(-2, 5, 15)).fit(np.vstack(x[~is_test]), y[~is_test].ravel())
    score = ridge.score(np.vstack(x[is_test]), y[is_test].ravel())
    assert results["best"]["r2"] == pytest.approx(score, abs=0.01)
    true = read_arrays(folder / "beliefs.safetensors")["true"]
    np.testing.assert_array_equal(true[:, 0], y[is_test].ravel())

    trials = stage(PlannedSwaps, folder, results, "label_trials").trials.read()
    losses = stage(PatchedLosses, folder, results, "label_patching").read()
    at = trials.document, trials.position + 1
    for column, change in enumerate((0 * trials.same, trials.other, trials.same)):
        shift = torch.zeros(*tokens.shape, tiny_models.WIDTH)
        shift[at] = torch.from_numpy(change @ trials.write).float()
        patched = run(results["label_patching"]["site"], shift.add)
        np.testing.assert_allclose(losses[:, column], patched[at], atol=1e-3)


@pytest.mark.parametrize(
    ("setting", "advice"), [(None, "Add independent texts"), ("data.tokens", "Raise --data.tokens")]
)
def test_more_texts_are_asked_for_by_what_limits_them(spanned, setting, advice):
    results = typed_results(spanned[1])
    claims = replace(results.claims, decodable=Claim(0.2, (0, 0.5), 0.2, False))
    results = replace(results, claims=claims, data=replace(results.data, limited_by=setting))
    assert findings(results).points[-1].text.startswith(advice)


@pytest.mark.parametrize("shuffled", [False, True])
def test_labels_are_read_better_along_a_text_unless_they_are_shuffled(track, tmp_path, shuffled):
    """A label is told only by a word that one of every five positions holds."""
    rng, labels = np.random.default_rng(0), np.arange(400) % 2
    words = rng.choice(["the", "her", "but", "near"], (400, 11))
    words = np.where(rng.random(words.shape) < 0.2, np.c_[np.where(labels, "house", "mind")], words)
    texts = [" ".join(["the", *own]) for own in words]
    rows = zip(texts, rng.permutation(labels) if shuffled else labels, strict=True)
    path = write_table(tmp_path / "texts.csv", [("text", "label"), *rows])
    _, results = track("labelled", {"data.path": path, "data.documents": 400})
    best = results["labels"]["sites"][results["best"]["site"]]
    assert (best["rise"]["interval"][0] > 0) == results["claims"]["decodable"]["passed"] != shuffled
    assert passed(results)[2:] == [False, None, None]


def test_a_fact_in_a_chat_is_at_chance_until_its_turn(track, chat_model, tmp_path):
    rng, records = np.random.default_rng(0), []
    for label, turn in zip(rng.integers(2, size=240), rng.choice([0, 2], 240), strict=True):
        said = [" ".join(rng.choice(["the", "her", "but", "near"], 3)) for _ in range(5)]
        said[turn] = " ".join(["the", *[["mind", "house"][label]] * 4])
        chat = [{"role": ["user", "assistant"][n % 2], "content": s} for n, s in enumerate(said)]
        records.append({"messages": chat, "label": [HOSTILE, "plain"][label], "told": int(turn)})
    settings = {"data.path": write_records(tmp_path / "t.jsonl", records), "data.documents": 240}
    settings |= {"model.name": chat_model, "data.context": None, "data.turn_column": "told"}
    folder, results = track("labelled", settings, page=True)
    turns = {at["turn"]: at for at in results["labels"]["by_turn"]}
    assert list(turns) == [-2, -1, 0, 1, 2, 3, 4] and turns[1]["role"] == "assistant"
    assert all(turns[n]["probe"]["interval"][0] < 0.5 for n in (-2, -1))
    assert turns[0]["probe"]["interval"][0] > 0.7 and turns[2]["rivals"]["bag_of_words"] == 1
    visit = check_report(folder / "report.html")
    assert visit.drawn == 6 and "turns.csv" in visit.text and HOSTILE in visit.text
