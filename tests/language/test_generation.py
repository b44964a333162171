import numpy as np
import pytest
import torch

from belief_lab.errors import UserError
from belief_lab.language.edits import Edit
from belief_lab.language.generation import finished, generate, sampler
from belief_lab.language.models import load_model, load_tokenizer, model_source
from belief_lab.language.sites import Site
from tests import tiny_models
from tests.language_runs import blocks_of, reference_model


def one_at_a_time(reference, prompt, vector, steps, tokens):
    """No batch, no padding and no cache: the whole text is read again for each token."""

    def push(_, given, out):
        out[0, len(prompt) - 1 : len(prompt) - 1 + steps] += torch.from_numpy(vector)

    handle = blocks_of(reference)[1].register_forward_hook(push)
    text, logits = prompt.tolist(), []
    for _ in range(tokens):
        logits.append(reference(torch.tensor([text]), use_cache=False).logits[0, -1])
        text.append(logits[-1].argmax().item())
    handle.remove()
    return torch.stack(logits)


@pytest.mark.parametrize("kind", ["gpt2", "gemma2", "qwen2"])
def test_batched_steering_with_the_cache_equals_a_plain_loop(tmp_path, job, kind):
    folder = getattr(tiny_models, f"save_{kind}")(tmp_path / kind)
    model, reference = load_model(model_source(folder), job), reference_model(folder)
    rng = np.random.default_rng(0)
    prompts = [np.r_[model.tokenizer.eos_token_id, rng.integers(3, 300, n)] for n in (20, 0, 7)]
    of, steps = np.repeat([0, 1, 2], 4), np.tile([0, 1, 4, 10], 3)
    vectors = 2 * rng.normal(size=(3, model.width)).astype(np.float32)[of]
    cases = zip(of, vectors, steps, strict=True)
    expected = torch.stack([one_at_a_time(reference, prompts[i], v, n, 10) for i, v, n in cases])
    assert torch.pdist(expected.flatten(1)).min() > 1
    push, seen = Edit(Site(1), vectors[:, None], np.arange(10) < steps[:, None]), []
    generate(model, prompts, 10, of=of, edit=push, choose=lambda x: seen.append(x) or x.argmax(1))
    torch.testing.assert_close(torch.stack(seen, 1), expected, atol=1e-3, rtol=0)
    in_threes = generate(model, prompts, 10, of=of, edit=push, batch_size=3)
    np.testing.assert_array_equal(in_threes, expected.argmax(2))
    with pytest.raises(UserError, match=r"steering\.tokens"):
        generate(model, prompts, tiny_models.CONTEXT)


def test_the_sampler_draws_from_the_distribution_without_banned_tokens():
    logits = torch.tensor([0.2, 0.1, 0.3, 0.4]).log().repeat(20_000, 1)
    drawn = sampler(np.random.default_rng(0), [0])(logits)
    np.testing.assert_allclose(np.bincount(drawn) / len(drawn), [0, 1 / 8, 3 / 8, 0.5], atol=0.01)


def test_a_continuation_ends_at_eos(tmp_path):
    tokenizer = load_tokenizer(model_source(tiny_models.save_gpt2(tmp_path)))
    ids = tokenizer.encode("the old river")
    written = np.array([[*ids, tokenizer.eos_token_id, *ids]])
    assert finished(written, tokenizer) == [(ids, "the old river")]
