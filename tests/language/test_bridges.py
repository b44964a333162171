"""A model that the user has loaded is read as it is, and left as it was."""

import numpy as np
import peft
import pytest
import torch
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

from belief_lab.errors import UserError
from belief_lab.language.generation import generate
from belief_lab.language.models import open_model
from belief_lab.language.reader import FINAL, Start
from belief_lab.language.sites import Site
from tests import tiny_models
from tests.language_runs import reference_model

TOKENS = torch.from_numpy(np.random.default_rng(0).integers(3, 300, (2, 12)))
SITE = Site(1)


def close(found, expected):
    torch.testing.assert_close(found, expected, atol=5e-4, rtol=5e-4)


def state_of(network):
    modules = [
        (name, type(m), m.training, len(m._forward_hooks), len(m._forward_pre_hooks), set(vars(m)))
        for name, m in network.named_modules()
    ]
    weights = [
        (name, w.requires_grad, w.data_ptr(), w.stride(), w.sum().item())
        for name, w in network.named_parameters()
    ]
    return modules, weights, torch.get_rng_state().tolist()


def use(model):
    """Reads, resumes, edits and writes. Gives the logits."""
    stream, hidden = model.read(TOKENS, [SITE, FINAL])
    with model.editing(SITE, lambda x: -x):
        model.read(TOKENS, [FINAL], start=Start.of(SITE, stream.numpy()))
    generate(model, [TOKENS[0].numpy()], 2)
    return model.logits(hidden)


@pytest.mark.parametrize("kind", ["gpt2", "gemma2", "qwen2", "pythia"])
def test_a_hugging_face_model_in_training_is_read_and_left_as_it_was(tmp_path, kind):
    folder = tiny_models.save_wiring(tmp_path, kind)
    given, tokenizer = (k.from_pretrained(folder) for k in (AutoModelForCausalLM, AutoTokenizer))

    def everything():
        attention = given.config._attn_implementation
        return state_of(given), given.config.to_dict(), attention, repr(tokenizer)

    expected, _ = reference_model(folder)(TOKENS).logits, given.train()
    before = everything()
    model = open_model(given, tokenizer)
    close(use(model), expected)
    assert everything() == before and model.given is given
    assert model.bridge.unembed.W_U.data_ptr() == given.get_output_embeddings().weight.data_ptr()


def test_a_model_that_rescales_its_weights_as_it_runs_keeps_them(tmp_path):
    folder = tiny_models.save_wiring(tmp_path, "rwkv")
    given = AutoModelForCausalLM.from_pretrained(folder, rescale_every=1)
    before = state_of(given)
    found = use(open_model(given))
    assert state_of(given) == before
    close(found, given(TOKENS, use_cache=False).logits)


@pytest.mark.parametrize("site", [Site(1, "pre"), Site(2)])
def test_an_edit_holds_in_the_users_own_passes_until_it_ends(tmp_path, site):
    given = reference_model(tiny_models.save_gpt2(tmp_path))
    model, clean = open_model(given), given(TOKENS).logits
    with model.editing(site, lambda x: x.flip(-1)):
        expected = model.logits(*model.read(TOKENS, [FINAL]))
    with model.editing_given(site, lambda x: x.flip(-1)):
        close(given(TOKENS).logits, expected)
    assert given(TOKENS).logits.equal(clean) and (clean - expected).abs().max() > 0.1


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
def test_a_wrapped_model_is_read_with_its_adapter_and_hooks_and_stays_unmerged(tmp_path):
    base = reference_model(tiny_models.save_gpt2(tmp_path))
    base.transformer.h[0].register_forward_hook(lambda _, given, stream: 2 * stream)
    lora = peft.LoraConfig(target_modules=["c_attn", "lm_head"], init_lora_weights=False)
    given = torch.nn.DataParallel(peft.get_peft_model(base, lora)).eval()
    expected, before = given.module(TOKENS).logits.detach(), state_of(given)
    close(use(open_model(given)), expected)
    assert state_of(given) == before


def test_a_bridge_keeps_its_mode_and_its_hooks(tmp_path):
    bridge, calls = open_model(tiny_models.save_gpt2(tmp_path)).given, []
    expected = bridge(TOKENS).detach()
    bridge.add_hook(str(SITE), lambda stream, hook: calls.append(1))
    before = state_of(bridge.train()), state_of(bridge.original_model)
    close(use(open_model(bridge)), expected)
    assert (state_of(bridge), state_of(bridge.original_model)) == before
    calls.clear()
    bridge(TOKENS)
    assert calls == [1]
    with pytest.raises(UserError, match="give the bridge"):
        open_model(bridge.original_model)


def test_what_is_no_language_model_is_refused(tmp_path):
    with pytest.raises(UserError, match="no output layer"):
        open_model(AutoModel.from_pretrained(tiny_models.save_gpt2(tmp_path)))
    with pytest.raises(UserError, match="is a list"):
        open_model(["a text"])
