"""Find a model, and load it under TransformerLens."""

from __future__ import annotations

import gc
import json
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from weakref import WeakSet

from belief_lab.errors import UserError, require
from belief_lab.language import bridges, hub, weights
from belief_lab.language.hub import MODEL_FILES, hub_errors
from belief_lab.language.reader import Model
from belief_lab.language.tokens import start_token as start_token
from belief_lab.runs.outputs import is_output
from belief_lab.runs.stages import MANIFEST, Job, Source
from belief_lab.settings.common import UNKEYED

NATIVE_CONFIG = "bridge.json"
NATIVE_WEIGHTS = "bridge.safetensors"
CONFIG, ADAPTER = "config.json", "adapter_config.json"
_LOADED: WeakSet[Any] = WeakSet()


@dataclass(frozen=True)
class ModelSource(Source):
    gpus: int = field(default=1, metadata=UNKEYED)
    """Over which each process spreads its layers."""


def model_source(name: str | Path, gpus: int = 1) -> ModelSource:
    """A folder with the hash of its content, or a hub name with its revision. Loads no weights.

    The fingerprint of an adapter that is stored alone is its own, a plus sign, and its base's.
    """
    folder, config = Path(name).expanduser(), _own_config(name)
    if folder.is_dir():
        source = _folder_source(folder)
    else:
        source = ModelSource(str(name).partition("@")[0], config.parent.name)
    if config.name == ADAPTER:
        base = model_source(_base_name(config))
        fingerprint = f"{source.fingerprint}+{base.fingerprint}"
        source = ModelSource(source.location, fingerprint, source.stamps | base.stamps)
    return replace(source, gpus=gpus)


def _folder_source(folder: Path) -> ModelSource:
    files = sorted(
        file
        for file in folder.rglob("*")
        if file.suffix in MODEL_FILES
        and file.is_file()
        and file.name != MANIFEST  # holds the time that a stage took
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
        and not is_output(file, folder)
    )
    return ModelSource.of(folder, files)


def config_file(name: str | Path) -> Path:
    """A model's config on this machine, fetched if need be. A hub name may end in @REVISION."""
    config = _own_config(name)
    return _own_config(_base_name(config)) if config.name == ADAPTER else config


def _own_config(name: str | Path) -> Path:
    """The file that says what is stored under this name, which may be only an adapter."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        for file in (NATIVE_CONFIG, CONFIG, ADAPTER, "modules.json"):
            if (folder / file).is_file():
                return folder / file
        raise UserError(f"{name} holds no config.json; name a folder that save_pretrained wrote.")
    require(
        not (folder.exists() or folder.is_absolute() or str(name).startswith(".")),
        f"The model {name} is not a folder; name one that save_pretrained wrote, or a hub model.",
    )
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    repository, _, at = str(name).partition("@")
    with hub_errors(repository):
        try:
            return hub.cached_first(hf_hub_download, repository, CONFIG, revision=at or None)
        except EntryNotFoundError:
            return hub.cached_first(hf_hub_download, repository, ADAPTER, revision=at or None)


def _base_name(adapter: Path) -> str:
    """The model that an adapter's config says it was tuned from."""
    advice = "Set base_model_name_or_path there to the model that the adapter was tuned from."
    try:
        stated = json.loads(adapter.read_bytes())
        name, at = stated["base_model_name_or_path"].strip(), stated.get("revision")
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UserError(f"{adapter} names no base model. {advice}") from None
    if at and not Path(name).expanduser().is_dir():
        name = f"{name}@{at}"
    try:
        is_whole = bool(name) and _own_config(name).name == CONFIG
    except UserError as error:
        raise type(error)(f"The base model in {adapter} is not to be had. {error}") from None
    require(is_whole, f"{adapter} names {name!r}, which is not a whole model. {advice}")
    return name


def base_of(source: Source) -> Source:
    """The model that an adapter stored alone is applied to. Any other model is its own base."""
    _, is_adapter, fingerprint = source.fingerprint.partition("+")
    if not is_adapter:
        return source
    name = _base_name(_own_config(pinned(source)))
    folder = Path(name).expanduser()
    return Source(str(folder) if folder.is_dir() else name.partition("@")[0], fingerprint)


