"""Holding and exporting states, against hooks that are written by hand."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from belief_lab.errors import UserError
from belief_lab.language.models import open_model
from belief_lab.language.sites import Site
from belief_lab.states.targets import coordinates
from tests import tiny_models
from tests.language_runs import reference_model
from tests.states.made_states import random_state

TOKENS = torch.from_numpy(np.random.default_rng(0).integers(3, 300, (2, 9)))
TOKENS[:, 0] = 0
SITE, TEXT = Site(1), "the quiet doctor walks near the river"
pytestmark = pytest.mark.usefixtures("no_gradients")


@pytest.fixture
def no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny_models.save_gpt2(tmp_path_factory.mktemp("gpt2"))


@pytest.fixture(scope="module")
def given(folder):
    """Bound to the user's own Hugging Face model."""
    return random_state(open_model(reference_model(folder)))


@pytest.fixture(scope="module")
def bridged(folder):
    return random_state(open_model(folder))


def close(found, expected):
    np.testing.assert_allclose(found, expected, atol=2e-4, rtol=1e-4)


def values_in(state, tokens=TOKENS):
    """As the next block of the user's model is given them."""
    seen, block = [], state.model.given.transformer.h[int(Site.parse(state.site).depth)]
    with block.ln_1.register_forward_pre_hook(lambda _, stream: seen.append(stream[0])):
        state.model.given(tokens)
    return state.values(seen[0].numpy())


def logits_by_hand(folder, state, target):
    def hold(_, given, stream):
        gap = torch.from_numpy(target - state.values(stream[:, 1:].numpy()))
        stream[:, 1:] += gap.float() @ torch.from_numpy(state.write_directions)

    model = reference_model(folder)
    model.transformer.h[SITE.block].register_forward_hook(hold)
    return model(TOKENS).logits


def test_each_way_to_hold_gives_the_logits_of_a_hook_written_by_hand(folder, given, bridged):
    expected = logits_by_hand(folder, given, 3.0)
    assert (expected - given.model.given(TOKENS).logits).abs().max() > 0.1
    with given.set(3) as model:
        close(model(TOKENS).logits, expected)
        close(model.forward(TOKENS).logits, expected)
    with bridged.set(3) as bridge:
        close(bridge(TOKENS), expected)
    close(bridge.run_with_hooks(TOKENS, fwd_hooks=[bridged.to_hook(3)]), expected)


def test_a_model_that_was_compiled_and_run_before_is_held_too(folder, given):
    compiled = torch.compile(reference_model(folder), backend="eager")
    state = replace(given, model=open_model(compiled))
    compiled(TOKENS, use_cache=False)
    with state.set(3):
        close(compiled(TOKENS, use_cache=False).logits, logits_by_hand(folder, given, 3.0))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("mean", [0, 0]),
        ("off", [-1, -1]),
        ("V2", [0, 1]),
        ("she", [1, 0]),
        ("“", [1, 0]),
        ("\n", [0, 1]),
        ((2, -0.5), [2, -0.5]),
        (torch.tensor([1, 2]), [1, 2]),
    ],
)
def test_a_value_may_be_given_in_words(given, value, expected):
    assert coordinates(random_state(given.model, dimensions=2), value).tolist() == expected


def test_of_the_corners_that_a_token_leads_to_one_that_promotes_it_is_meant(given):
    state = random_state(given.model, dimensions=2)
    corners = (*state.corners[:2], replace(state.corners[2], promotes=(" she",)))
    assert coordinates(replace(state, corners=corners), "she").tolist() == [0, 1]


@pytest.mark.parametrize(
    "value", ["on", "V3", "it", 1, [1, 2, 3], None, [True, False], [1, np.nan]]
)
def test_a_value_that_is_unclear_is_refused_at_once(given, value):
    with pytest.raises(UserError, match=r"'V1' \(she, Mrs|NaN"):
        random_state(given.model, dimensions=2).set(value)


@pytest.mark.parametrize("positions", [-1, slice(-2, None), 0, [], [True, False], 1.5, "last"])
def test_positions_that_are_unclear_are_refused_at_once(given, positions):
    with pytest.raises(UserError, match=r"[Pp]ositions"):
        given.set("on", positions)


@pytest.mark.parametrize(
    ("positions", "held"),
    [(None, range(1, 9)), (4, [4]), (np.array([0, 2, 7]), [2, 7]), (slice(3, 8, 2), [3, 5, 7])],
)
def test_only_the_chosen_positions_are_held(given, positions, held):
    expected = values_in(given)
    expected[:, held] = 1
    with given.set("on", positions):
        close(values_in(given), expected)


@pytest.mark.filterwarnings("ignore:hooks.*never fired")
def test_several_states_are_each_at_their_value_and_the_inner_hold_of_one_state_wins(given):
    model = given.model
    beside = random_state(model, Site(2, "pre"), dimensions=2, seed=1)
    of_another_atlas = random_state(open_model(model.given), seed=2)
    earlier = random_state(model, Site(0), seed=3)
    with given.set(2), beside.set([1, -1], slice(4, None)), of_another_atlas.set("mean"):
        with earlier.set("off"), given.set(-3, positions=5):
            close(values_in(given)[0, 1:, 0], [2, 2, 2, 2, -3, 2, 2, 2])
            close(values_in(beside)[0, 4:], [[1, -1]] * 5)
            close(values_in(of_another_atlas)[:, 1:], 0)
            close(values_in(earlier)[:, 1:], -1)
        close(values_in(given)[:, 1:], 2)
        close(given.values(model.read(TOKENS, [SITE])[0][:, 1:].numpy()), 2)


