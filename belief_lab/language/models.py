"""Find a model, load it under TransformerLens, and read it no further than is needed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from belief_lab.errors import UserError, require
from belief_lab.runs.stages import Job, Source
from belief_lab.runs.store import digest, read_json

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

NATIVE_CONFIG = "bridge.json"
NATIVE_WEIGHTS = "bridge.safetensors"
FINAL = "unembed.hook_in"
"""The hook after the final norm."""
MODEL_FILES = (".json", ".safetensors", ".bin", ".model", ".txt", ".jinja")
VOCABULARY_BLOCK = 16_384


class UnreachableError(UserError):
    """The hub did not hand over what was named: it is gated or missing, or there is no route."""


def model_source(name: str | Path) -> Source:
    """A folder with the hash of its content, or a hub name with its revision. Loads no weights."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        return Source(str(name), config_file(name).parent.name)
    config_file(name)
    files = sorted(
        file
        for file in folder.rglob("*")
        if file.suffix in MODEL_FILES
        and file.is_file()
        and file.name != "stage.json"  # holds the time that a stage took
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
    )
    return Source(str(folder.resolve()), digest(*files))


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


class _Reached(Exception):
    """Ends a forward pass at the last hook that is wanted."""


@dataclass(frozen=True)
class Model:
    """A causal language model with unprocessed weights.

    Tokens are (batch, position), padded on the right with any valid token: no real position
    attends to the padding. Activations come back in float32 on the model's device.
    """

    bridge: Any
    tokenizer: Any

    @property
    def width(self) -> int:
        return int(self.bridge.cfg.d_model)

    @property
    def vocabulary(self) -> int:
        return int(self.bridge.unembed.W_U.shape[1])

    @property
    def layers(self) -> int:
        return int(self.bridge.cfg.n_layers)

    @property
    def context(self) -> int:
        return int(self.bridge.cfg.n_ctx)

    @property
    def device(self) -> str:
        return str(self.bridge.cfg.device or "cpu")

    def residuals(self, tokens: Tensor | np.ndarray, site: str) -> Tensor:
        """(batch, position, width) at a hook; nothing after it runs."""
        return self.read(tokens, [site])[0]

    def read(self, tokens: Tensor | np.ndarray, sites: list[str], **inputs: Any) -> list[Tensor]:
        """Activations at each hook, from one pass that stops once it has them all."""
        import torch

        found: dict[str, Tensor] = {}

        def keeper(site: str) -> Callable[..., None]:
            def keep(activations: Tensor, hook: Any) -> None:
                found[site] = activations.to(self.device, torch.float32, copy=True)
                if len(found) == len(set(sites)):
                    raise _Reached

            return keep

        tokens = torch.as_tensor(tokens).to(self.device, torch.long)
        require(
            tokens.shape[1] <= self.context,
            f"The model reads {self.context} tokens at most, not {tokens.shape[1]}; use fewer.",
        )
        inputs = inputs or {"use_cache": False}
        with torch.no_grad(), suppress(_Reached), self._hooked({s: keeper(s) for s in sites}):
            self.bridge(tokens, return_type=None, **inputs)
        missing = [site for site in sites if site not in found]
        require(not missing, f"This model never reaches {', '.join(missing)}; name another site.")
        return [found[site] for site in sites]

    @contextmanager
    def editing(self, site: str, edit: Callable[[Tensor], Tensor]) -> Iterator[None]:
        """Within this, every pass goes on from `edit(activations)`, which sees float32."""

        def replace(activations: Tensor, hook: Any) -> Tensor:
            return edit(activations.float().to(self.device)).to(activations)

        with self._hooked({site: replace}):
            yield

    def logits(
        self, hidden: Tensor | np.ndarray, columns: Tensor | np.ndarray | None = None
    ) -> Tensor:
        """Soft-capped float32 logits of (rows, width): (rows, vocabulary) or (rows, columns)."""
        import torch

        weight = self.bridge.unembed.W_U.T.detach()
        bias = self.bridge.unembed.b_U.detach()
        if columns is not None:
            columns = torch.as_tensor(columns).to(weight.device, torch.long)
            weight, bias = weight[columns], bias[columns]
        hidden = torch.as_tensor(hidden).to(weight.device, torch.float32)
        block = len(weight) if weight.dtype == torch.float32 else VOCABULARY_BLOCK
        parts = [
            torch.nn.functional.linear(hidden, w.float(), b.float())
            for w, b in zip(weight.split(block), bias.split(block), strict=True)
        ]
        logits = parts[0] if len(parts) == 1 else torch.cat(parts, dim=-1)
        return self.bridge.adapter.apply_output_logits_transform(logits).to(self.device)

    @contextmanager
    def _hooked(self, hooks: dict[str, Callable[..., Any]]) -> Iterator[None]:
        for site in hooks:
            require(
                self.bridge.get_hook_point(site) is not None,
                f"The model has no hook {site}; its blocks run from 0 to {self.layers - 1}.",
            )
        with self.bridge.hooks(fwd_hooks=list(hooks.items())):
            yield


def load_model(source: Source, job: Job, gpus: int = 1) -> Model:
    """The model on the job's device, or with its layers spread over `gpus` GPUs of its own."""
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
    placement = _placement(job, gpus)
    with loading(source):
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
