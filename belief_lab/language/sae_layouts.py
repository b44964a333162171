"""The folders in which SAEs are published, each described as a sae-lens config."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

from belief_lab.errors import UserError, require
from belief_lab.runs.store import read_json

Config = dict[str, Any]
CONFIG, WEIGHTS = "cfg.json", "sae_weights.safetensors"
JUMPRELU = {"architecture": "jumprelu", "apply_b_dec_to_input": False}


@dataclass(frozen=True)
class Layout:
    weights: str
    describe: Callable[[Path], Config]
    """From the file of weights."""
    configs: tuple[str, ...] = ()
    """The other files that `describe` reads, where they exist."""
    renamed: dict[str, str] = field(default_factory=dict)
    """Arrays whose names are not sae-lens's."""


def _gemma_scope(file: Path) -> Config:
    """The file holds only arrays, but the folders it is published in name its model and site."""
    with np.load(file, allow_pickle=False) as arrays:
        missing = [n for n in ("W_enc", "W_dec", "b_enc", "b_dec", "threshold") if n not in arrays]
        require(not missing, f"{file} lacks {', '.join(missing)}; name a GemmaScope params.npz.")
        (width,), (latents,) = arrays["b_dec"].shape, arrays["b_enc"].shape
    layer = re.search(r"/layer_(\d+)/", file.as_posix())
    release = re.search(r"gemma-scope-(\d+b)-(pt|it)-(res|mlp|att)", file.as_posix())
    hook = {"res": "hook_resid_post", "mlp": "hook_mlp_out", "att": "attn.hook_z"}
    site = layer and f"blocks.{layer[1]}.{hook[release[3] if release else 'res']}"
    metadata = {
        "hook_name": "hook_embed" if "/embedding/width_" in file.as_posix() else site,
        "model_name": release and f"gemma-2-{release[1]}{'-it' if release[2] == 'it' else ''}",
    }
    return JUMPRELU | {"d_in": width, "d_sae": latents, "metadata": metadata}


def _gemma_scope_2(file: Path) -> Config:
    with safe_open(file, "numpy") as arrays:
        names = arrays.keys()
        require("w_enc" in names, f"{file} lacks w_enc; name a GemmaScope 2 folder.")
        width, latents = arrays.get_slice("w_enc").get_shape()
    stated = _optional(file.with_name("config.json"))
    place = re.search(r"/(resid_post|mlp_out|attn_out|transcoder)\w*/layer_(\d+)", file.as_posix())
    release = re.search(r"gemma-scope-2-(\w+-(?:pt|it))", file.as_posix())
    model = stated.get("model_name") or (release and f"gemma-3-{release[1]}")
    site = stated.get("hf_hook_point_in") or (place and f"blocks.{place[2]}.hook_{place[1]}")
    metadata = {
        "hook_name": site,
        "model_name": model and model.replace("-v3", "-3").replace("270m-pt", "270m"),
    }
    return JUMPRELU | {"d_in": width, "d_sae": latents, "metadata": metadata}


def _sparsify(file: Path) -> Config:
    """sparsify always subtracts the decoder's bias first. sae-lens's converter seldom does."""
    stated, training = read_json(file.with_name(CONFIG)), _optional(file.parents[1] / "config.json")
    others = [name for name in ("transcode", "skip_connection", "signed") if stated.get(name)]
    if stated.get("activation") == "groupmax":
        others.append("groupmax")
    require(
        not others,
        f"{file.parent} was trained with {' and '.join(others)}. Name a plain TopK SAE.",
    )
    hook = file.parent.name if re.search(r"\b(layers|h)\.\d|embed", file.parent.name) else None
    return {
        "architecture": "topk",
        "k": stated["k"],
        "d_in": stated["d_in"],
        "d_sae": stated.get("num_latents") or stated["d_in"] * stated["expansion_factor"],
        "metadata": {"hook_name": hook, "model_name": training.get("model")},
    }


def _optional(file: Path) -> Config:
    return read_json(file) if file.is_file() else {}


SAE_LENS = Layout(WEIGHTS, lambda file: read_json(file.with_name(CONFIG)), (CONFIG,))
GEMMA_SCOPE = Layout("params.npz", _gemma_scope)
LAYOUTS = (
    SAE_LENS,
    GEMMA_SCOPE,
    Layout(
        "params.safetensors", _gemma_scope_2, ("config.json",), {"w_enc": "W_enc", "w_dec": "W_dec"}
    ),
    Layout(
        "sae.safetensors",
        _sparsify,
        (CONFIG, "../config.json"),
        {"encoder.weight": "W_enc", "encoder.bias": "b_enc"},
    ),
)


def locate(path: str | Path) -> tuple[Layout, Path]:
    """An SAE's layout and its file of weights, from its folder or from any file in it."""
    found = Path(path).expanduser().absolute()
    if found.suffix == ".npz" and found.is_file():
        return GEMMA_SCOPE, found
    for layout in LAYOUTS:
        folder = found.parent if found.name in (layout.weights, *layout.configs) else found
        if (folder / layout.weights).is_file():
            require(
                CONFIG not in layout.configs or (folder / CONFIG).is_file(),
                f"{path} is not an SAE: it lacks {CONFIG}.",
            )
            return layout, folder / layout.weights
    raise UserError(
        f"{path} is not an SAE; name the folder that holds its"
        f" {' or '.join(layout.weights for layout in LAYOUTS)}. Load other published kinds with"
        " sae.release and sae.id."
    )
