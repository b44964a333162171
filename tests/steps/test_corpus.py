import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from belief_lab.errors import UserError
from belief_lab.language.models import load_tokenizer, model_source
from belief_lab.settings.corpus import DataSettings
from belief_lab.steps.costs import plan_language
from belief_lab.steps.source_settings import ModelSettings, SaeSettings, Sources
from belief_lab.studies import load_config, study_named
from tests.language_runs import new_run, small_data, tokens_of
from tests.shrunk import arguments
from tests.tiny_hub import tiny_hub
from tests.tiny_models import save_gemma_scope, save_gpt2, tiny_documents


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    return save_gpt2(tmp_path_factory.mktemp("gpt2"))


def stored_groups(tokens, folder):
    """The text and the group of each document, after checking its chunks."""
    tokenizer, found, splits = load_tokenizer(model_source(folder)), [], {}
    for chunks in (tokens.chunks(shard).read() for shard in tokens.shards):
        for row, group in enumerate(chunks.document.tolist()):
            ids = chunks.tokens[row, : chunks.length[row]]
            assert np.flatnonzero(ids == tokenizer.bos_token_id).tolist() == [0]
            assert splits.setdefault(group, chunks.split[row]) == chunks.split[row]
            if chunks.opens[row]:
                found.append(([], group))
            found[-1][0].extend(ids[1:].tolist())
    assert list(splits) == list(range(tokens.summary.read().documents))
    assert sum(len(ids) for ids, _ in found) == tokens.summary.read().tokens
    assert [group for group, _ in tokens.openings(8)] == [group for _, group in found]
    return {tokenizer.decode(ids): group for ids, group in found}


def stored_documents(tokens, folder):
    return list(stored_groups(tokens, folder))


def test_the_group_column_sets_the_stored_groups_and_the_run_says_so(tmp_path, gpt2, capsys):
    authors = {text: n % 12 for n, text in enumerate(tiny_documents(120))}
    rows = [json.dumps({"text": text, "author": author}) for text, author in authors.items()]
    (tmp_path / "a.jsonl").write_text("\n".join(rows))
    data = DataSettings(str(tmp_path / "a.jsonl"), group_column="author", context=16)
    tokens = tokens_of(new_run(tmp_path / "run"), gpt2, data)
    pairs = {(authors[text], group) for text, group in stored_groups(tokens, gpt2).items()}
    assert len(pairs) == tokens.summary.read().documents == 12
    assert "same 'author' stay together" in " ".join(capsys.readouterr().out.split())
    with pytest.raises(UserError, match="text or code have no fields"):
        plan_language(Sources(ModelSettings(str(gpt2)), small_data(tmp_path, group_column="a")))


@pytest.mark.parametrize("setting", ["path", "dataset"])
def test_whole_documents_are_drawn_from_every_file(tmp_path, gpt2, setting):
    files = [[f"{text} <|endoftext|>" for text in tiny_documents(100, seed)] for seed in range(3)]
    (tmp_path / "data").mkdir()
    for number, texts in enumerate(files):
        lines = "\n".join(json.dumps({"text": text}) for text in texts)
        (tmp_path / f"data/train-{number}.jsonl").write_text(lines)
    data = DataSettings(**{setting: str(tmp_path / "data")}, context=16, shard_tokens=500)
    run = new_run(tmp_path / "run")
    some = tokens_of(run, gpt2, replace(data, tokens=2000))
    assert 2000 <= some.summary.read().tokens < 2100
    origins = [
        [text in file for file in files].index(True) for text in stored_documents(some, gpt2)
    ]
    assert np.bincount(origins, minlength=3).min() >= 8
    assert np.count_nonzero(np.diff(origins)) > len(origins) / 3
    everything = tokens_of(run, gpt2, data)
    assert sorted(stored_documents(everything, gpt2)) == sorted(np.concatenate(files))


def test_a_stream_is_read_further_when_its_first_share_is_too_small(tmp_path):
    from datasets import Dataset

    from belief_lab.datamodules.corpus import Reader
    from belief_lab.datamodules.draws import stream_rounds

    texts = tiny_documents(400)
    stream = Dataset.from_dict({"text": texts}).to_iterable_dataset(num_shards=70)
    rounds = [list(texts) for texts in stream_rounds(Reader(), stream, 10_000, seed=0)]
    assert len(rounds) > 2
    assert sorted(each.text for own in rounds for each in own) == sorted(texts)


def test_without_a_corpus_text_is_sampled_and_it_says_so(tmp_path, gpt2, capsys):
    data = DataSettings(tokens=500, context=16, shard_tokens=200)
    tokens = tokens_of(new_run(tmp_path), gpt2, data)
    assert "sampled from the model" in capsys.readouterr().out
    assert tokens.summary.read().sampled
    assert len(set(stored_documents(tokens, gpt2))) == 34