def test_two_states_that_are_nearly_one_are_refused(given):
    twin = replace(given, id="s2", read_directions=given.read_directions * 1.001)
    with given.set(1), pytest.raises(UserError, match="s1 and s2 are too nearly one"), twin.set(-1):
        pass


def test_an_attention_sink_is_left_alone(given):
    def sink(_, arguments, stream):
        stream[:, 3] *= 20

    with given.model.given.transformer.h[1].register_forward_hook(sink):
        before = values_in(given)
        with given.set(2):
            after = values_in(given)
    close(after[:, [0, 3]], before[:, [0, 3]])
    close(after[:, [1, 2, 4]], 2)


@pytest.mark.parametrize("kind", ["given", "bridged"])
def test_the_model_is_as_before_after_the_block_or_an_exception(request, kind):
    state = request.getfixturevalue(kind)
    model = state.model.given
    network = getattr(model, "original_model", model)

    def everything():
        hooks = [[*own._forward_hooks, *own._forward_pre_hooks] for own in network.modules()]
        output = model(TOKENS)
        return getattr(output, "logits", output).tolist(), hooks

    before = everything()
    with state.set(5):
        assert everything()[0] != before[0]
    assert everything() == before
    with pytest.raises(IndexError), state.set(5), state.set(1, 2):
        model(TOKENS + 10_000)
    assert everything() == before


def written(model, tokens, mask, **options):
    """The logits of each of four new tokens: (texts, 4, vocabulary)."""
    options |= {"max_new_tokens": 4, "do_sample": False, "eos_token_id": None, "pad_token_id": 0}
    options |= {"output_logits": True, "return_dict_in_generate": True}
    return torch.stack(model.generate(tokens, attention_mask=mask, **options).logits, 1)


@pytest.mark.parametrize("name", ["gpt2", "gemma2", "opt", "multimodal_gemma3", "mamba"])
def test_cached_uncached_and_padded_generation_agree(tmp_path, name):
    model = reference_model(tiny_models.save_wiring(tmp_path, name))
    state, mask = random_state(open_model(model)), torch.ones_like(TOKENS)
    mask[1, :5], short = 0, TOKENS[1:, 5:]
    free = written(model, short, mask[1:, 5:])
    for positions in (None, [2, 5, 10]):
        with state.set(4, positions):
            alone = written(model, short, mask[1:, 5:], use_cache=False)
            close(written(model, short, mask[1:, 5:]), alone)
            padded = written(model, TOKENS, mask)
            close(padded, written(model, TOKENS, mask, use_cache=False))
        close(padded[1:], alone)
        assert (alone - free).abs().max() > 0.01


def test_a_cache_of_the_users_own_needs_no_mask(given):
    with given.set(4, positions=[2, 6]) as model:
        cache = model(TOKENS[:, :6]).past_key_values
        close(model(TOKENS[:, 6:], past_key_values=cache).logits, model(TOKENS).logits[:, 6:])


def test_a_bridge_writes_alike_cached_or_not_padded_or_not_and_with_the_hook(bridged):
    bridge, prompts = bridged.model.given, [TEXT, "my old"]

    def write(texts, **options):
        options |= {"do_sample": False, "stop_at_eos": False, "verbose": False}
        return torch.stack(bridge.generate(texts, 4, output_logits=True, **options).logits, 1)

    with bridged.set(4):
        padded = write(prompts)
        close(write(prompts, use_past_kv_cache=False), padded)
        close(write(prompts[1]), padded[1:])
    assert (write(prompts) - padded).abs().max() > 0.01
    with bridge.hooks(fwd_hooks=[bridged.to_hook(4)]):
        close(write(prompts), padded)
        close(write(prompts, use_past_kv_cache=False), padded)


def test_a_toy_without_a_tokenizer_is_held_in_the_middle_of_a_block(tmp_path):
    model = open_model(tiny_models.save_native(tmp_path))
    state, tokens = random_state(model, Site(1, "mid")), TOKENS % 9
    free = model.given(tokens)
    with state.set(-2) as bridge:
        close(state.values(model.read(tokens, [state.site])[0][:, 1:].numpy()), -2)
        logits = bridge(tokens)
    assert logits[:, 0].equal(free[:, 0]) and not logits.allclose(free)
    close(bridge.run_with_hooks(tokens, fwd_hooks=[state.to_hook(-2)]), logits)
    with pytest.raises(UserError, match="adds to a block's output"):
        state.to_steering_vector()


@pytest.mark.parametrize("site", [SITE, Site(2, "pre")])
def test_a_steering_vector_moves_the_state_by_its_multiplier(given, site):
    library = pytest.importorskip("steering_vectors")
    state = random_state(given.model, site)
    vector, before = state.to_steering_vector("on", origin="off"), values_in(state)
    assert isinstance(vector, library.SteeringVector)
    with vector.apply(state.model.given, multiplier=1.5):
        close(values_in(state), before + 3)
        logits = state.model.given(TOKENS).logits
    shift = 3 * torch.from_numpy(state.write_directions)
    hook = (state.site, lambda stream, hook: stream + shift)
    close(state.model.bridge.run_with_hooks(TOKENS, fwd_hooks=[hook]), logits)


def test_a_state_without_a_model_says_so(given):
    with pytest.raises(UserError, match="bound to no model"), replace(given, model=None).set(1):
        pass
