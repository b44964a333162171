"""A tiny GPT-2 learns to stay within one of three topics, whose means are then the vertices."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from belief_lab.language.chat import Chat, Reply
from belief_lab.language.models import load_tokenizer, model_source
from belief_lab.language.sites import Site
from belief_lab.report.page import render
from belief_lab.runs.results import dumped, restored
from belief_lab.settings.steering import JudgeSettings, LabelSettings, SteeringSettings
from belief_lab.stats.splits import Split
from belief_lab.studies import geometry
from belief_lab.studies.geometry.report import tables
from belief_lab.studies.geometry.results import TextSteering
from belief_lab.studies.geometry.steering.continuations import PromptSets, SteeringInputs
from belief_lab.studies.geometry.steering.text import label_vertices, steer_text
from belief_lab.studies.geometry.steering.trials import Prompts
from tests import tiny_models
from tests.language_runs import new_run, reference_model

IDS = ["topics", "null_0", "same", "thin"]
GRID = SteeringSettings(prompts=8, types=[1, 3], scales=[1, 20], tokens=6)


def topic_text(words, bos, rng, rows):
    """Each row steps through its topic's words from a random start."""
    topics = rng.integers(3, size=rows)
    places = (rng.integers(8, size=(rows, 1)) + np.arange(16)) % 8
    return np.c_[np.full(rows, bos), words[topics[:, None], places]], topics


def steer(run, source, site, prompts, ids, grid, judge):
    found = steer_text(run, SteeringInputs(source, site, prompts, grid, judge.examples), ids, judge)
    return {name: dumped(each) for name, each in found.items()}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("steering"), np.random.default_rng(0)
    model = tiny_models.save_gpt2(folder / "model", layers=2)
    tokenizer = load_tokenizer(model_source(model))
    single = [
        ids for word in tiny_models.WORDS.split() if len(ids := tokenizer.encode(f" {word}")) == 1
    ]
    words = np.array(single[:24]).reshape(3, 8)
    network = reference_model(model).requires_grad_(True)
    optimizer = torch.optim.Adam(network.parameters(), 1e-2)
    for _ in range(100):
        batch = torch.from_numpy(topic_text(words, tokenizer.bos_token_id, rng, 32)[0])
        optimizer.zero_grad()
        network(batch, labels=batch).loss.backward()
        optimizer.step()
    network.requires_grad_(False).save_pretrained(model)

    tokens, topics = topic_text(words, tokenizer.bos_token_id, rng, 240)
    length = rng.integers(2, 9, size=240)
    states = network(torch.from_numpy(tokens), output_hidden_states=True).hidden_states[1]
    position = states.numpy()[np.arange(240), length - 1]
    shared = {"tokens": tokens, "length": length, "position": position}
    shared |= {"document": np.arange(240) // 2, "split": np.repeat([Split.SELECT, Split.TEST], 120)}
    prompts = PromptSets(folder / "prompts")
    groups = {"topics": topics, "null_0": rng.permutation(topics), "thin": np.r_[1, 2, [0] * 238]}
    for name, vertex in (groups | {"same": topics}).items():
        vertices = np.stack([position[vertex == k].mean(0) for k in range(3)])
        vertices = vertices[[0, 0, 0]] if name == "same" else vertices
        arrays = shared | {"vertex": vertex, "vertices": vertices}
        prompts.file(name).write(Prompts(**arrays))
    given = new_run(folder / "run"), model_source(model), Site(0), prompts, IDS
    judge = JudgeSettings(encoder=str(tiny_models.save_qwen2(folder / "encoder")), examples=16)
    return given, judge, steer(*given, GRID, judge)


def test_planted_topics_can_be_steered_and_controls_cannot_match_them(study):
    topics, null, same, thin = study[2].values()
    assert topics["qualified"] and topics["reason"] is None
    assert topics["score"] > 0.6
    assert topics["test"]["unsteered_rate"] < 0.1
    assert 0.2 < topics["interval"][0] <= topics["effect"] <= topics["interval"][1]
    assert [row["trials"] for row in topics["grid"]] == [3 * 8 * 2] * 8
    assert null["interval"][1] < topics["interval"][0]
    assert topics["test"]["blind_rate"] == pytest.approx(1 / 3, abs=0.03)
    assert topics["test"]["passed"] and not same["test"]["passed"]
    assert topics["test"]["least"] == max(0, null["effect"])
    assert topics["test"]["aimed"] and not same["test"]["aimed"]
    assert (thin["score"], thin["effect"], thin["interval"]) == (None, None, None)
    assert "Fewer than two vertices" in thin["reason"]
    json.dumps(study[2], allow_nan=False)


def test_a_second_run_is_cached_and_a_lost_candidate_is_rewritten_alone(study):
    given, judge, first = study
    run = given[0]
    assert steer(*given, replace(GRID, candidates=5), judge) == first
    assert all(entry["cached"] for entry in run.stages.values())
    folder = run.cache / run.stages["steering_grid"]["path"]
    lost, kept = (folder / "null_0.json").read_text(), (folder / "topics.json").stat().st_mtime_ns
    (folder / "null_0.json").unlink()
    steer(*given, GRID, judge)
    assert (folder / "null_0.json").read_text() == lost
    assert (folder / "topics.json").stat().st_mtime_ns == kept


def test_a_chat_judge_whose_replies_cannot_be_read_gives_no_number(study, monkeypatch):
    given, judge, _ = study
    monkeypatch.setattr(Chat, "_from_model", lambda _, asked, n: [Reply("Hm.", {})] * len(asked))
    found = steer(*given, GRID, replace(judge, kind="chat", model=judge.encoder))["topics"]
    assert given[0].stages["steering_grid"]["cached"]
    assert (found["score"], found["effect"]) == (None, None)
    counts = found["judge"]["counts"]
    assert counts["unparsable"] == counts["replies"] == counts["judged"] > 0


def test_vertices_with_prompts_are_labelled_only_if_a_chat_model_is_named(study, monkeypatch):
    (run, source, _, prompts, _), judge, _ = study
    monkeypatch.setattr(Chat, "_from_model", lambda _, asked, n: [Reply("words", {})] * len(asked))
    given = run, source, prompts, ["thin"], LabelSettings()
    assert label_vertices(*given, judge) == {}
    labels = label_vertices(*given, replace(judge, model=judge.encoder))
    assert labels == {"thin": ["words (model-labelled)", None, None]}


def test_the_section_shows_every_kind_of_result_and_keeps_text_as_text(study):
    def section(stored):
        steering = restored(TextSteering, stored)
        return render("steering.html", geometry.__name__, steering=steering, tabulate=tables)

    topics, *_, thin = json.loads(json.dumps(study[2])).values()
    topics["examples"][0]["steered"]["text"] = "<script>"
    page = section(topics)
    assert f"<b>{topics['effect']:.2f}</b>" in page and "model-labelled" in page
    assert "&lt;script&gt;" in page and "<script>" not in page
    assert "Fewer than two vertices" in section(thin)
