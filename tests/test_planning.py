"""Every study's estimate follows the precision, and the GPUs that a model is spread over."""

import json
import re

import pytest

from belief_lab.execution import dry_run
from belief_lab.runs.limits import GB
from belief_lab.studies import load_config, study_named
from tests import shrunk, tiny_models

QWEN_72B = {
    "hidden_size": 8192,
    "intermediate_size": 29568,
    "num_hidden_layers": 80,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
    "max_position_embeddings": 32768,
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A tiny model whose config gives the sizes of a large one."""
    file = tiny_models.save_qwen2(tmp_path_factory.mktemp("model")) / "config.json"
    config = json.loads(file.read_text()) | QWEN_72B
    config.pop("layer_types", None)
    file.write_text(json.dumps(config))
    return file.parent


@pytest.mark.parametrize("name", ["spectrum", "prompts", "gpt2"])
def test_a_72b_model_fits_four_cards_in_bf16_and_needs_little_main_memory(model, name):
    def plan(gpus, precision):
        settings = {"model.name": model, "model.gpus": gpus}
        if name == "spectrum":
            settings = {
                "representations.minilm": None,
                "representations.smollm2.model": model,
                "representations.smollm2.gpus": gpus,
            }
        config = load_config(name, shrunk.arguments(settings, {"trainer.precision": precision}))
        return study_named(config.pipeline).plan(config)

    spread = plan(4, "bf16-mixed")
    assert 35 * GB < spread.gpu_memory < 60 * GB
    assert spread.main_memory("cuda") < 40 * GB
    assert plan(1, "bf16-mixed").gpu_memory > 140 * GB
    assert plan(4, "auto").gpu_memory > 70 * GB


def test_the_estimate_follows_devices_and_the_cache(model):
    def plan(changes):
        config = load_config("gpt2", shrunk.arguments({"model.name": model}, changes))
        return study_named("geometry").plan(config)

    base, eight = plan({}), plan({"trainer.devices": 8})
    assert plan({"trainer.precision": "bf16-mixed"}).memory < 0.6 * base.memory
    assert eight.gpu_memory == base.gpu_memory
    assert eight.host_memory > 8 * base.host_memory and eight.memory > 8 * base.memory
    batches = [{"steering.batch_size": size, "steering.tokens": 20} for size in (64, 128)]
    more = plan(batches[1]).gpu_memory - plan(batches[0]).gpu_memory
    assert 1 < more / (64 * (48 + 20) * 80 * 2 * 8 * 128 * 4) < 2


def test_the_estimate_of_time_counts_the_models_operations(model, monkeypatch):
    """Qwen2.5-72B's blocks hold 70.2 billion weights, and each costs two operations a token."""
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    config = load_config("gpt2", shrunk.arguments({"model.name": model, "trainer.devices": 2}))
    work = study_named("geometry").plan(config).work["activations"]
    assert work.model == pytest.approx(200_000 * 2 * 70.2e9 * 7 / 80, rel=0.01)
    said = "\n".join(dry_run(config))
    assert "Estimated wall time" in said and re.search(r"activations +3 h +\d+ s\n", said)
