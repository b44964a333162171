"""A stage: a function whose files are cached under a key that covers all it is given.

    @stage("name", version=1)
    def build(job: Job, *, settings: SomeSettings, earlier: Stage) -> None: ...

    done = run.stage(build, settings=config.some, earlier=other)

Arguments are dataclasses, plain values, earlier stages and `Source`s; their annotations are
used to pass them to other processes as JSON.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np

from belief_lab.runs.store import PARTIAL, is_whole, read_arrays, read_json, write_json

Item = TypeVar("Item")
Parallel = Literal["no", "ddp", "shards"]

FORMAT_VERSION = 1
MANIFEST = "stage.json"
RESUME = "resume"


@dataclass(frozen=True)
class Source:
    """A user's file or a model. Only its fingerprint enters a key, so it may be moved."""

    location: str
    fingerprint: str


@dataclass(frozen=True)
class Stage:
    """A finished stage."""

    name: str
    key: str
    path: Path

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        return read_arrays(self.path / f"{name}.safetensors")

    def json(self, name: str) -> Any:
        return read_json(self.path / f"{name}.json")


@dataclass(frozen=True)
class Job:
    """Where a stage writes, and which of its processes this is."""

    path: Path
    logs: Path
    """This stage's TensorBoard folder."""
    seed: int
    accelerator: Literal["cpu", "cuda"] = "cpu"
    precision: Literal["32-true", "bf16-mixed"] = "32-true"
    rank: int = 0
    local_rank: int = 0
    world_size: int = 1
    num_nodes: int = 1

    @property
    def device(self) -> str:
        return f"cuda:{self.local_rank}" if self.accelerator == "cuda" else "cpu"

    def rng(self, *purpose: str | int) -> np.random.Generator:
        """A generator of its own for each purpose, whatever the rank or the order of calls."""
        return np.random.default_rng(derive_seed(self.seed, *purpose))

    def to_do(self, items: Iterable[Item], file: Callable[[Item], Path]) -> list[Item]:
        """This rank's share of the items, less those whose file is already whole."""
        mine = list(items)[self.rank :: self.world_size]
        return [item for item in mine if not is_whole(file(item))]


def derive_seed(seed: int, *purpose: str | int) -> int:
    text = "/".join(map(str, (seed, *purpose)))
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:7])


@dataclass(frozen=True)
class Recipe:
    """A stage's function and how it is run."""

    build: Callable[..., None]
    name: str
    version: int
    parallel: Parallel
    seeded: bool

    def key(self, seed: int, precision: str, arguments: Mapping[str, Any]) -> str:
        covered = [self.name, self.version, seed if self.seeded else None, precision, arguments]
        text = json.dumps(covered, sort_keys=True, default=_for_key)
        return hashlib.sha256(text.encode()).hexdigest()[:16]


def stage(
    name: str, *, version: int, parallel: Parallel = "no", seeded: bool = True
) -> Callable[[Callable[..., None]], Recipe]:
    """Declare a stage. Raise `version` whenever a change of code changes what it writes.

    On several devices, a `ddp` stage runs as one Lightning process group, a `shards` stage as
    independent processes that divide the work with `Job.to_do`, and any other in one process.
    """
    return lambda build: Recipe(build, name, version, parallel, seeded)


def _for_key(value: Any) -> Any:
    if isinstance(value, Stage):
        return value.key
    if isinstance(value, Source):
        return value.fingerprint
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    raise TypeError(f"{type(value).__name__} cannot be part of a stage's key")


def seal(path: Path, seconds: float) -> None:
    """Mark a stage as finished, recording the size of each of its files."""
    for scratch in path.rglob(f"*{PARTIAL}"):
        scratch.unlink()
    files = {
        file.relative_to(path).as_posix(): file.stat().st_size
        for file in sorted(path.rglob("*"))
        if file.is_file()
    }
    write_json(
        path / MANIFEST, {"format_version": FORMAT_VERSION, "seconds": seconds, "files": files}
    )


def unseal_if_damaged(path: Path) -> list[str]:
    """Remove files whose size has changed, so that the stage rebuilds them; return their names."""
    if not is_whole(path / MANIFEST):
        (path / MANIFEST).unlink(missing_ok=True)
        return []
    damaged = [
        name
        for name, size in read_json(path / MANIFEST)["files"].items()
        if not (path / name).is_file() or (path / name).stat().st_size != size
    ]
    for name in [*damaged, MANIFEST] if damaged else []:
        (path / name).unlink(missing_ok=True)
    return damaged