def hub_parts(source: Source) -> list[tuple[str, str]]:
    """The name and commit of each hub repository that a model is loaded from."""
    commits = {each.location: revision(each) for each in (source, base_of(source))}
    return [(name, commit) for name, commit in commits.items() if commit]


def pinned(source: Source) -> str:
    """The name under which `config_file` finds this very model."""
    return "@".join(filter(None, [source.location, revision(source)]))


def is_native(source: Source) -> bool:
    """Whether this is a transformer trained here on a known process: no tokenizer, no BOS."""
    return Path(source.location, NATIVE_CONFIG).is_file()


def revision(source: Source) -> str | None:
    """The hub revision to load, so that the weights are the ones that a stage's key names."""
    return None if Path(source.location).is_dir() else source.fingerprint.partition("+")[0]


def whereabouts(source: Source) -> tuple[str, str | None]:
    """The name and revision to load. A hub model that is wholly here is named by its folder.

    Given the hub's name, transformers would ask the network even then.
    """
    commit = revision(source)
    if commit and hub.is_downloaded(source.location, commit):
        folder = _own_config(pinned(source)).parent
        if not ((folder / ADAPTER).exists() and (folder / CONFIG).exists()):
            return str(folder), None
    return source.location, commit


@contextmanager
def loading(source: Source) -> Iterator[None]:
    """Load without progress bars, and explain files that cannot be loaded."""
    from safetensors import SafetensorError
    from transformers.utils import logging

    logging.disable_progress_bar()
    require(
        not Path(source.location, ADAPTER).is_file() or find_spec("peft"),
        f"{source.location} holds an adapter, which needs the package peft; install it.",
    )
    at = revision(source)
    here = at and hub.is_downloaded(source.location, at)
    try:
        yield
    except UserError:
        raise
    except (OSError, ValueError, SafetensorError) as error:
        if getattr(error, "errno", None):  # a failing machine, not a mistake
            raise
        cause = " ".join(str(error).split())[:300]
        hint = " Without a connection, run --prepare where there is one." if at and not here else ""
        raise UserError(f"The model {source.location} could not be loaded: {cause}{hint}") from None
    except RuntimeError as error:
        if "mismatched_sizes" not in str(error) and "state_dict" not in str(error):
            raise
        raise UserError(
            f"The weights of {source.location} do not have the names or shapes that its config"
            " gives. Save the whole model again with save_pretrained."
        ) from None


def load_config(source: Source) -> Any:
    """The Hugging Face config of a model, or of an adapter's base."""
    from transformers import AutoConfig

    with loading(source):
        return AutoConfig.from_pretrained(config_file(pinned(base_of(source))))


def load_tokenizer(source: Source) -> Any:
    """The model's own tokenizer, or None for a native model. Loads no weights."""
    if is_native(source):
        return None
    from transformers import AutoTokenizer

    base = base_of(source)
    name, at = whereabouts(source if base is source or _has_tokenizer(source) else base)
    with loading(source):
        tokenizer = AutoTokenizer.from_pretrained(name, revision=at)
    tokenizer.name_or_path = source.location
    require(
        len(tokenizer) > len(tokenizer.all_special_ids),
        f"The model {source.location} has no tokenizer; save one beside its weights.",
    )
    return tokenizer


def _has_tokenizer(source: Source) -> bool:
    from transformers.utils import cached_file

    name, at = whereabouts(source)
    try:
        return bool(cached_file(name, "tokenizer_config.json", revision=at))
    except OSError:
        return False


@dataclass
class _Keeper:
    """The last model that was loaded, if it fits in the room."""

    room: float = 0.0
    models: dict[tuple, Model] = field(default_factory=dict)


_KEEPER = _Keeper()


@contextmanager
def keeping_models(room: float) -> Iterator[None]:
    """Within this, the last model stays loaded if its weights take at most `room` bytes."""
    _KEEPER.room = room
    try:
        yield
    finally:
        _KEEPER.room = 0.0
        if _KEEPER.models:
            release_models()


