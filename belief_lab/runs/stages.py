"""A stage: a function whose files are cached under a key that covers all that makes them.

    @stage("counts")
    def count(job: Job, out: Counts, *, settings: SomeSettings, tokens: Tokens) -> None: ...

    counts = run.stage(count, settings=config.some, tokens=tokens)

`Counts` is its handle: a `Stage` that names its files. Arguments are dataclasses, plain values,
other handles and `Source`s; their annotations are used to pass them to other processes as JSON.
"""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, Concatenate, Generic, Literal, ParamSpec, Self, TypeVar, get_type_hints

import numpy as np

from belief_lab.runs.code import code_fingerprint, library_versions
from belief_lab.runs.files import SUMS, File, checksum, is_intact, vouch
from belief_lab.runs.store import PARTIAL, digest, read_json, write_json
from belief_lab.settings.common import UNKEYED

T = TypeVar("T")
P = ParamSpec("P")
R = TypeVar("R", bound="Stage")
Parallel = Literal["no", "ddp", "shards"]

FORMAT_VERSION = 2
MANIFEST, SCRATCH, LOGS = "stage.json", "resume", "tensorboard"


@dataclass(frozen=True)
class Source:
    """A user's files or a model. Only its fingerprint enters a key, so it may be moved."""

    location: str = field(metadata=UNKEYED)
    fingerprint: str
    stamps: dict[str, str] = field(default_factory=dict, compare=False, metadata=UNKEYED)
    """Each file's size and time, from when the fingerprint was taken."""

    @classmethod
    def of(cls, location: str | Path, files: Sequence[Path] = ()) -> Self:
        """A file, or some files of a folder."""
        location = Path(location).expanduser()
        stamps = {str(file.resolve()): _stamp(file) for file in files or [location]}
        return cls(str(location.resolve()), digest(*files or [location]), stamps)

    def has_changed(self) -> bool:
        return any(_stamp(Path(file)) != stamp for file, stamp in self.stamps.items())


def _stamp(file: Path) -> str:
    return f"{file.stat().st_size} {file.stat().st_mtime_ns}" if file.exists() else ""


@dataclass(frozen=True)
class Stage:
    """A stage's folder. Each stage's handle is a subclass, whose attributes name its files."""

    path: Path = field(metadata=UNKEYED)
    fingerprint: str = ""
    """Of its content, so that later stages are rebuilt exactly when that changes."""

    @classmethod
    def open(cls, path: Path) -> Self:
        """A finished stage. In format 1 its key stood for its content."""
        return cls(path, read_json(path / MANIFEST).get("fingerprint", path.name))

    def count(self, kind: str) -> range:
        """The numbers of its shards of one kind."""
        return range(len(list(self.path.glob(f"{kind}-*.safetensors"))))


@dataclass(frozen=True)
class Job:
    """The seed and device of some work, and which of its processes this is."""

    seed: int = 0
    scratch: Path | None = None
    """For checkpoints, if the work is to be resumed."""
    logs: Path | None = None
    """For TensorBoard."""
    accelerator: Literal["cpu", "cuda"] = "cpu"
    precision: Literal["32-true", "bf16-mixed"] = "32-true"
    rank: int = 0
    local_rank: int = 0
    world_size: int = 1
    num_nodes: int = 1
    gpus: int = 1
    """How many each process has. Its device is the first of them."""

    @property
    def device(self) -> str:
        return f"cuda:{self.local_rank * self.gpus}" if self.accelerator == "cuda" else "cpu"

    def rng(self, *purpose: str | int) -> np.random.Generator:
        """A generator of its own for each purpose, whatever the rank or the order of calls."""
        return np.random.default_rng(derive_seed(self.seed, *purpose))

    def to_do(self, items: Iterable[T], files: Callable[[T], File | list[File]]) -> list[T]:
        """This rank's share of the items, less those whose files are already intact."""

        def is_done(own: File | list[File]) -> bool:
            return all(map(is_done, own)) if isinstance(own, list) else is_intact(own.path)

        return [i for i in list(items)[self.rank :: self.world_size] if not is_done(files(i))]


def derive_seed(seed: int, *purpose: str | int) -> int:
    text = "/".join(map(str, (seed, *purpose)))
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:7])


