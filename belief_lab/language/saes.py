"""Load any SAE, store it in one form, and encode with it."""

from __future__ import annotations

import posixpath
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import SafetensorError, safe_open
from scipy.sparse import csr_array, vstack

from belief_lab.errors import UserError, require
from belief_lab.language import hub, sae_registry
from belief_lab.language.sae_layouts import CONFIG, LAYOUTS, SAE_LENS, locate
from belief_lab.language.sae_origin import SaeOrigin, flat
from belief_lab.language.sae_registry import Entry
from belief_lab.language.wiring import replacing
from belief_lab.runs.files import as_arrays
from belief_lab.runs.stages import Source, Stage
from belief_lab.runs.store import is_whole, read_json

if TYPE_CHECKING:
    from sae_lens import SAE
    from torch import Tensor

ARCHITECTURES = ("standard", "gated", "topk", "jumprelu", "matching_pursuit")
"""Those whose reconstruction is a sum of decoder rows, on which the whole method rests."""
PROCESSING = "model_from_pretrained_kwargs"
ENCODED_VALUES = {"cpu": 1 << 22, "cuda": 1 << 26}


@dataclass(frozen=True)
class Decoder:
    """latents @ decoder + bias is the reconstruction."""

    decoder: np.ndarray
    bias: np.ndarray


@dataclass(frozen=True)
class Normalising:
    """What is done to each row before an SAE's weights see it."""

    kind: str = "none"
    centred: bool = False
    """An SAE made on centred weights saw each row less the mean of its own entries."""

    @classmethod
    def of(cls, config: dict[str, Any]) -> Normalising:
        processing = flat(config).get(PROCESSING) or {}
        return cls(config["normalize_activations"], bool(processing.get("center_writing_weights")))

    def measure(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's shift and scale, both (rows, 1): the weights see (row − shift) / scale."""
        means = rows.mean(1, keepdims=True)
        shift = means if self.centred or self.kind == "layer_norm" else np.zeros_like(means)
        if self.kind == "layer_norm":
            return shift, rows.std(1, ddof=1, keepdims=True) + 1e-5
        if self.kind == "constant_norm_rescale":
            return shift, np.sqrt(np.square(rows - shift).mean(1, keepdims=True))
        return shift, np.ones_like(shift)


class Sae(Stage):
    """sae-lens's own files, and the decoder."""

    decoder = as_arrays(Decoder)

    @property
    def config(self) -> dict[str, Any]:
        return flat(read_json(self.path / CONFIG))


def sae_source(path: str | Path) -> Source:
    layout, weights = locate(path)
    configs = [file for name in layout.configs if (file := weights.parent / name).is_file()]
    return Source.of(weights.parent, [*configs, weights]) if configs else Source.of(weights)


def read_origin(path: str | Path) -> SaeOrigin:
    """What a stored SAE was made for, without loading it."""
    layout, weights = locate(path)
    whole = weights.suffix == ".npz" or is_whole(weights)
    require(whole, f"{weights} is damaged; copy it again.")
    try:
        return SaeOrigin.of(layout.describe(weights))
    except UserError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, EOFError, zipfile.BadZipFile):
        raise UserError(f"{path} is damaged, or is not an SAE; copy it again.") from None


def load_sae(path: str | Path, device: str = "cpu", entry: Entry | None = None) -> SAE:
    """An SAE in any of the layouts, in float32, with what sae-lens's list adds to its files."""
    import torch
    from sae_lens import SAE
    from sae_lens.loading.pretrained_sae_loaders import sae_lens_disk_loader
    from safetensors.torch import load_file

    layout, file = locate(path)
    overrides = (entry.overrides if entry else {}) | {"dtype": "float32"}

    def converter(folder: Path, device: str, **_: Any) -> Any:
        return sae_lens_disk_loader(folder, device, overrides)

    with _loading(str(path)):
        if layout is SAE_LENS:
            return _listed(SAE.load_from_disk(file.parent, converter=converter).to(device), entry)
        sae = SAE.from_dict(layout.describe(file))
        arrays = dict(np.load(file)) if file.suffix == ".npz" else load_file(file)
        if "encoder.weight" in arrays:
            arrays["encoder.weight"] = arrays["encoder.weight"].T
        renamed = {layout.renamed.get(name, name): array for name, array in arrays.items()}
        sae.load_state_dict({name: torch.as_tensor(renamed[name]) for name in sae.state_dict()})
    if sae.cfg.metadata.hook_name == "hook_embed":  # made before Gemma scales its embeddings
        sae.fold_activation_norm_scaling_factor(sae.cfg.d_in**-0.5)
    return _listed(sae.to(device), entry)


