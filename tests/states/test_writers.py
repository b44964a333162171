"""Writers and SAE latents, against ablations and planted answers."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from belief_lab.errors import UserError
from belief_lab.language.models import open_model
from belief_lab.language.saes import load_sae
from belief_lab.language.sites import Site
from belief_lab.states.windows import Windows
from belief_lab.states.writers import tabulated
from tests import tiny_models
from tests.states.made_states import random_state, state_along

TEXTS = tiny_models.tiny_documents(30)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return open_model(tiny_models.save_gpt2(tmp_path_factory.mktemp("gpt2")))


def values_of(state, texts=TEXTS):
    return Windows.of(state.model, texts, state.context).values([state])[0][state.id]


@pytest.mark.parametrize("name", ["gpt2", "pythia", "mistral", "gemma2", "qwen2", "olmo2"])
def test_the_parts_add_up_to_the_state(tmp_path, name):
    model = open_model(tiny_models.save_wiring(tmp_path, name))
    state = random_state(model, Site(2), dimensions=2, context=16)
    writers = state.writers(TEXTS)
    blocks = {f"L{n}{part}" for n in range(3) for part in ("H0", "H1", "H2", "H3", "MLP")}
    assert set(writers.table.part) == blocks | {"embedding", "biases", "centring"}
    np.testing.assert_allclose(sum(writers.contributions.values()), values_of(state), atol=1e-4)
    np.testing.assert_allclose(writers.table[["share", "sets", "carries"]].sum(), 1, atol=1e-4)


def test_a_heads_part_is_what_the_state_loses_without_it(model):
    state = random_state(model, Site(1, "mid"))
    parts, whole = state.writers(TEXTS).contributions, values_of(state)
    assert "L0MLP" in parts and "L1MLP" not in parts
    without = torch.tensor([1, 1, 0, 1])[:, None]
    with model.editing("blocks.1.attn.hook_z", lambda mixed: mixed * without):
        np.testing.assert_allclose(whole - values_of(state), parts["L1H2"], atol=1e-4)


def test_a_part_that_sets_a_state_is_told_from_one_that_carries_it(model):
    stay = np.tile(np.arange(10), 12)
    level = np.repeat(np.tile([-1.0, 1.0], 6), 10)[:, None]
    parts = {"setter": 2 * level * (stay == 0)[:, None], "constant": np.ones_like(level)}
    parts["carrier"] = level - parts["setter"] - 1
    writers = tabulated(random_state(model), parts, level, owners=np.repeat([0, 1], 60))
    table = writers.table.set_index("part")
    assert table.role.to_dict() == {"carrier": "carries", "setter": "sets", "constant": ""}
    assert writers.switches == 10
    np.testing.assert_allclose(
        table.loc["setter", ["share", "sets", "carries"]].tolist(), [0.2, 1, 0]
    )


@pytest.mark.parametrize(("name", "cause"), [("opt350", "add up"), ("mamba", "no attention heads")])
def test_a_stream_that_is_no_sum_of_heads_and_mlps_is_refused(tmp_path, name, cause):
    with pytest.raises(UserError, match=cause):
        random_state(open_model(tiny_models.save_wiring(tmp_path, name))).writers(TEXTS)


def test_a_path_is_not_read_as_a_text(model, tmp_path):
    for path in (tmp_path, str(tmp_path)):
        with pytest.raises(UserError, match="path"):
            random_state(model).writers(path)


def test_the_latent_that_reads_the_states_direction_leads(model, tmp_path):
    sae = load_sae(folder := tiny_models.save_gemma_scope(tmp_path, threshold=0.0))
    state = state_along(model, Site(1), -sae.W_enc.detach().numpy()[:, 7])
    table = state.latents(TEXTS, folder)
    assert (table.latent[0], table.corner[0]) == (7, "V0")
    windows = Windows.of(model, TEXTS, state.context)
    [stream] = model.gather(windows.chunks, [state.site], windows.wanted)
    latent = sae.encode(torch.from_numpy(stream))[:, 7].detach()
    assert table.r[0] == pytest.approx(-np.corrcoef(latent, state.values(stream)[:, 0])[0, 1])
    sae.cfg.metadata.hook_name = "blocks.2.hook_resid_pre"
    earlier = replace(state, site=str(Site(0)))
    assert not earlier.latents(TEXTS, sae).equals(earlier.latents(TEXTS, folder))
    sae.cfg.metadata.model_name = "gemma-2-2b"
    with pytest.raises(UserError, match="made for the model gemma-2-2b"):
        state.latents(TEXTS, sae)
