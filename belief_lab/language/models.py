"""Find a model, and load it under TransformerLens."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

from belief_lab.errors import UserError, require
from belief_lab.language.reader import Model
from belief_lab.runs.outputs import is_output
from belief_lab.runs.stages import MANIFEST, Job, Source
from belief_lab.runs.store import read_json
from belief_lab.settings.common import UNKEYED

NATIVE_CONFIG = "bridge.json"
NATIVE_WEIGHTS = "bridge.safetensors"
BOOT = "transformer_lens.model_bridge.sources.transformers.source"
MODEL_FILES = (".json", ".safetensors", ".bin", ".model", ".txt", ".jinja")


class UnreachableError(UserError):
    """The hub did not hand over what was named: it is gated or missing, or there is no route."""


@dataclass(frozen=True)
class ModelSource(Source):
    gpus: int = field(default=1, metadata=UNKEYED)
    """Over which each process spreads its layers."""


def model_source(name: str | Path, gpus: int = 1) -> ModelSource:
    """A folder with the hash of its content, or a hub name with its revision. Loads no weights."""
    folder, config = Path(name).expanduser(), config_file(name)
    if not folder.is_dir():
        return ModelSource(str(name), config.parent.name, gpus=gpus)
    files = sorted(
        file
        for file in folder.rglob("*")
        if file.suffix in MODEL_FILES
        and file.is_file()
        and file.name != MANIFEST  # holds the time that a stage took
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
        and not is_output(file, folder)
    )
    return replace(ModelSource.of(folder, files), gpus=gpus)


def config_file(name: str | Path) -> Path:
    """A model's config on this machine, fetched from the hub if need be."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        for file in (NATIVE_CONFIG, "config.json", "modules.json"):
            if (folder / file).is_file():
                return folder / file
        raise UserError(f"{name} holds no config.json; name a folder that save_pretrained wrote.")
    require(
        not (folder.exists() or folder.is_absolute() or str(name).startswith(".")),
        f"The model {name} is not a folder; name one that save_pretrained wrote, or a hub model.",
    )
    from huggingface_hub import hf_hub_download

    with hub_errors(str(name)):
        return Path(hf_hub_download(str(name), "config.json"))


@contextmanager
def hub_errors(name: str, section: str = "") -> Iterator[None]:
    """Turn the hub's refusals into a message that says what to do."""
    import httpx
    from huggingface_hub import errors

    try:
        yield
    except errors.HFValidationError:
        raise UserError(f"{name!r} is neither a folder nor a hub name like owner/name.") from None
    except (
        errors.HfHubHTTPError,
        errors.EntryNotFoundError,
        errors.OfflineModeIsEnabled,
        httpx.TransportError,
    ) as error:
        sign_in = (
            f"accept its licence at https://huggingface.co/{section}{name}, then run"
            " `hf auth login` or set HF_TOKEN. A folder that holds a copy also works."
        )
        if isinstance(error, errors.GatedRepoError):
            raise UnreachableError(f"{name} is gated: {sign_in}") from None
        raise UnreachableError(
            f"{name} is not a folder, and could not be fetched from the Hugging Face hub."
            f" Check the name and the connection. If it is gated or private, {sign_in}"
        ) from None


def is_native(source: Source) -> bool:
    """Whether this is a transformer trained here on a known process: no tokenizer, no BOS."""
    return Path(source.location, NATIVE_CONFIG).is_file()


def revision(source: Source) -> str | None:
    """The hub revision to load, so that the weights are the ones that a stage's key names."""
    return None if Path(source.location).is_dir() else source.fingerprint


@contextmanager
def loading(source: Source) -> Iterator[None]:
    """Load without progress bars, and explain files that cannot be loaded."""
    from safetensors import SafetensorError
    from transformers.utils import logging

    logging.disable_progress_bar()
    try:
        yield
    except UserError:
        raise
    except (OSError, ValueError, SafetensorError) as error:
        if getattr(error, "errno", None):  # a failing machine, not a mistake
            raise
        cause = " ".join(str(error).split())[:300]
        raise UserError(f"The model {source.location} could not be loaded: {cause}") from None


def load_tokenizer(source: Source) -> Any:
    """The model's own tokenizer, or None for a native model. Loads no weights."""
    if is_native(source):
        return None
    from transformers import AutoTokenizer

    with loading(source):
        tokenizer = AutoTokenizer.from_pretrained(source.location, revision=revision(source))
    require(
        len(tokenizer) > len(tokenizer.all_special_ids),
        f"The model {source.location} has no tokenizer; save one beside its weights.",
    )
    return tokenizer


def start_token(tokenizer: Any) -> int:
    """BOS; for a model without one, such as Qwen2, the token that separates its documents."""
    token = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
    require(token is not None, "The model's tokenizer has neither a BOS nor an EOS token.")
    return int(token)


def load_model(source: ModelSource, job: Job) -> Model:
    """The model on the job's device, or with its layers spread over GPUs of its own."""
    import torch
    from transformer_lens.model_bridge import TransformerBridge

    dtype = torch.bfloat16 if job.precision == "bf16-mixed" else torch.float32
    if is_native(source):
        from safetensors.torch import load_file
        from transformer_lens.config import TransformerBridgeConfig

        folder = Path(source.location)
        config = TransformerBridgeConfig(**read_json(folder / NATIVE_CONFIG))
        with torch.random.fork_rng(devices=[]), redirect_stdout(None):  # it announces its device
            bridge = TransformerBridge.boot_native(config, device=job.device, dtype=dtype)
        bridge.load_state_dict(load_file(folder / NATIVE_WEIGHTS))
        return Model(bridge.eval(), None)
    placement = _placement(job, source.gpus)
    # For a multimodal model TransformerLens would run pip, which can replace torch. We read text.
    with loading(source), patch(f"{BOOT}.load_modality_processor", lambda *_: None):
        bridge = TransformerBridge.boot_transformers(
            source.location,
            revision=revision(source),
            dtype=dtype,
            tokenizer=load_tokenizer(source),
            hf_config_overrides={"output_attentions": False, **_fused_gelu(source)},
            **placement,
        )
    # The bridge changes the special tokens of the tokenizer it is given, so load another.
    return Model(bridge.eval(), load_tokenizer(source))


def _fused_gelu(source: Source) -> dict[str, str]:
    """GPT-2's GELU as one kernel in place of eight: the same function, in less time."""
    slow = read_json(config_file(source.location)).get("activation_function") == "gelu_new"
    return {"activation_function": "gelu_pytorch_tanh"} if slow else {}


def _placement(job: Job, gpus: int) -> dict[str, Any]:
    import torch

    if gpus == 1:
        return {"device": job.device}
    mine = range(job.local_rank * gpus, (job.local_rank + 1) * gpus)
    visible = torch.cuda.device_count() if job.accelerator == "cuda" else 0
    require(
        mine.stop <= visible,
        f"Spreading the model over {gpus} GPUs for each process needs {mine.stop} of them, and"
        f" {visible} are in use. Lower the model's `gpus` or trainer.devices.",
    )
    room = {gpu: torch.cuda.mem_get_info(gpu)[0] for gpu in mine}
    return {"device_map": "balanced", "max_memory": room}
