"""Every site on every wiring, against hooks on Hugging Face's own model."""

import re
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np
import pytest
import torch

from belief_lab.errors import UserError
from belief_lab.language.cursor import cached_length
from belief_lab.language.edits import Edit
from belief_lab.language.generation import generate
from belief_lab.language.models import load_model, model_source
from belief_lab.language.reader import FINAL, Start
from belief_lab.language.sites import Site
from belief_lab.runs.stages import Job
from tests.language_runs import blocks_of, reference_model
from tests.tiny_models import LAYERS, WIDTH, save_wiring

TOKENS = torch.from_numpy(np.random.default_rng(0).integers(3, 300, (3, 16)))
PUSH = torch.randn(*TOKENS.shape, WIDTH, generator=torch.Generator().manual_seed(0))
MIDDLES = {  # the module whose output is added to the stream, and the one that then reads it
    "gpt2": (["attn"], "ln_2"),
    "gemma2": (["post_attention_layernorm"], "pre_feedforward_layernorm"),
    "gemma3": (["post_attention_layernorm"], "pre_feedforward_layernorm"),
    "gemma4": (["post_attention_layernorm"], "pre_feedforward_layernorm"),
    "qwen2": (["self_attn"], "post_attention_layernorm"),
    "qwen3.5": (["self_attn", "linear_attn"], "post_attention_layernorm"),
    "olmo2": (["post_attention_layernorm"], "mlp"),
    "opt": (["self_attn"], "final_layer_norm"),
    "bloom": (["self_attention"], "post_attention_layernorm"),
}
REFUSED = {"pythia": "parallel", "opt350": "post-norm", "mamba": "only one of them"}
close = partial(torch.testing.assert_close, atol=3e-4, rtol=3e-4)


@pytest.fixture(scope="module", params=[*MIDDLES, *REFUSED])
def wired(request, tmp_path_factory):
    folder = save_wiring(tmp_path_factory.mktemp("model"), request.param)
    return request.param, load_model(model_source(folder), Job()), reference_model(folder)


def sites_of(name):
    places = ["pre", "post", *["mid"] * (name in MIDDLES)]
    return [Site(block, place) for block in range(LAYERS) for place in places]


def first_of(value, change):
    return (change(value[0]), *value[1:]) if isinstance(value, tuple) else change(value)


@contextmanager
def pushed(name, reference, site, push):
    """Adds to the reference's stream at a site, and gives what is then there."""
    block, seen = blocks_of(reference)[site.block], []

    def add(value):
        return first_of(value, lambda x: x + push)

    def see(value):
        first_of(value, lambda x: seen.append(x.clone()))

    if site.place == "pre":
        changing = block.register_forward_pre_hook(lambda _, given: add(given))
        seeing = block.register_forward_pre_hook(lambda _, given: see(given))
    elif site.place == "post":
        changing = block.register_forward_hook(lambda _, given, out: add(out))
        seeing = block.register_forward_hook(lambda _, given, out: see(out))
    else:
        writers, reader = MIDDLES[name]
        [writer] = [getattr(block, each) for each in writers if hasattr(block, each)]
        changing = writer.register_forward_hook(lambda _, given, out: add(out))
        seeing = getattr(block, reader).register_forward_pre_hook(lambda _, given: see(given))
    with changing, seeing:
        yield seen


def test_each_site_reads_edits_and_resumes_as_a_hook_on_the_reference_does(wired):
    name, model, reference = wired
    clean = reference(TOKENS, use_cache=False).logits
    for site in sites_of(name):
        with pushed(name, reference, site, PUSH) as seen:
            expected = reference(TOKENS, use_cache=False).logits
        assert (expected - clean).abs().max() > 0.1
        [stream] = model.read(TOKENS, [site])
        close(stream + PUSH, seen[0].reshape(PUSH.shape))
        with model.editing(site, lambda x: x + PUSH):
            edited = model.read(TOKENS, [FINAL])
            resumed_and_edited = model.read(TOKENS, [FINAL], start=Start.of(site, stream.numpy()))
        resumed = model.read(TOKENS, [FINAL], start=Start.of(site, (stream + PUSH).numpy()))
        for [hidden] in (edited, resumed_and_edited, resumed):
            close(model.logits(hidden), expected)


def test_a_site_that_a_wiring_lacks_is_refused_with_its_cause(wired):
    name, model, _ = wired
    if name in REFUSED:
        with pytest.raises(UserError, match=f"{REFUSED[name]}.*hook_resid_post"):
            model.read(TOKENS, [Site(1, "mid")])
    with pytest.raises(UserError, match="blocks run from 0 to 2"):
        model.read(TOKENS, [Site(3, "mid")])


def test_resuming_runs_no_earlier_block_unless_a_later_one_uses_its_keys(wired):
    name, model, _ = wired
    marked, site = np.tril(np.ones(TOKENS.shape, bool), 9), Site(1)
    start = Start.of(site, model.read(TOKENS, [site])[0].numpy())
    edit = Edit(site, PUSH.numpy(), marked)
    expected = model.gather(TOKENS.numpy(), [site, FINAL], marked, edit)
    close(model.gather(TOKENS.numpy(), [site, FINAL], marked, edit, start), expected)
    ran = []
    inner = [p for hook, p in model.bridge.hook_dict.items() if re.match(r"blocks\.1\.\w+\.", hook)]
    with ExitStack() as stack:
        for point in inner:
            stack.enter_context(point.register_forward_hook(lambda *_: ran.append(1)))
        model.read(TOKENS, [FINAL], start=start)
        assert bool(ran) == (name == "gemma4")
        model.read(TOKENS, [FINAL])
        assert ran
    with pytest.raises(ValueError, match="never reaches"), model.editing(Site(0), lambda x: x):
        model.read(TOKENS, [FINAL], start=start)


def test_batched_steering_equals_reading_each_text_again_for_each_token(wired):
    name, model, reference = wired
    prompts, seen = [TOKENS[0].numpy(), TOKENS[1, :1].numpy(), TOKENS[2, :7].numpy()], []
    site = Site(1, "mid" if name in MIDDLES else "post")
    edit = Edit(site, PUSH[:, :1].numpy(), np.tile(np.arange(4) < 2, (3, 1)))
    new = generate(model, prompts, 4, edit=edit, choose=lambda x: seen.append(x) or x.argmax(1))
    assert (cached_length(model) == 0) == (name == "mamba")
    for row, prompt in enumerate(prompts):
        text, last = torch.from_numpy(np.r_[prompt, new[row, :-1]]), len(prompt) - 1
        push = torch.zeros(1, len(text), WIDTH)
        push[0, last : last + 2] = PUSH[row, 0]
        with pushed(name, reference, site, push):
            expected = reference(text[None], use_cache=False).logits[0, last:]
        close(torch.stack(seen, 1)[row], expected)
