"""The whole atlas, on a toy whose states are known."""

import copy
import json

import numpy as np
import pytest
import torch

import belief_lab
from belief_lab import UserError
from belief_lab.fit import main
from belief_lab.stats.regression import held_out_r2
from tests import tiny_models
from tests.studies.atlas import sticky

TEXTS = 450
OPEN, CLOSE = sticky.WORDS.index("open"), sticky.WORDS.index("close")


def texts(seed):
    return sticky.as_texts(sticky.sample(np.random.default_rng(seed), TEXTS))


@pytest.fixture(scope="module")
def toy():
    return sticky.model(steps=400)


@pytest.fixture(scope="module")
def folder(toy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("atlas")
    toy.save_pretrained(folder / "model")
    sticky.tokenizer().save_pretrained(folder / "model")
    for seed in (1, 2):
        lines = [json.dumps({"text": text}) for text in texts(seed)]
        (folder / f"corpus_{seed}.jsonl").write_text("\n".join(lines))
    return folder


def arguments(folder, corpus=1):
    data = ["--data.path", folder / f"corpus_{corpus}.jsonl", "--data.context", 32]
    return ["--model.name", folder / "model", *data, "--search.tokens", 7000]


@pytest.fixture(scope="module")
def results(folder, command):
    """Part of its text only refines the readers."""
    return command("atlas", folder / "run", *arguments(folder))


def test_a_sticky_hmm_gives_one_belief_with_three_corners(folder, results):
    atlas = belief_lab.open_run(folder / "run").atlas
    [state] = atlas.states
    assert (state.kind, len(state.corners), state.dimensions) == ("belief", 3, 2)
    assert {corner.tokens[0] for corner in state.corners} == {"a", "b", "c"}
    assert all(corner.promotes[0] == corner.tokens[0] for corner in state.corners)
    assert state.read_directions @ state.write_directions.T == pytest.approx(np.eye(2), abs=1e-3)
    assert 0.6 < atlas.coverage < 1

    tokens = sticky.sample(np.random.default_rng(3), 100)
    values = np.vstack([own.values[state.id] for own in atlas.read(sticky.as_texts(tokens))])
    exact = np.vstack([sticky.beliefs(row) for row in tokens])
    assert held_out_r2(values, exact, np.arange(len(exact)) < len(exact) // 2) > 0.75
    assert abs(values.mean(0)).max() < 0.2


@pytest.mark.parametrize("seed", [2, 4])
def test_the_beliefs_variants_at_both_sites_are_one_state(toy, seed):
    [state] = belief_lab.find_states(toy, texts(seed), tokenizer=sticky.tokenizer()).states
    assert (state.kind, len(state.corners)) == ("belief", 3)


def test_a_run_has_the_documented_keys_files_and_curves(folder, results):
    keys = {"id", "site", "sites", "kind", "dimensions", "on", "off", "promotes", "passed", "harm"}
    state = results["states"][0]
    assert keys <= set(state)
    assert set(state["claims"]) == {"carried", "updated", "lasting", "used"}
    assert results["searched"]["proposed"] > results["searched"]["tested"] >= 1
    assert (folder / "run/states.csv").is_file()
    assert list((folder / "run/tensorboard").rglob("events.*"))


def test_a_rerun_uses_its_stages_and_memory_finds_the_same(folder, results, command, toy):
    again = command("atlas", folder / "run", *arguments(folder))
    assert all(stage["cached"] for stage in again["stages"].values())
    before, settings = copy.deepcopy(toy.state_dict()), {"search.tokens": 7000}
    path = folder / "corpus_1.jsonl"
    atlas = belief_lab.find_states(toy, path, tokenizer=sticky.tokenizer(), settings=settings)
    assert atlas.states[0].harm == pytest.approx(results["states"][0]["harm"], rel=0.1)
    assert all(weight.equal(before[name]) for name, weight in toy.state_dict().items())
    assert not any(module._forward_hooks for module in toy.modules())
    assert atlas.model is toy


def test_frozen_states_are_confirmed_on_other_text(folder, results, command):
    confirming = [*arguments(folder, corpus=2), "--confirm.run", folder / "run"]
    confirmed = command("atlas", folder / "confirmed", *confirming)
    assert confirmed["searched"]["passed"] == 1
    first, second = (
        belief_lab.open_run(folder / name).state("s1") for name in ("run", "confirmed")
    )
    assert np.array_equal(first.read_directions, second.read_directions)
    assert first.claims != second.claims


def test_another_model_is_not_confirmed(folder, results, capsys):
    tiny_models.save_gpt2(folder / "other")
    other = ["--model.name", folder / "other", "--confirm.run", folder / "run", "--dry_run"]
    assert main(["--config", "atlas", *map(str, [*arguments(folder), *other])]) == 2
    assert "set model.name to that" in capsys.readouterr().err


def test_nothing_passes_before_training():
    atlas = belief_lab.find_states(sticky.model(steps=0), texts(1), tokenizer=sticky.tokenizer())
    assert not atlas.states
    assert atlas.coverage == 0
    assert all(state.reason for state in atlas.tested)


def with_latch(toy, direction):
    """A copy whose stream holds the direction from each `open` until the next `close`."""
    planted, latch = copy.deepcopy(toy), {}

    def note(_, given):
        marks = (given[0] == OPEN).long() - (given[0] == CLOSE).long()
        last = (marks.abs() * torch.arange(marks.shape[1])).cummax(1).values
        latch["on"] = marks.gather(1, last) > 0

    def add(_, given, output):
        return output + latch["on"][..., None] * direction

    planted.transformer.wte.register_forward_pre_hook(note)
    planted.transformer.h[0].mlp.register_forward_hook(add)
    return planted


@pytest.mark.parametrize("is_used", [True, False])
def test_a_planted_latch_is_found_and_passes_only_if_it_is_used(toy, is_used):
    """Every norm subtracts the mean, so the model cannot see a direction of equal entries."""
    words = toy.lm_head.weight.detach().clone()
    direction = torch.ones(words.shape[1])
    if is_used:
        direction[::2] = -1
    direction /= direction.norm()
    rng = np.random.default_rng(1)
    tokens = sticky.sample(rng, TEXTS)
    marked = rng.random(tokens.shape) < 0.15
    tokens[marked] = rng.choice([OPEN, CLOSE], marked.sum())
    planted = with_latch(toy, direction)
    if is_used:
        words[OPEN] += direction
        planted.lm_head.weight = torch.nn.Parameter(words)
    atlas = belief_lab.find_states(planted, sticky.as_texts(tokens), tokenizer=sticky.tokenizer())
    [latch] = [state for state in atlas.tested if {state.on[0], state.off[0]} == {"open", "close"}]
    assert latch.kind == "switch"
    assert all(latch.claims[name].passed for name in ("carried", "updated", "lasting"))
    assert latch.passed is is_used
    if not is_used:
        assert "the model uses it" in atlas.table.set_index("id").reason[latch.id]


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (texts(1)[:60], {}, "an atlas needs 5,000"),
        ([text[:19] for text in texts(1) + texts(2)], {}, "too short"),
        (texts(1), {"sites": [5]}, "has 2 blocks"),
        (texts(1), {"settings": {"confirm.run": "elsewhere"}}, "takes no confirm.run"),
    ],
)
def test_bad_input_is_refused_before_the_search(toy, given, options, message):
    with pytest.raises(UserError, match=message):
        belief_lab.find_states(toy, given, tokenizer=sticky.tokenizer(), **options)


def test_an_encoder_is_refused(tmp_path):
    from transformers import BertConfig, BertForMaskedLM

    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "vocab_size": 9}
    encoder = BertForMaskedLM(BertConfig(intermediate_size=8, **sizes))
    encoder.save_pretrained(tmp_path)
    for model in (tmp_path, encoder):
        with pytest.raises(UserError, match="causal"):
            belief_lab.find_states(model, texts(1), tokenizer=sticky.tokenizer())


def test_a_model_too_large_for_the_memory_is_refused(tmp_path):
    sizes = {"hidden_size": 65_536, "num_hidden_layers": 400, "vocab_size": 9}
    (tmp_path / "config.json").write_text(json.dumps(sizes))
    with pytest.raises(UserError, match="GB of memory"):
        belief_lab.find_states(tmp_path, texts(1))
