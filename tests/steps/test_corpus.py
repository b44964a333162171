import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from belief_lab.errors import UserError
from belief_lab.language.models import load_tokenizer, model_source
from belief_lab.settings.corpus import DataSettings
from belief_lab.settings.sources import ModelSettings, SaeSettings, Sources
from belief_lab.stats.splits import assign_splits
from belief_lab.steps.costs import plan_language
from tests.language_runs import new_run, small_data, tokens_of
from tests.tiny_models import save_gemma_scope, save_gpt2, tiny_documents


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    return save_gpt2(tmp_path_factory.mktemp("gpt2"))


def stored_documents(tokens, folder):
    """The text of each document, after checking its chunks."""
    tokenizer, found = load_tokenizer(model_source(folder)), {}
    for shard in tokens.shards:
        chunks = vars(tokens.chunks(shard).read())
        np.testing.assert_array_equal(chunks["split"], assign_splits(chunks["document"], 0))
        for ids, n, document in zip(
            *map(chunks.get, ("tokens", "length", "document")), strict=True
        ):
            assert np.flatnonzero(ids[:n] == tokenizer.bos_token_id).tolist() == [0]
            found.setdefault(document, []).extend(ids[1:n].tolist())
    assert list(found) == list(range(tokens.summary.read().documents))
    assert sum(map(len, found.values())) == tokens.summary.read().tokens
    return [tokenizer.decode(ids) for ids in found.values()]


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
    assert sorted(text for texts in rounds for text in texts) == sorted(texts)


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
