"""The Hugging Face hub. What this machine has already is used without asking the network.

So a node without a connection does not wait for one, and a new commit does not restart a run.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from belief_lab.errors import UserError

MODEL_FILES = (".json", ".safetensors", ".bin", ".model", ".txt", ".jinja")
OTHER_FORMATS = ("onnx", "openvino", "coreml", "original", "metal", "consolidated")


class UnreachableError(UserError):
    """The hub did not hand over what was named: it is gated or missing, or there is no route."""


@contextmanager
def hub_errors(name: str, section: str = "") -> Iterator[None]:
    """Turn the hub's refusals into a message that says what to do."""
    from huggingface_hub import errors
    from huggingface_hub.utils import httpx

    try:
        yield
    except errors.HFValidationError:
        raise UserError(f"{name!r} is neither a folder nor a hub name like owner/name.") from None
    except errors.RevisionNotFoundError:
        raise UserError(f"{name} has no such revision; name a branch, tag or commit.") from None
    except (errors.EntryNotFoundError, httpx.HTTPError, ConnectionError) as error:
        sign_in = (
            f"accept its licence at https://huggingface.co/{section}{name}, then run"
            " `hf auth login` or set HF_TOKEN. A folder that holds a copy also works."
        )
        if isinstance(error, errors.GatedRepoError):
            raise UnreachableError(f"{name} is gated: {sign_in}") from None
        raise UnreachableError(
            f"{name} is not a folder, and could not be fetched from the Hugging Face hub. Check"
            " the name and the connection; without one, first run the same command with --prepare"
            f" on a machine that has one. If it is gated or private, {sign_in}"
        ) from None


def cached_first(download: Callable[..., Any], repository: str, name: str, **options: Any) -> Path:
    """A file through `hf_hub_download`. The cache also knows which files do not exist."""
    from huggingface_hub import _CACHED_NO_EXIST, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    whole = PurePosixPath(options.get("subfolder") or "", name).as_posix()
    cached = try_to_load_from_cache(repository, whole, revision=options.get("revision"))
    if cached is _CACHED_NO_EXIST:
        raise EntryNotFoundError(whole)
    return Path(cached or download(repo_id=repository, filename=name, **options))


def commit_of(file: Path) -> str | None:
    """Of a file in the hub's cache."""
    return next((f.name for f in file.parents if f.parent.name == "snapshots"), None)


def download_model(name: str, commit: str) -> None:
    from huggingface_hub import list_repo_files, snapshot_download

    if not is_downloaded(name, commit):
        with hub_errors(name):
            wanted = _needed(list_repo_files(name, revision=commit))
            snapshot_download(name, revision=commit, allow_patterns=wanted)


def is_downloaded(name: str, commit: str) -> bool:
    """Whether the cache has the model's list of files, and each of them that loading needs."""
    from huggingface_hub import get_cached_repo_tree, try_to_load_from_cache
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    try:
        files = _needed(file.path for file in get_cached_repo_tree(name, revision=commit))
    except CachedRepoTreeNotFoundError:
        return False
    return all(isinstance(try_to_load_from_cache(name, f, revision=commit), str) for f in files)


def _needed(files: Iterable[str]) -> list[str]:
    """Repositories often hold the weights several times over."""
    own = [f for f in files if f.endswith(MODEL_FILES) and not f.startswith(OTHER_FORMATS)]
    safe = {PurePosixPath(f).parent for f in own if f.endswith(".safetensors")}
    return [f for f in own if not (f.endswith(".bin") and PurePosixPath(f).parent in safe)]
