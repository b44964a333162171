"""Reading and writing step by step equals one whole pass of Hugging Face's own model."""

from functools import partial

import numpy as np
import pytest
import torch

from belief_lab.language import cursor
from belief_lab.language.cursor import cached_length
from belief_lab.language.edits import Edit
from belief_lab.language.generation import generate
from belief_lab.language.models import load_model, model_source
from belief_lab.language.reader import FINAL
from belief_lab.language.sites import Site
from belief_lab.runs.stages import Job
from tests.language_runs import reference_model
from tests.tiny_models import CONTEXT, save_native, save_wiring

CACHED = dict.fromkeys(["gpt2", "gemma2", "mistral", "gpt_neo", "qwen3.5"], CONTEXT)
CACHED |= {"longrope": 20, "mamba": 0, "rwkv": 0}
TOKENS = np.random.default_rng(0).integers(3, 300, (3, 30))
close = partial(torch.testing.assert_close, atol=5e-4, rtol=5e-4)


@pytest.fixture(scope="module", params=CACHED)
def pair(request, tmp_path_factory):
    """A model, and the logits of one whole pass of its reference."""
    folder = save_wiring(tmp_path_factory.mktemp("model"), request.param)
    model, reference = load_model(model_source(folder), Job()), reference_model(folder)
    assert cached_length(model) == CACHED[request.param]
    return model, lambda tokens: reference(torch.from_numpy(tokens), use_cache=False).logits


def test_a_text_read_in_pieces_equals_one_pass_whatever_shares_its_batch(pair, monkeypatch):
    model, whole = pair
    marked = np.arange(30) < np.array([[30], [0], [17]])
    expected = torch.cat([whole(TOKENS[:1])[0], whole(TOKENS[2:, :17])[0]])
    for piece in (7, 512):
        monkeypatch.setattr(cursor, "PIECE", piece)
        close(model.logits(*model.gather(TOKENS, [FINAL], marked)), expected)


def test_each_step_of_a_branch_equals_one_pass_over_the_text_so_far(pair):
    model, whole = pair
    tokens, place = TOKENS.copy(), cursor.Cursor.start(model)
    tokens[:, :16] = tokens[0, :16]
    place.advance(tokens[0, :16])
    for _ in range(2):
        branch = place.branch(3)
        for first, end in [(16, 19), (19, 20), (20, 21), (21, 23)]:
            [final] = branch.read(tokens[:, first:end])
            close(model.logits(final), whole(tokens[:, :end])[:, first:])


def test_an_edit_lasts_in_pieces_and_in_steps_as_in_one_pass(pair, monkeypatch):
    (model, _), rng = pair, np.random.default_rng(0)
    tokens, marked = TOKENS[:, :18], np.ones((3, 18), bool)
    edit = Edit(Site(0), rng.normal(size=(3, 18, model.width)), rng.random((3, 18)) < 0.5)
    with model.adding(edit):
        [expected] = model.read(tokens, [FINAL])
    place, spans = cursor.Cursor.start(model, 3), [slice(0, 17), slice(17, 18)]
    steps = [place.read(tokens[:, span], edit=edit.during(span))[0] for span in spans]
    close(torch.cat(steps, 1), expected)
    monkeypatch.setattr(cursor, "PIECE", 7)
    marked[:, -1] = False
    logits, following = model.logits(expected[marked]), torch.from_numpy(tokens[:, 1:]).flatten()
    losses = torch.nn.functional.cross_entropy(logits, following, reduction="none")
    close(model.losses(tokens, marked, edit), losses.double().numpy())
    chances = model.probabilities(tokens, marked, edit, columns=np.array([4, 9]))
    close(chances, logits[:, [4, 9]].softmax(1).numpy())


@pytest.mark.parametrize("longest", [15, 19])
def test_each_generated_token_follows_one_pass_over_the_text_so_far(pair, longest):
    model, whole = pair
    prompts, seen = [TOKENS[0, :longest], TOKENS[1, :2]], []
    new = generate(model, prompts, 4, choose=lambda x: seen.append(x) or x.argmax(1))
    for row, prompt in enumerate(prompts):
        for step, logits in enumerate(seen):
            close(logits[row], whole(np.r_[prompt, new[row, :step]][None])[0, -1])


def test_a_toy_reads_its_text_again(tmp_path):
    model, tokens = load_model(model_source(save_native(tmp_path)), Job()), TOKENS[:1, :16] % 9
    place = cursor.Cursor.start(model)
    place.advance(tokens[0, :-3])
    expected = [stream[:, -3:] for stream in model.read(tokens, [Site(1), FINAL])]
    close(place.read(tokens[:, -3:], [Site(1)]), expected)