def load_model(source: ModelSource, job: Job) -> Model:
    """The model on the job's device, or with its layers spread over GPUs of its own."""
    import torch

    key = source, job.device, job.precision
    if key in _KEEPER.models:
        return _KEEPER.models[key]
    release_models()
    dtype = torch.bfloat16 if job.precision == "bf16-mixed" else torch.float32
    if is_native(source):
        model = Model(_native_bridge(source, job.device, dtype), None)
    else:
        model = _pretrained(source, dtype, _placement(job, source.gpus))
    _LOADED.add(model.bridge)
    weight_bytes = sum(weight.nbytes for weight in model.bridge.original_model.parameters())
    if weight_bytes / source.gpus <= _KEEPER.room:
        _KEEPER.models[key] = model
    return model


def open_model(model: Any, tokenizer: Any = None) -> Model:
    """From a hub name, a folder, a loaded Hugging Face model or a TransformerLens bridge.

    A loaded model is read where it is, in its own precision, and is left as it was. A named one
    is loaded in float32, on the first GPU if there is one.
    """
    import torch
    from transformer_lens.model_bridge import TransformerBridge

    if isinstance(model, str | Path):
        job = Job(accelerator="cuda" if torch.cuda.is_available() else "cpu")
        model = load_model(model_source(model), job)
    if isinstance(model, Model):
        return model if tokenizer is None else replace(model, tokenizer=tokenizer)
    if isinstance(model, TransformerBridge):
        return Model(model, model.tokenizer if tokenizer is None else tokenizer, borrowed=model)
    network = bridges.unwrapped(model)
    if tokenizer is None:
        require(network.name_or_path, "This model was not loaded by name; give its tokenizer too.")
        tokenizer = load_tokenizer(model_source(network.name_or_path))
    return bridges.borrow(model, tokenizer)


def release_models() -> None:
    """Free each model that is out of use. A bridge refers to itself, so it would linger."""
    _KEEPER.models.clear()
    if _LOADED:
        import torch

        gc.collect()
        torch.cuda.empty_cache()


def _native_bridge(source: Source, device: str, dtype: Any) -> Any:
    import torch
    from safetensors.torch import load_file
    from transformer_lens.config import TransformerBridgeConfig
    from transformer_lens.model_bridge import TransformerBridge

    folder = Path(source.location)
    config = TransformerBridgeConfig(**json.loads((folder / NATIVE_CONFIG).read_bytes()))
    with torch.random.fork_rng(devices=[]), redirect_stdout(None):  # it announces its device
        bridge = TransformerBridge.boot_native(config, device=device, dtype=dtype)
    with loading(source):
        stored = load_file(folder / NATIVE_WEIGHTS)
        missing = [name for name in bridge.state_dict() if name not in stored]
        require(not missing, f"The files of {source.location} lack {weights.listed(missing)}.")
        bridge.load_state_dict(stored)
    return bridge.eval()


def _pretrained(source: Source, dtype: Any, placement: dict[str, Any]) -> Model:
    """TransformerLens chooses the class and its options; we see to the weights that it gets."""
    from transformer_lens.model_bridge.sources import transformers as lens

    base, config, missing = base_of(source), load_config(source), list[str]()

    def from_pretrained(name: str, **options: Any) -> Any:
        architecture = lens.determine_architecture_from_hf_config(config)
        kind = lens.get_hf_model_class_for_architecture(architecture)
        network = kind.from_pretrained(name, key_mapping=weights.RENAMED, **options)
        if base is not source:
            weights.add_adapter(network, *whereabouts(source))
        missing.extend(weights.check_loaded(network, source.location))
        weights.merge_adapters(network, source.location)
        return network

    overrides: dict[str, Any] = {"output_attentions": False}
    if getattr(config, "activation_function", None) == "gelu_new":
        overrides["activation_function"] = "gelu_pytorch_tanh"  # the same function, in one kernel
    name, at = whereabouts(base)
    with loading(source):
        bridge = bridges.boot(
            name,
            revision=at,
            dtype=dtype,
            tokenizer=load_tokenizer(source),
            hf_config_overrides=overrides,
            model_class=SimpleNamespace(from_pretrained=from_pretrained),
            **placement,
        )
    # The bridge changes the special tokens of the tokenizer it is given, so load another.
    return Model(bridge, load_tokenizer(source), missing=tuple(missing))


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
