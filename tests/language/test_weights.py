"""The weights that are studied are those in the files, and an adapter's with them."""

import json
import shutil

import numpy as np
import peft
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer, BertConfig, BertModel

from belief_lab.errors import UserError
from belief_lab.language import hub, models
from belief_lab.language.models import load_model, model_source
from belief_lab.language.reader import FINAL
from belief_lab.language.sentences import load_sentence_model
from belief_lab.language.sites import Site
from belief_lab.language.sizes import read_sizes
from belief_lab.runs.stages import Job
from belief_lab.studies.geometry.steering.judges import embedding_judge
from tests import tiny_models
from tests.language_runs import reference_model
from tests.tiny_hub import tiny_hub

TOKENS = torch.from_numpy(np.random.default_rng(0).integers(3, 300, (2, 12)))
WEIGHTS = "model.safetensors"


def rewrite(file, rename):
    """Renames each weight, and drops those that get no name."""
    kept = {rename(name): weight.clone() for name, weight in load_file(file).items()}
    save_file({name: weight for name, weight in kept.items() if name}, file, {"format": "pt"})


def without(part):
    return lambda name: None if part in name else name


def assert_gives(name, expected):
    model = load_model(model_source(name), Job())
    found = model.logits(*model.read(TOKENS, [FINAL]))
    torch.testing.assert_close(found, expected, atol=5e-4, rtol=5e-4)


def save_adapter(base, folder, config):
    """Gives the tuned model's logits, from PEFT's own unmerged pass."""
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        tuned = peft.get_peft_model(AutoModelForCausalLM.from_pretrained(base), config).eval()
        for weight in tuned.parameters():
            if weight.requires_grad:
                weight += 0.2 * torch.randn_like(weight)
        tuned.save_pretrained(folder, save_embedding_layers=False)
        return tuned(TOKENS).logits


@pytest.fixture
def qwen(tmp_path):
    return tiny_models.save_qwen2(tmp_path / "base")


@pytest.fixture
def bert(tmp_path):
    tokenizer = tiny_models.tiny_tokenizer(pad_token="<pad>")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = BertConfig(vocab_size=len(tokenizer), intermediate_size=8, **sizes)
    BertModel(config).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "rename",
    [
        lambda name: f"_orig_mod.{name}",
        lambda name: f"module._orig_mod.{name}",
        lambda name: name.replace("layers.1.", "layers.1._orig_mod."),
    ],
)
def test_weights_saved_from_a_compiled_or_parallel_model_are_found(qwen, rename):
    expected = reference_model(qwen)(TOKENS).logits
    rewrite(qwen / WEIGHTS, rename)
    assert_gives(qwen, expected)


@pytest.mark.parametrize("part", ["layers.2.mlp.up_proj", "model.norm", "embed_tokens"])
def test_a_missing_weight_is_named(qwen, job, part):
    rewrite(qwen / WEIGHTS, without(part))
    with pytest.raises(UserError, match=f"lack the weight .*{part}"):
        load_model(model_source(qwen), job)


def test_a_toy_with_a_missing_weight_is_refused(tmp_path, job):
    rewrite(tiny_models.save_native(tmp_path) / "bridge.safetensors", without("blocks.1"))
    with pytest.raises(UserError, match=r"lack .*blocks\.1"):
        load_model(model_source(tmp_path), job)


def test_weights_of_another_shape_are_refused(qwen, job):
    config = json.loads((qwen / "config.json").read_text())
    (qwen / "config.json").write_text(json.dumps(config | {"intermediate_size": 8}))
    with pytest.raises(UserError, match="shapes"):
        load_model(model_source(qwen), job)


