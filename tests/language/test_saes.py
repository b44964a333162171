import json
import shutil

import numpy as np
import pytest
import torch

from belief_lab.errors import UserError
from belief_lab.language import saes
from belief_lab.language.sites import Site
from belief_lab.runs.stages import Source
from belief_lab.runs.store import read_arrays
from tests.tiny_models import WIDTH, save_gemma_scope

GPT2 = Source("openai-community/gpt2", "revision")
SITE = "blocks.6.hook_resid_post"


def sae_lens_sae(architecture="standard", metadata=None, **config):
    from sae_lens import SAE

    stated = {"model_name": "gpt2-small", "hook_name": SITE} | (metadata or {})
    sizes = {"architecture": architecture, "d_in": WIDTH, "d_sae": 48, "metadata": stated}
    sae = SAE.from_dict(sizes | config)
    generator = torch.Generator().manual_seed(0)
    for weights in sae.parameters():
        weights.data = torch.randn(weights.shape, generator=generator)
    return sae


@pytest.mark.parametrize(
    "config",
    [
        {"architecture": "standard"},
        {"architecture": "gated"},
        {"architecture": "jumprelu", "apply_b_dec_to_input": False},
        {"architecture": "topk", "k": 5},
        {"architecture": "topk", "k": 5, "rescale_acts_by_decoder_norm": True},
    ],
)
def test_latents_times_the_stored_decoder_is_the_saes_own_output(tmp_path, config):
    sae = sae_lens_sae(**config)
    saes.export_sae(sae, saes.Sae(tmp_path))
    x = np.random.default_rng(0).normal(size=(20, WIDTH)).astype(np.float32)
    stored = read_arrays(tmp_path / "decoder.safetensors")
    found = saes.encode(saes.load_sae(tmp_path), x) @ stored["decoder"] + stored["bias"]
    np.testing.assert_allclose(found, sae(torch.from_numpy(x)).detach(), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("scaling", ["layer_norm", "expected_average_only_in"])
def test_an_sae_that_rescales_its_inputs_is_refused(tmp_path, scaling):
    with pytest.raises(UserError, match="not a sum of decoder rows"):
        saes.export_sae(sae_lens_sae(normalize_activations=scaling), saes.Sae(tmp_path))


@pytest.mark.parametrize(
    ("metadata", "width", "message"),
    [
        ({}, WIDTH + 1, "width"),
        ({"hook_name": "blocks.6.hook_resid_pre"}, WIDTH, "made for blocks.6.hook_resid_pre"),
        ({"hook_name": "blocks.6.hook_mlp_out"}, WIDTH, "made for blocks.6.hook_mlp_out"),
        ({"model_name": "EleutherAI/pythia-160m"}, WIDTH, "pythia"),
        ({"model_name": "/models/gpt2", "model_fingerprint": "other"}, WIDTH, "/models/gpt2"),
        ({"model_from_pretrained_kwargs": {"center_writing_weights": True}}, WIDTH, "processed"),
    ],
)
@pytest.mark.filterwarnings("ignore:\\nThis SAE has non-empty")
def test_an_sae_made_for_something_else_is_refused(tmp_path, metadata, width, message):
    sae_lens_sae(metadata=metadata).save_model(tmp_path)
    with pytest.raises(UserError, match=message):
        saes.read_claims(tmp_path).check(GPT2, Site(6), width)


@pytest.mark.parametrize("site", [SITE, "blocks.7.hook_resid_pre", "transformer.h.6"])
def test_other_names_of_the_same_site_and_model_are_accepted(tmp_path, site):
    sae_lens_sae(metadata={"hook_name": site}).save_model(tmp_path)
    claims = saes.read_claims(tmp_path)
    claims.check(GPT2, Site(6), WIDTH)
    folder = Source(str(tmp_path), "content")
    claims.check(folder, Site(6), WIDTH, copy_of="openai-community/gpt2")
    with pytest.raises(UserError, match=r"model\.copy_of"):
        claims.check(folder, Site(6), WIDTH)


def test_a_config_from_before_sae_lens_6_is_checked_too(tmp_path):
    sae_lens_sae().save_model(tmp_path)
    old = {"d_in": WIDTH, "d_sae": 48, "hook_point": "blocks.2.hook_resid_pre"}
    (tmp_path / "cfg.json").write_text(json.dumps(old))
    with pytest.raises(UserError, match=r"blocks\.2"):
        saes.read_claims(tmp_path).check(GPT2, Site(6), WIDTH)


def test_a_gemma_scope_file_is_known_by_its_folders(tmp_path):
    folder = save_gemma_scope(tmp_path / "gemma-scope-9b-pt-res/layer_20/width_16k/average_l0_68")
    expected = saes.Claims(WIDTH, 64, "blocks.20.hook_resid_post", "gemma-2-9b")
    assert saes.read_claims(folder) == saes.read_claims(folder / "params.npz") == expected


def test_a_release_is_fetched_through_sae_lens(tmp_path, monkeypatch):
    from sae_lens.loading import pretrained_sae_loaders

    sae_lens_sae().save_model(tmp_path / "hub" / "layer6")
    shutil.copy(tmp_path / "hub/layer6" / saes.WEIGHTS, tmp_path / "weights")

    def download(repo_id, filename, **_):
        if not (file := tmp_path / "hub" / filename).exists():
            raise pretrained_sae_loaders.EntryNotFoundError(filename)
        return str(file)

    monkeypatch.setattr(pretrained_sae_loaders, "hf_hub_download", download)
    sae = saes.fetch_sae("owner/saes", "layer6")
    np.testing.assert_array_equal(sae.W_dec.detach(), read_arrays(tmp_path / "weights")["W_dec"])
    with pytest.raises(UserError, match="name no SAE"):
        saes.fetch_sae("gemma-scope-9b-pt-res", "layer_99")
    with pytest.raises(UserError, match="could not be fetched"):
        saes.fetch_sae("owner/saes", "layer7")


def test_damaged_and_pickled_files_are_refused(tmp_path):
    file = save_gemma_scope(tmp_path) / "params.npz"
    arrays = dict(np.load(file))
    np.savez(file, **arrays | {"W_enc": np.array([{}])})
    with pytest.raises(UserError, match="could not be loaded"):
        saes.load_sae(file)
    np.savez(file, **arrays | {"W_dec": arrays["W_dec"].T})
    with pytest.raises(UserError, match="size mismatch"):
        saes.load_sae(file)
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(UserError, match="damaged"):
        saes.read_claims(file)
