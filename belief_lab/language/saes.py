"""Load pretrained SAEs, refuse those made for something else, and store any SAE in one form."""

from __future__ import annotations

import re
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array, vstack

from belief_lab.errors import UserError, require
from belief_lab.language.models import hub_errors
from belief_lab.language.sites import Site
from belief_lab.runs.files import as_arrays
from belief_lab.runs.stages import Source, Stage
from belief_lab.runs.store import is_whole, read_json

if TYPE_CHECKING:
    from sae_lens import SAE

CONFIG, WEIGHTS, GEMMA_SCOPE = "cfg.json", "sae_weights.safetensors", "params.npz"
GEMMA_SCOPE_ARRAYS = ("W_enc", "W_dec", "b_enc", "b_dec", "threshold")
ARCHITECTURES = ("standard", "gated", "topk", "jumprelu")
"""Those whose reconstruction is a sum of decoder rows, on which the whole method rests."""
ENCODED_VALUES = 1 << 22


@dataclass(frozen=True)
class Decoder:
    """latents @ decoder + bias is the reconstruction."""

    decoder: np.ndarray
    bias: np.ndarray


class Sae(Stage):
    """sae-lens's own files, and the decoder."""

    decoder = as_arrays(Decoder)


@dataclass(frozen=True)
class Claims:
    """What an SAE says it was made for; None where it does not say."""

    width: int
    latents: int
    site: str | None = None
    model: str | None = None
    model_fingerprint: str | None = None
    centred: bool = False
    """Whether the model's weights were processed in the way that changes its residual stream."""

    @classmethod
    def of(cls, config: dict[str, Any]) -> Claims:
        """From a sae-lens config; before version 6 its metadata stood at the top level."""
        stated = config | (config.get("metadata") or {})
        processing = stated.get("model_from_pretrained_kwargs") or {}
        return cls(
            int(stated["d_in"]),
            int(stated["d_sae"]),
            stated.get("hook_name") or stated.get("hook_point"),
            stated.get("model_name"),
            stated.get("model_fingerprint"),
            bool(processing.get("center_writing_weights")),
        )

    def check(self, source: Source, site: Site, width: int, copy_of: str | None = None) -> None:
        require(
            self.width == width,
            f"The SAE reads vectors of width {self.width}, and the model's have {width}."
            " Name an SAE made for this model.",
        )
        require(
            self.site is None or _depth(self.site) == site.depth,
            f"The SAE was made for {self.site}, and model.site is {site}. Make them agree.",
        )
        require(
            not self.centred,
            "The SAE was made on processed weights (center_writing_weights), which change the"
            " residual stream. Name one made on unprocessed weights, or train one here.",
        )
        hint = " If this is a copy of it, set model.copy_of to its name."
        require(
            self._is_for(source, copy_of),
            f"The SAE was made for the model {self.model}, not {source.location}."
            + (hint if Path(source.location).is_dir() else " Name an SAE made for this model."),
        )

    def _is_for(self, source: Source, copy_of: str | None) -> bool:
        if self.model is None or self.model_fingerprint == source.fingerprint:
            return True
        if self.model_fingerprint and Path(self.model).is_absolute() and not copy_of:
            return False  # trained here on a folder, whose content was different
        return _short_name(self.model) == _short_name(copy_of or source.location)


def _short_name(model: str) -> str:
    name = model.rstrip("/").rpartition("/")[2].lower()
    return {"gpt2-small": "gpt2"}.get(name, name)


def _depth(hook: str) -> float | None:
    """Of a residual hook, under any of the names that SAEs give it."""
    if found := re.fullmatch(r"blocks\.(\d+)\.hook_(?:resid_(pre|mid|post)|(in|out))", hook):
        return Site(int(found[1]), found[2] or {"in": "pre", "out": "post"}[found[3]]).depth
    if found := re.fullmatch(r"(?:\w+\.)*(?:layers|h)\.(\d+)", hook):
        return Site(int(found[1])).depth
    return None


def _locate(path: str | Path) -> Path:
    """A sae-lens folder, or an .npz file."""
    found = Path(path).expanduser().absolute()
    if found.name in (CONFIG, WEIGHTS):
        found = found.parent
    if (found / CONFIG).is_file() and (found / WEIGHTS).is_file():
        return found
    file = found / GEMMA_SCOPE if found.is_dir() else found
    require(
        file.suffix == ".npz" and file.is_file(),
        f"{path} is not an SAE; name a folder with {CONFIG} and {WEIGHTS}, or a {GEMMA_SCOPE}.",
    )
    return file


def sae_source(path: str | Path) -> Source:
    found = _locate(path)
    files = [found / CONFIG, found / WEIGHTS] if found.is_dir() else [found]
    return Source.of(found, files)


