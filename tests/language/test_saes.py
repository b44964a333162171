import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from belief_lab.errors import UserError
from belief_lab.language import saes
from belief_lab.language.sites import Site
from belief_lab.runs.stages import Source
from belief_lab.runs.store import read_arrays
from tests.tiny_models import WIDTH, save_gemma_scope

GPT2 = Source("openai-community/gpt2", "revision")
SITE = "blocks.6.hook_resid_post"
X = np.random.default_rng(0).normal(1, 3, (20, WIDTH)).astype(np.float32)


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
        {"architecture": "matching_pursuit", "max_iterations": 4},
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


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"normalize_activations": "expected_average_only_in"}, "sae.input_scale"),
        ({"architecture": "abstopk", "k": 5}, "not a sum of decoder rows"),
    ],
)
def test_an_sae_whose_output_cannot_be_known_or_summed_is_refused(tmp_path, config, message):
    with pytest.raises(UserError, match=message):
        saes.export_sae(sae_lens_sae(**config), saes.Sae(tmp_path))


@pytest.mark.parametrize("kind", ["none", "layer_norm", "constant_norm_rescale"])
def test_a_rows_shift_and_scale_undo_the_saes_own_normalising(tmp_path, kind):
    sae, out = sae_lens_sae(normalize_activations=kind), saes.Sae(tmp_path)
    saes.export_sae(sae, out)
    shift, scale = saes.Normalising.of(out.config).measure(X)
    weights = out.decoder.read()
    found = saes.encode(saes.load_sae(tmp_path), X) @ weights.decoder + weights.bias
    expected = sae(torch.from_numpy(X)).detach()
    np.testing.assert_allclose(found * scale + shift, expected, rtol=1e-3, atol=1e-2)


def stored_latents(path, tmp_path):
    saes.export_sae(saes.load_sae(path), saes.Sae(tmp_path / "stored"))
    return saes.encode(saes.load_sae(tmp_path / "stored"), X).toarray()


def test_a_sparsify_folder_is_read_as_sparsify_reads_it(tmp_path):
    rng, folder = np.random.default_rng(1), tmp_path / "trained" / "layers.6"
    shapes = {"encoder.weight": (64, WIDTH), "encoder.bias": 64, "W_dec": (64, WIDTH)}
    w = {n: rng.normal(size=s).astype(np.float32) for n, s in (shapes | {"b_dec": WIDTH}).items()}
    folder.mkdir(parents=True)
    save_file(w, folder / "sae.safetensors")
    config = {"d_in": WIDTH, "expansion_factor": 2, "num_latents": 0, "k": 5}
    (folder / "cfg.json").write_text(json.dumps(config | {"normalize_decoder": True}))
    (folder.parent / "config.json").write_text(json.dumps({"model": "gpt2"}))
    saes.read_origin(folder).check(GPT2, Site(6), WIDTH)
    hidden = ((X - w["b_dec"]) @ w["encoder.weight"].T + w["encoder.bias"]).clip(0)
    expected = hidden * (hidden >= np.sort(hidden)[:, [-5]])
    np.testing.assert_allclose(stored_latents(folder, tmp_path), expected, atol=1e-4)

    folder = folder.rename(folder.with_name("layers.6.mlp"))
    with pytest.raises(UserError, match="not the residual stream"):
        saes.read_origin(folder).check(GPT2, Site(6), WIDTH)
    (folder / "cfg.json").write_text(json.dumps(config | {"transcode": True}))
    with pytest.raises(UserError, match="transcode"):
        saes.read_origin(folder)


@pytest.mark.parametrize("form", ["fortran", "second", "second with a config"])
def test_gemma_scope_files_of_each_form_give_the_published_formula(tmp_path, form):
    folder = save_gemma_scope(tmp_path / "gemma-scope-2-270m-pt/resid_post/layer_6_width_16k")
    w = dict(np.load(folder / "params.npz"))
    np.savez(folder / "params.npz", **{name: np.asfortranarray(a) for name, a in w.items()})
    if form != "fortran":
        (folder / "params.npz").unlink()
        renamed = {name.lower(): np.ascontiguousarray(a) for name, a in w.items()}
        save_file(renamed, folder / "params.safetensors")
        if form != "second":
            folder = folder.rename(tmp_path / "renamed")
            stated = {"model_name": "gemma-v3-270m-pt", "hf_hook_point_in": "model.layers.6.output"}
            (folder / "config.json").write_text(json.dumps(stated))
        origin = saes.read_origin(folder)
        assert (origin.model, origin.depth) == ("gemma-3-270m", 7)
    hidden = X @ w["W_enc"] + w["b_enc"]
    expected = hidden * (hidden > w["threshold"])
    assert expected.any()
    np.testing.assert_allclose(stored_latents(folder, tmp_path), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("metadata", "width", "message"),
    [
        ({}, WIDTH + 1, "width"),
        ({"hook_name": "blocks.6.hook_resid_pre"}, WIDTH, "made for blocks.6.hook_resid_pre"),
        ({"hook_name": "blocks.6.hook_mlp_out"}, WIDTH, "made for blocks.6.hook_mlp_out"),
        ({"model_name": "EleutherAI/pythia-160m"}, WIDTH, "pythia"),
        ({"model_name": "/models/gpt2", "model_fingerprint": "other"}, WIDTH, "/models/gpt2"),
    ],
)
def test_an_sae_made_for_something_else_is_refused(tmp_path, metadata, width, message):
    sae_lens_sae(metadata=metadata).save_model(tmp_path)
    with pytest.raises(UserError, match=message):
        saes.read_origin(tmp_path).check(GPT2, Site(6), width)


@pytest.mark.parametrize("site", [SITE, "blocks.7.hook_resid_pre", "transformer.h.6"])
def test_other_names_of_the_same_site_and_model_are_accepted(tmp_path, site):
    sae_lens_sae(metadata={"hook_name": site}).save_model(tmp_path)
    origin = saes.read_origin(tmp_path)
    origin.check(GPT2, Site(6), WIDTH)
    folder = Source(str(tmp_path), "content")
    origin.check(folder, Site(6), WIDTH, copy_of="openai-community/gpt2")
    with pytest.raises(UserError, match=r"model\.copy_of"):
        origin.check(folder, Site(6), WIDTH)


def test_a_config_from_before_sae_lens_6_is_checked_too(tmp_path):
    sae_lens_sae().save_model(tmp_path)
    old = {"d_in": WIDTH, "d_sae": 48, "hook_point": "blocks.2.hook_resid_pre"}
    (tmp_path / "cfg.json").write_text(json.dumps(old))
    with pytest.raises(UserError, match=r"blocks\.2"):
        saes.read_origin(tmp_path).check(GPT2, Site(6), WIDTH)


def test_a_gemma_scope_file_is_known_by_its_folders(tmp_path):
    folder = save_gemma_scope(tmp_path / "gemma-scope-9b-pt-res/layer_20/width_16k/average_l0_68")
    expected = saes.SaeOrigin(WIDTH, 64, "blocks.20.hook_resid_post", "gemma-2-9b")
    assert saes.read_origin(folder) == saes.read_origin(folder / "params.npz") == expected


def test_a_release_is_fetched_through_sae_lens(tmp_path, monkeypatch):
    from sae_lens.loading import pretrained_sae_loaders

    sae_lens_sae().save_model(tmp_path / "hub" / "layer6")
    shutil.copy(tmp_path / "hub/layer6" / "sae_weights.safetensors", tmp_path / "weights")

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
        saes.read_origin(file)
