"""The published study's own config and hub names, with tiny stand-ins behind them."""

import json
import shutil
import weakref

import pytest
import zstandard

from belief_lab.fit import main
from belief_lab.language import bridges, models
from belief_lab.steps.preparing import model_names
from belief_lab.studies import load_config
from belief_lab.studies.geometry.steering import continuations
from tests import tiny_models
from tests.shrunk import arguments, language, rebuilt
from tests.tiny_hub import shrink_saes, tiny_hub

MODEL, DATA = "google/gemma-2-9b", "HuggingFaceFW/fineweb"
SAE, JUDGE = "google/gemma-scope-9b-pt-res", "sentence-transformers/all-MiniLM-L6-v2"
CARD = "---\nconfigs:\n- config_name: sample-10BT\n  data_files: sample/*\n---\n"


def publish(hub, inputs):
    settings = language(inputs, lambda _: tiny_models.save_gemma2(hub / MODEL, layers=42))
    shutil.copytree(settings["judge.encoder"], hub / JUDGE)
    tiny_models.save_gemma_scope(hub / SAE / "layer_20/width_16k/average_l0_68", threshold=20)
    (hub / DATA / "sample").mkdir(parents=True)
    (hub / DATA / "README.md").write_text(CARD)
    lines = "\n".join(json.dumps({"text": text}) for text in tiny_models.tiny_documents(200))
    (hub / DATA / "sample/0.jsonl.zst").write_bytes(zstandard.compress(lines.encode()))
    settings |= {"steering.types": [3], "steering.scales": [5], "steering.nulls": 0}
    settings |= {"subspaces.enabled": False, "slow.enabled": False}
    named = ("model.name", "model.site", "data.path", "judge.encoder")
    return {name: value for name, value in settings.items() if name not in named}


def test_it_is_prepared_once_then_runs_and_resumes_offline_with_one_copy_of_the_model(
    tmp_path, monkeypatch
):
    boot, loaded, alive = bridges.boot, [], []

    def counted(name, **options):
        alive.append(sum(weights() is not None for weights in loaded))
        bridge = boot(name, **options)
        loaded.append(weakref.ref(bridge.original_model.get_input_embeddings().weight))
        return bridge

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(bridges, "boot", counted)
    shrink_saes(monkeypatch, tiny_models.WIDTH, 64)
    with tiny_hub(tmp_path) as hub:
        settings = publish(hub.root, tmp_path / "inputs") | {"output_dir": tmp_path / "run"}
        command = ["--config", "gemma2_9b", *arguments(settings)]
        assert (
            main([*command, "--prepare", "--trainer.accelerator=gpu", "--trainer.devices=8"]) == 0
        )
        commits = {name: hub.commit(name) for name in (MODEL, SAE, DATA, JUDGE)}
        assert not loaded

        hub.online, hub.requests, hub.pushes = False, [], 1
        with monkeypatch.context() as patch:
            patch.setattr(continuations, "_write", interrupt)
            assert main([*command, "--trainer.precision", "bf16-mixed"]) == 130
        assert main([*command, "--trainer.precision", "bf16-mixed"]) == 0
        assert not hub.requests

    results = json.loads((tmp_path / "run/results.json").read_text())
    assert rebuilt(results)[0] == "steering_grid" and "grid_verdicts" in rebuilt(results)
    assert results["revisions"] == commits
    assert (results["device"], results["precision"]) == ("cpu", "bf16-mixed")
    assert results["sae"]["neuronpedia"] == "gemma-2-9b/20-gemmascope-res-16k"
    link = 'href="https://neuronpedia.org/gemma-2-9b/20-gemmascope-res-16k/'
    assert link in (tmp_path / "run/report.html").read_text()
    assert len(loaded) == 2 and not any(alive), "each run loads it once"
    assert all(weights() is None for weights in loaded)


def test_a_model_is_read_at_the_revision_that_its_name_ends_in(tmp_path, job):
    with tiny_hub(tmp_path) as hub:
        tiny_models.save_gpt2(hub.root / "owner/model")
        source = models.model_source(f"owner/model@{'a' * 40}")
        assert (source.location, source.fingerprint) == ("owner/model", "a" * 40)
        assert models.load_model(source, job).layers == tiny_models.LAYERS
        assert not [url for url in hub.requests if "/resolve/main" in url]


@pytest.mark.parametrize(
    ("config", "changes", "expected"),
    [
        ("gemma2_9b", {"steering.enabled": False}, [MODEL]),
        ("gemma2_9b", {"judge.kind": "chat", "judge.model": "a/b"}, [MODEL, "a/b"]),
        ("gemma2_9b", {"judge.model": "b", "judge.url": "http://localhost/v1"}, [MODEL, JUDGE]),
        ("spectrum", {"representations.smollm2": None}, [JUDGE]),
        ("toy", {}, []),
    ],
)
def test_the_models_that_a_config_would_load(config, changes, expected):
    assert model_names(load_config(config, arguments(changes))) == expected
