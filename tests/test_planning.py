"""Every study's estimate follows the precision, and the GPUs that a model is spread over."""

import json

import pytest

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
