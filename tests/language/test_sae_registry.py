"""Every release in sae-lens's list, from tiny files in the layout that its loader reads."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from sae_lens import SAE
from sae_lens.loading import pretrained_sae_loaders as loaders
from sae_lens.loading.pretrained_saes_directory import get_pretrained_saes_directory
from safetensors.torch import save_file

from belief_lab.errors import UserError
from belief_lab.language import sae_registry, saes
from belief_lab.language.sae_registry import latent_page
from belief_lab.language.sites import Site
from belief_lab.runs.stages import Source
from tests.tiny_hub import shrink_saes, tiny_hub

WIDTH, LATENTS = 8, 128
X = np.random.default_rng(0).normal(1, 3, (20, WIDTH)).astype(np.float32)
pytestmark = pytest.mark.filterwarnings("ignore:\\nThis SAE has non-empty")


def files_of(listed, sae_id):
    """Each file's name within the SAE's folder, and its content. "" is an SAE in one file."""
    generator = torch.Generator().manual_seed(0)
    shapes = [(WIDTH, LATENTS), (LATENTS, WIDTH), (LATENTS,), (WIDTH,), (LATENTS,)]
    enc, dec, b_enc, b_dec, extra = (torch.randn(shape, generator=generator) for shape in shapes)
    ours = {"W_enc": enc, "W_dec": dec, "b_enc": b_enc, "b_dec": b_dec}
    gated = ours | {"threshold": extra.abs()}
    linear = {"encoder.weight": enc.T.contiguous(), "decoder.weight": dec.T.contiguous()}
    linear |= {"encoder.bias": b_enc, "decoder.bias": b_dec}
    release, number = listed.release, re.search(r"\d+", sae_id)
    layer = int(number[0]) if number else 0
    named = re.match(r"blocks\.\d+\.hook_resid_[a-z]+", sae_id)
    hook = named[0] if named else f"blocks.{layer}.hook_resid_post"

    own = {"d_in": WIDTH, "d_sae": LATENTS, "model_name": listed.model, "hook_point": hook}
    if "-v5-" in release:
        own |= {"normalize_activations": "layer_norm", "activation_fn_str": "topk"}
        own |= {"activation_fn_kwargs": {"k": 4}}
    elif sae_id in listed.norm_scaling_factor:
        own |= {"normalize_activations": "expected_average_only_in"}
    kinds = {"topk": "AutoEncoderTopK", "gated": "GatedAutoEncoder", "andyrdt": "BatchTopKSAE"}
    kinds |= {"saebench": "MatryoshkaBatchTopKSAE", "": "AutoEncoder"}
    kind = next(kind for word, kind in kinds.items() if word in release)
    trainer = {"layer": layer, "dict_class": kind, "k": 4, "lm_name": listed.model}
    trainer |= {"activation_dim": WIDTH, "dict_size": LATENTS}
    learned = linear | {"b_dec": b_dec, "threshold": torch.tensor(0.5)}
    if "gated" in release:
        learned |= {"gate_bias": learned.pop("encoder.bias"), "mag_bias": extra, "r_mag": extra / 9}
    scope = {"d_model": WIDTH, "d_sae": LATENTS, "hook_point_in": hook, "expansion_factor": 16}
    scope |= {"jump_relu_threshold": 0.5, "dataset_average_activation_norm": {"in": 2.0}}
    temporal = {"exp_factor": 16, "n_heads": 2, "n_attn_layers": 0, "bottleneck_factor": 1}
    temporal |= {"sae_diff_type": "topk", "kval_topk": 4, "tied_weights": True, "scaling_factor": 1}
    return {
        None: {"cfg.json": own, "sae_weights.safetensors": ours},
        "gemma_2": {"params.npz": gated},
        "gemma_3": {"params.safetensors": {name.lower(): value for name, value in gated.items()}},
        "llama_scope": {"hyperparams.json": scope, "checkpoints/final.safetensors": linear},
        "llama_scope_r1_distill": {
            "config.json": scope,
            "sae_weights.safetensors": linear | {"log_jumprelu_threshold": extra},
        },
        "dictionary_learning_1": {
            "config.json": {"trainer": trainer, "buffer": {"ctx_len": 8}},
            "ae.pt": learned,
        },
        "goodfire": {"": {name.replace(".", "_linear."): value for name, value in linear.items()}},
        "deepseek_r1": {"": linear},
        "qwen_scope": {"": ours | {"W_enc": enc.T.contiguous(), "W_dec": dec.T.contiguous()}},
        "temporal": {
            "conf.yaml": {"llm": {"dimin": WIDTH}, "sae": temporal, "data": {"dtype": "float32"}},
            "latest_ckpt.safetensors": {"D": dec, "b": b_dec},
        },
    }[listed.conversion_func]


def publish(root, listed, sae_id):
    folder = root / listed.repo_id / listed.saes_map[sae_id]
    for name, content in files_of(listed, sae_id).items():
        file = folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        if file.suffix in (".json", ".yaml"):
            file.write_text((json.dumps if file.suffix == ".json" else yaml.dump)(content))
        elif file.suffix == ".npz":
            np.savez(file, **{name: value.numpy() for name, value in content.items()})
        else:
            (save_file if file.suffix == ".safetensors" else torch.save)(content, file)
    return folder


@pytest.fixture
def hub(tmp_path, monkeypatch):
    shrink_saes(monkeypatch, WIDTH, LATENTS)
    shapes = {"w_enc": [WIDTH, LATENTS]}  # sae-lens asks for these outside the hub's client
    monkeypatch.setattr(loaders, "get_safetensors_tensor_shapes", lambda *_: shapes)
    with tiny_hub(tmp_path) as hub:
        yield hub


def stored(sae, folder):
    saes.export_sae(sae, saes.Sae(folder))
    return saes.encode(saes.load_sae(folder), X).toarray()


def own_latents(release, sae_id):
    sae = SAE.from_pretrained(release, sae_id)
    centred = (sae.cfg.metadata.model_from_pretrained_kwargs or {}).get("center_writing_weights")
    latents = sae.encode(torch.from_numpy(X - bool(centred) * X.mean(1, keepdims=True))).detach()
    assert latents.any()
    return latents, sae.cfg.metadata.hook_name


def test_each_residual_release_loads_as_in_sae_lens_or_the_docs_list_it(hub, tmp_path):
    loaded, refused, others = [], [], []
    for release, listed in get_pretrained_saes_directory().items():
        sae_id = list(listed.saes_map)[-1]
        assert [entry.id for entry in sae_registry.entries(release)][-1] == sae_id
        try:
            entry = sae_registry.named(release, sae_id)
        except UserError:
            others.append(release)
            assert not re.search(
                r"(?i)[-_/]res(id)?([-_]|\b)", f"{release} {listed.repo_id} {sae_id}"
            )
            continue
        publish(hub.root, listed, sae_id)
        try:
            found = stored(saes.fetch_sae(release, sae_id), tmp_path / release)
        except UserError as error:
            assert "temporal" in str(error)
            refused.append(release)
            continue
        expected, hook = own_latents(release, sae_id)
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4, err_msg=release)
        for origin in (saes.read_origin(tmp_path / release), entry.origin):
            origin.check(Source(entry.model, ""), Site.parse(hook), WIDTH)
        assert saes.Sae(tmp_path / release).config["revision"] == hub.commit(listed.repo_id)
        loaded.append(release)
    print(f"{len(loaded)} load, {len(refused)} are refused, {len(others)} read other sites.")
    assert len(loaded) >= 0.9 * len(loaded + refused) > 70
    page = (Path(__file__).parents[2] / "docs/saes.md").read_text("utf-8")
    assert all(f"`{release}`" in page for release in refused)


@pytest.mark.parametrize(
    ("release", "sae_id", "page"),
    [
        ("gpt2-small-res-jb", "blocks.0.hook_resid_pre", "gpt2-small/0-res-jb"),
        ("mistral-7b-res-wg", "blocks.8.hook_resid_pre", None),
        ("gemma-scope-2b-pt-res", "embedding/width_4k/average_l0_6", None),
        (
            "gemma-scope-9b-pt-res",
            "layer_20/width_16k/average_l0_68",
            "gemma-2-9b/20-gemmascope-res-16k",
        ),
    ],
)
def test_a_downloaded_folder_is_read_and_linked_as_its_release_is(
    hub, tmp_path, release, sae_id, page
):
    folder = publish(hub.root, get_pretrained_saes_directory()[release], sae_id)
    from_disk = saes.load_sae(folder, entry=sae_registry.downloaded_to(folder))
    for sae in (from_disk, saes.fetch_sae(release, sae_id)):
        found = stored(sae, tmp_path / "stored")
        np.testing.assert_allclose(found, own_latents(release, sae_id)[0], rtol=1e-4, atol=1e-4)
        address = latent_page(saes.Sae(tmp_path / "stored").config["neuronpedia_id"], 7)
        assert address == (page and f"https://neuronpedia.org/{page}/7")


def test_a_fetched_sae_loads_again_without_the_network(hub, tmp_path):
    release, sae_id = "gemma-scope-2-270m-pt-res", "layer_12_width_16k_l0_big"
    folder = publish(hub.root, get_pretrained_saes_directory()[release], sae_id)
    shutil.copytree(folder, hub.root / "owner/saes/layer_12")
    for names in ((release, sae_id), ("owner/saes", "layer_12")):
        hub.online = True
        first = saes.fetch_sae(*names)
        hub.online, hub.requests = False, []
        assert saes.fetch_sae(*names).W_dec.equal(first.W_dec)
        assert not hub.requests