def read_claims(path: str | Path) -> Claims:
    """What a stored SAE was made for, without loading it."""
    found = _locate(path)
    try:
        if found.is_file():
            return _gemma_scope_claims(found)
        require(is_whole(found / WEIGHTS), f"{found / WEIGHTS} is damaged; copy it again.")
        return Claims.of(read_json(found / CONFIG))
    except UserError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, EOFError, zipfile.BadZipFile):
        raise UserError(f"{found} is damaged, or is not an SAE; copy it again.") from None


def _gemma_scope_claims(file: Path) -> Claims:
    """The file holds only arrays, but the folders it is published in name its model and site."""
    with np.load(file, allow_pickle=False) as arrays:
        missing = [name for name in GEMMA_SCOPE_ARRAYS if name not in arrays]
        require(not missing, f"{file} lacks {', '.join(missing)}; name a GemmaScope params.npz.")
        (width,), (latents,) = arrays["b_dec"].shape, arrays["b_enc"].shape
    layer = re.search(r"/layer_(\d+)/", file.as_posix())
    release = re.search(r"gemma-scope-(\d+b)-(pt|it)-(res|mlp|att)", file.as_posix())
    hook = {"res": "hook_resid_post", "mlp": "hook_mlp_out", "att": "attn.hook_z"}
    return Claims(
        width,
        latents,
        layer and f"blocks.{layer[1]}.{hook[release[3] if release else 'res']}",
        release and f"gemma-2-{release[1]}{'-it' if release[2] == 'it' else ''}",
    )


def load_sae(path: str | Path, device: str = "cpu") -> SAE:
    """A sae-lens folder or a GemmaScope file, in float32."""
    import torch
    from sae_lens import SAE

    found = _locate(path)
    try:
        if found.is_dir():
            return SAE.load_from_disk(found, device=device, dtype="float32")
        claims = read_claims(found)
        config = {"architecture": "jumprelu", "d_in": claims.width, "d_sae": claims.latents}
        metadata = {"hook_name": claims.site, "model_name": claims.model}
        sae = SAE.from_dict(config | {"apply_b_dec_to_input": False, "metadata": metadata})
        with np.load(found, allow_pickle=False) as arrays:
            sae.load_state_dict({n: torch.from_numpy(arrays[n]) for n in GEMMA_SCOPE_ARRAYS})
    except (ValueError, KeyError, TypeError, RuntimeError, zipfile.BadZipFile) as error:
        cause = " ".join(str(error).split())[:300]
        raise UserError(f"The SAE {path} could not be loaded: {cause}") from None
    return sae.to(device)


def fetch_sae(release: str, sae_id: str) -> SAE:
    from sae_lens import SAE
    from sae_lens.loading.pretrained_saes_directory import get_repo_id_and_folder_name

    try:
        with hub_errors(get_repo_id_and_folder_name(release, sae_id)[0]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "\nThis SAE has non-empty")  # `Claims` checks it
            return SAE.from_pretrained(release, sae_id)
    except UserError:
        raise
    except ValueError as error:
        raise UserError(f"sae.release and sae.id name no SAE: {error}") from None


def export_sae(sae: SAE, out: Sae) -> None:
    import torch

    require(
        sae.cfg.architecture() in ARCHITECTURES and sae.cfg.normalize_activations == "none",
        f"The SAE is a {sae.cfg.architecture()} with normalize_activations"
        f" {sae.cfg.normalize_activations}, so its output is not a sum of decoder rows."
        f" Name one of {', '.join(ARCHITECTURES)} with any scaling folded into its weights.",
    )
    require(
        all(torch.isfinite(weights).all() for weights in sae.parameters()),
        "The SAE's weights hold NaN or infinity. Name another, or lower sae.learning_rate.",
    )
    decoder = sae.W_dec.detach()
    if getattr(sae.cfg, "rescale_acts_by_decoder_norm", False):
        decoder = torch.nn.functional.normalize(decoder, dim=1)
    sae.save_model(out.path)
    out.decoder.write(Decoder(decoder.cpu().numpy(), sae.b_dec.detach().cpu().numpy()))


def encode(sae: SAE, activations: np.ndarray) -> csr_array:
    """(rows, width) as sparse latents, (rows, latents)."""
    import torch

    parts = []
    with torch.no_grad():
        for batch in torch.from_numpy(activations).split(max(1, ENCODED_VALUES // sae.cfg.d_sae)):
            latents = sae.encode(batch.to(sae.device))
            require(
                torch.isfinite(latents.sum()),
                "The SAE's latents overflow on these activations; name one made for this model.",
            )
            where = latents.nonzero(as_tuple=True)
            places = tuple(axis.int().cpu().numpy() for axis in where)
            parts.append(csr_array((latents[where].cpu().numpy(), places), shape=latents.shape))
    return vstack(parts, format="csr")