@dataclass(frozen=True)
class Recipe(Generic[P, R]):
    """A stage's function and how it is run."""

    build: Callable[Concatenate[Job, R, P], None]
    name: str
    label: str
    parallel: Parallel
    seeded: bool
    runs_model: bool

    @property
    def handle(self) -> type[R]:
        return get_type_hints(self.build)["out"]

    def job_for(self, run: Job, arguments: Mapping[str, Any]) -> Job:
        """The run's job, less all that this stage is declared not to depend on."""
        job = replace(run, seed=run.seed if self.seeded else 0)
        if self.runs_model:
            spreads = (getattr(source, "gpus", 1) for source in sources_in(arguments))
            return replace(job, gpus=max(spreads, default=1))
        accelerator = "cpu" if self.parallel == "no" else job.accelerator
        return replace(job, accelerator=accelerator, precision="32-true")

    def named(self, label: str) -> Self:
        """The same under another label, which tells apart two uses in one run."""
        return replace(self, label=label)

    def key(self, job: Job, arguments: Mapping[str, Any]) -> str:
        made_by = [code_fingerprint(self.build), library_versions(), job.accelerator, job.precision]
        text = json.dumps([self.name, made_by, job.seed, arguments], default=_for_key)
        return hashlib.sha256(text.encode()).hexdigest()[:16]


def stage(
    name: str, *, parallel: Parallel = "no", seeded: bool = True, runs_model: bool = False
) -> Callable[[Callable[Concatenate[Job, R, P], None]], Recipe[P, R]]:
    """Declare a stage. It sees the run's seed if `seeded`, and its precision if it `runs_model`.

    On several devices, a `ddp` stage runs as one Lightning process group, a `shards` stage as
    independent processes that divide the work with `Job.to_do`, and any other in one process.
    A stage in one process gets a GPU only if it `runs_model`.
    """
    return lambda build: Recipe(build, name, name, parallel, seeded, runs_model)


def _for_key(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist()
    return {f.name: getattr(value, f.name) for f in fields(value) if f.metadata != UNKEYED}


def sources_in(value: Any) -> Iterator[Source]:
    if isinstance(value, Source):
        yield value
    elif is_dataclass(value) or isinstance(value, dict):
        for part in (value if isinstance(value, dict) else vars(value)).values():
            yield from sources_in(part)


def seal(path: Path, seconds: float, device: str, precision: str) -> None:
    """Mark a stage as finished, recording the checksum of each of its files but the logs."""
    shutil.rmtree(path / SCRATCH, ignore_errors=True)
    for partial in path.rglob(f"*{PARTIAL}"):
        partial.unlink()
    names = sorted(file.relative_to(path) for file in path.rglob("*") if file.is_file())
    sums = {n.as_posix(): checksum(path / n) for n in names if not {LOGS, SUMS} & set(n.parts)}
    content = {"checksums": sums, "fingerprint": _content_of(sums)}
    made_by = {"device": device, "precision": precision, "versions": library_versions()}
    manifest = {"format_version": FORMAT_VERSION, "seconds": seconds, **made_by, **content}
    write_json(path / MANIFEST, manifest)
    shutil.rmtree(path / SUMS, ignore_errors=True)


def _content_of(sums: dict[str, str | None]) -> str:
    return hashlib.sha256(json.dumps(sums).encode()).hexdigest()[:16]


def damaged_files(path: Path) -> list[str]:
    """Those of a finished stage that are not as it wrote them. Format 1 recorded only sizes."""
    try:
        manifest = read_json(path / MANIFEST)
        float(manifest["seconds"])
        if manifest["format_version"] == 1:
            return [n for n, size in manifest["files"].items() if (path / n).stat().st_size != size]
        if manifest["fingerprint"] == _content_of(manifest["checksums"]):
            return [n for n, known in manifest["checksums"].items() if checksum(path / n) != known]
    except (ValueError, KeyError, TypeError, FileNotFoundError):
        pass
    return [MANIFEST]


def unseal(path: Path, damaged: list[str]) -> None:
    """Make a stage unfinished again, so that it rebuilds its damaged files."""
    if MANIFEST not in damaged:
        for name, known in read_json(path / MANIFEST)["checksums"].items():
            vouch(path / name, known)
    (path / MANIFEST).unlink()