def test_a_model_without_its_output_layer_gives_its_stream_and_no_logits(qwen, job):
    expected = reference_model(qwen)(TOKENS, output_hidden_states=True).hidden_states[2]
    rewrite(qwen / WEIGHTS, without("lm_head"))
    model = load_model(model_source(qwen), job)
    stream, hidden = model.read(TOKENS, [Site(1), FINAL])
    torch.testing.assert_close(stream, expected, atol=1e-4, rtol=1e-4)
    with pytest.raises(UserError, match=r"output layer.*lm_head"):
        model.logits(hidden)


def test_a_sentence_model_and_a_judge_need_every_weight_that_they_use(bert, job):
    def vector():
        return load_sentence_model(model_source(bert), "cpu", torch.float32).encode("the river")

    expected = vector()
    rewrite(bert / WEIGHTS, lambda name: None if "pooler" in name else f"_orig_mod.{name}")
    np.testing.assert_array_equal(vector(), expected)
    rewrite(bert / WEIGHTS, without("attention.output.LayerNorm.bias"))
    for load in (vector, lambda: embedding_judge(model_source(bert), job)):
        with pytest.raises(UserError, match=r"lack the weight .*LayerNorm\.bias"):
            load()


def test_a_sentence_model_names_a_word_without_an_embedding(bert):
    tokenizer = AutoTokenizer.from_pretrained(bert)
    tokenizer.add_tokens(["zed"])
    tokenizer.save_pretrained(bert)
    with pytest.raises(UserError, match="no embedding for 'zed'"):
        load_sentence_model(model_source(bert), "cpu", torch.float32).encode("the zed")


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("gpt2", peft.LoraConfig(target_modules=["c_attn"], fan_in_fan_out=True)),
        ("qwen2", peft.LoraConfig(target_modules=["v_proj"], modules_to_save=["lm_head"])),
        ("qwen2", peft.LoraConfig(target_modules=["up_proj"], use_dora=True)),
        ("gemma2", peft.LoraConfig(target_modules=["embed_tokens", "q_proj"])),
        ("qwen2", peft.IA3Config(target_modules=["v_proj"], feedforward_modules=[])),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning:peft")
def test_an_adapter_alone_or_beside_its_base_gives_the_tuned_model(tmp_path, kind, config):
    base = tiny_models.save_wiring(tmp_path / "base", kind)
    expected = save_adapter(base, tmp_path / "alone", config)
    assert (expected - reference_model(base)(TOKENS).logits).abs().max() > 0.1
    assert_gives(tmp_path / "alone", expected)
    assert read_sizes(tmp_path / "alone") == read_sizes(base)
    shutil.copytree(tmp_path / "alone", base, dirs_exist_ok=True)
    assert_gives(base, expected)


def test_an_adapter_and_its_base_are_both_checked_and_fingerprinted(qwen, tmp_path, job):
    folder = tmp_path / "alone"
    save_adapter(qwen, folder, peft.LoraConfig(target_modules=["v_proj"]))
    seen = [model_source(folder).fingerprint]
    for file, part in [(folder / "adapter_model.safetensors", "lora_B"), (qwen / WEIGHTS, "embed")]:
        rewrite(file, without(part))
        seen.append(model_source(folder).fingerprint)
        with pytest.raises(UserError, match=f"lack .*{part}"):
            load_model(model_source(folder), job)
    assert len(set(seen)) == 3
    shutil.rmtree(qwen)
    with pytest.raises(UserError, match=r"base model in .*adapter_config\.json"):
        model_source(folder)


def test_an_adapter_on_the_hub_loads_with_its_base_and_then_without_the_network(tmp_path):
    with tiny_hub(tmp_path) as remote:
        tiny_models.save_qwen2(remote.root / "owner/base")
        lora = peft.LoraConfig(target_modules=["v_proj"])
        expected = save_adapter("owner/base", remote.root / "owner/tuned", lora)
        assert_gives("owner/tuned", expected)
        for name, commit in models.hub_parts(model_source("owner/tuned")):
            hub.download_model(name, commit)
        remote.online, remote.requests = False, []
        assert_gives("owner/tuned", expected)
        assert not remote.requests