def test_an_edited_file_is_read_again_and_a_moved_one_is_not(tmp_path, gpt2):
    run, data = new_run(tmp_path / "run"), small_data(tmp_path)
    first = tokens_of(run, gpt2, data)
    assert tokens_of(run, gpt2, small_data(tmp_path / "elsewhere")) == first
    assert tokens_of(run, gpt2, small_data(tmp_path, documents=199)) != first


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        ({"site": "blocks.3.hook_resid_post"}, {}, "3 blocks"),
        ({}, {"context": 129}, "128 tokens at most"),
        ({}, {"documents": 2}, "fewer than 3 distinct documents"),
    ],
)
def test_the_plan_refuses_what_cannot_run(tmp_path, gpt2, model, data, message):
    with pytest.raises(UserError, match=message):
        plan_language(Sources(ModelSettings(str(gpt2), **model), small_data(tmp_path, **data)))


def test_the_plan_refuses_an_sae_of_another_width(tmp_path, gpt2):
    sae = SaeSettings(path=str(save_gemma_scope(tmp_path / "sae", width=16)))
    with pytest.raises(UserError, match="width 16"):
        plan_language(Sources(ModelSettings(str(gpt2)), small_data(tmp_path), sae))


def test_the_published_study_is_estimated_offline_and_without_torch(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    script = """
import sys
from belief_lab.studies import load_config, study_named
plan = study_named("geometry").plan(load_config("gemma2_9b"))
print("torch" in sys.modules, "stated sizes" in plan.lines[1], plan.gpu_memory, plan.disk)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert printed[:2] == ["False", "True"]
    assert float(printed[2]) > 2 * 9.24e9
    assert 30e6 * 68 * 8 < float(printed[3]) < 30e6 * 3584 * 4 / 10


GEMMA = {"hidden_size": 3584, "num_hidden_layers": 42, "num_attention_heads": 16, "head_dim": 256}
GEMMA |= {"num_key_value_heads": 8, "intermediate_size": 14336, "vocab_size": 256_000}
GEMMA |= {"rms_norm_eps": 1e-6}


@pytest.fixture
def plan_gemma(tmp_path):
    (folder := tmp_path / "gemma-2-9b").mkdir()
    (folder / "config.json").write_text(json.dumps(GEMMA))
    given = {"model.name": folder}
    return lambda changes: study_named("geometry").plan(
        load_config("gemma2_9b", arguments(given | changes))
    )


def test_the_estimate_follows_devices_precision_and_the_cache(plan_gemma):
    base, weights = plan_gemma({}), 9.24e9
    assert "9,241" in base.lines[1]
    halved = plan_gemma({"trainer.precision": "bf16-mixed"})
    assert base.memory > 4 * weights > halved.gpu_memory > 2 * weights
    assert plan_gemma({"trainer.precision": "32-true"}).gpu_memory == base.gpu_memory
    assert base.gpu_memory > 1.8 * halved.gpu_memory
    assert halved.memory < 0.6 * base.memory
    assert plan_gemma({"model.gpus": 2}).gpu_memory < 0.65 * base.gpu_memory
    eight = plan_gemma({"trainer.devices": 8})
    assert eight.gpu_memory == base.gpu_memory
    assert eight.host_memory > 8 * base.host_memory and eight.memory > 8 * base.memory
    more = plan_gemma({"steering.batch_size": 128}).gpu_memory - base.gpu_memory
    assert 1 < more / (64 * (256 + 50) * 42 * 2 * 8 * 256 * 4) < 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sae.id": "layer_20/width_16k/average_l0_86"}, "nearest are.*average_l0_68"),
        ({"sae.release": "gemma-scope-9b-res"}, "nearest are gemma-scope-9b-"),
        ({"sae.release": "gemma-scope-9b-pt-mlp"}, "do not read the residual stream"),
        ({"model.site": "blocks.21.hook_resid_post"}, "made for blocks.20"),
        ({"model.copy_of": "google/gemma-2-9b-it"}, "made for the model gemma-2-9b,"),
    ],
)
def test_the_plan_checks_a_releases_name_without_fetching_it(plan_gemma, changes, message):
    with pytest.raises(UserError, match=message):
        plan_gemma(changes)


def test_the_plan_refuses_an_encoder(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(GEMMA | {"architectures": ["AForMaskedLM"]}))
    with pytest.raises(UserError, match="not a causal"):
        plan_language(Sources(ModelSettings(str(tmp_path))))


@pytest.mark.parametrize(
    ("revision", "online", "message"),
    [
        (None, True, "loaded by a script"),
        ("v9", True, "no such revision"),
        (None, False, "--prepare"),
    ],
)
def test_a_data_set_that_cannot_be_read_gets_its_cause(tmp_path, gpt2, revision, online, message):
    with tiny_hub(tmp_path) as hub, pytest.raises(UserError, match=message):
        (hub.root / "owner/texts").mkdir(parents=True)
        (hub.root / "owner/texts/texts.py").write_text("")
        hub.online = online
        data = DataSettings(dataset="owner/texts", revision=revision)
        tokens_of(new_run(tmp_path / "run"), gpt2, data)