def fetch_sae(release: str, sae_id: str, revision: str | None = None) -> SAE:
    """A release that sae-lens lists, or a folder of any hub repository in one of the layouts."""
    from sae_lens import SAE
    from sae_lens.loading import pretrained_sae_loaders as loaders

    entry, fetched = sae_registry.named(release, sae_id), list[Path]()
    repository, original = entry.repository if entry else release, loaders.hf_hub_download

    def download(repo_id: str, filename: str, **options: Any) -> str:
        """All files come from the commit of the first."""
        options["revision"] = hub.commit_of(fetched[0]) if fetched else revision
        fetched.append(hub.cached_first(original, repo_id, filename, **options))
        return str(fetched[-1])

    def shapes(repo_id: str, filename: str) -> dict[str, list[int]]:
        """sae-lens's own always asks the network."""
        with safe_open(download(repo_id, filename), "numpy") as arrays:
            names = arrays.keys()
            return {name: arrays.get_slice(name).get_shape() for name in names}

    with (
        _loading(f"{release} {sae_id}"),
        hub.hub_errors(repository),
        # sae-lens has no option for a revision, or for using the cache without the network.
        replacing(loaders, "hf_hub_download", download),
        replacing(loaders, "get_safetensors_tensor_shapes", shapes),
    ):
        if entry:
            sae = _listed(SAE.from_pretrained(entry.release, entry.id), entry)
        else:
            sae = load_sae(_fetch_folder(download, repository, sae_id))
    sae.cfg.metadata.repository = repository
    sae.cfg.metadata.revision = hub.commit_of(fetched[0]) if fetched else None
    return sae


def _fetch_folder(download: Callable[[str, str], str], repository: str, folder: str) -> str:
    from huggingface_hub.errors import EntryNotFoundError

    for layout in LAYOUTS:
        with suppress(EntryNotFoundError):
            weights = download(repository, posixpath.normpath(f"{folder}/{layout.weights}"))
            for name in layout.configs:
                with suppress(EntryNotFoundError):
                    download(repository, posixpath.normpath(f"{folder}/{name}"))
            return weights
    raise EntryNotFoundError(folder)


def _listed(sae: SAE, entry: Entry | None) -> SAE:
    if entry:
        metadata = sae.cfg.metadata
        metadata.model_name, metadata.neuronpedia_id = entry.model, entry.neuronpedia
        metadata[PROCESSING] = entry.overrides.get(PROCESSING) or metadata[PROCESSING]
        if entry.scale and sae.cfg.normalize_activations == "expected_average_only_in":
            sae.fold_activation_norm_scaling_factor(entry.scale)
    return sae


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():  # both are about what `Normalising` and the export handle
            warnings.filterwarnings("ignore", "\nThis SAE has non-empty|norm_scaling_factor not")
            yield
    except UserError:
        raise
    except (
        ValueError,
        KeyError,
        TypeError,
        RuntimeError,
        SafetensorError,
        zipfile.BadZipFile,
    ) as error:
        cause = " ".join(str(error).split())[:300]
        raise UserError(f"The SAE {name} could not be loaded: {cause}") from None


def export_sae(sae: SAE, out: Sae) -> None:
    import torch

    require(
        sae.cfg.architecture() in ARCHITECTURES,
        f"The SAE is of the kind {sae.cfg.architecture()}, so its output is not a sum of decoder"
        f" rows with weights of one sign. Name one of {', '.join(ARCHITECTURES)}.",
    )
    require(
        sae.cfg.normalize_activations in ("none", "layer_norm", "constant_norm_rescale"),
        f"The SAE was trained on rescaled inputs ({sae.cfg.normalize_activations}), and its files"
        " do not say how. If by one factor, give it as sae.input_scale: 1 if its weights hold it.",
    )
    require(
        all(torch.isfinite(weights).all() for weights in sae.parameters()),
        "The SAE's weights hold NaN or infinity. Name another, or lower sae.learning_rate.",
    )
    for weights in sae.parameters():
        weights.data = weights.data.contiguous()
    decoder = sae.W_dec.detach()
    if getattr(sae.cfg, "rescale_acts_by_decoder_norm", False):
        decoder = torch.nn.functional.normalize(decoder, dim=1)
    sae.save_model(out.path)
    out.decoder.write(Decoder(decoder.cpu().numpy(), sae.b_dec.detach().cpu().numpy()))


def encode(sae: SAE, activations: np.ndarray | Tensor) -> csr_array:
    """(rows, width) as sparse latents, (rows, latents)."""
    import torch

    rows, parts = torch.as_tensor(activations), []
    if Normalising.of(sae.cfg.to_dict()).centred:
        rows = rows - rows.mean(1, keepdim=True)
    with torch.no_grad():
        for batch in rows.split(max(1, ENCODED_VALUES[sae.device.type] // sae.cfg.d_sae)):
            latents = sae.encode(batch.to(sae.device))
            require(
                torch.isfinite(latents.sum()),
                "The SAE's latents overflow on these activations; name one made for this model.",
            )
            where = latents.nonzero(as_tuple=True)
            places = tuple(axis.int().cpu().numpy() for axis in where)
            parts.append(csr_array((latents[where].cpu().numpy(), places), shape=latents.shape))
    return vstack(parts, format="csr")
