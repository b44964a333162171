"""The run folder: its lock, its stages and its results."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from belief_lab.errors import UserError, require
from belief_lab.runs import console
from belief_lab.runs.launch import Launcher, hardware
from belief_lab.runs.stages import MANIFEST, RESUME, Job, Recipe, Stage, seal, unseal_if_damaged
from belief_lab.runs.store import digest, plain, read_json, write_json, write_text
from belief_lab.settings.common import Config
from belief_lab.settings.parse import as_yaml

FORMAT_VERSION = 1
LIBRARIES = (
    "belief-lab",
    "torch",
    "lightning",
    "transformer-lens",
    "sae-lens",
    "transformers",
    "sentence-transformers",
    "scikit-learn",
    "umap-learn",
    "numpy",
    "scipy",
)


@contextmanager
def open_folder(folder: Path) -> Iterator[Launcher]:
    """Hold a folder for one run. The system frees the lock however the process ends."""
    require(not folder.is_file(), f"output_dir {folder} is a file; name a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise UserError(
            f"Another run is using {folder}. Wait for it, or choose another --output_dir."
        ) from None
    try:
        with Launcher(folder) as launcher:
            yield launcher
    finally:
        lock.release()


class Run:
    """One config in one folder.

    A pipeline writes its tables and figure data under `outbox`. They replace the folder's
    earlier outputs only when the run finishes, and those move to `history/`.
    """

    def __init__(self, config: Config, launcher: Launcher) -> None:
        self.config = config
        self.launcher = launcher
        self.folder = Path(config.output_dir or ".").expanduser().resolve()
        self.cache = Path(config.cache_dir or self.folder / "stages").expanduser().resolve()
        self.outbox = self.folder / ".outbox"
        self.report_path = self.folder / "report.html"
        self.timings: dict[str, float] = {}
        self.stages: dict[str, dict[str, Any]] = {}
        shutil.rmtree(self.outbox, ignore_errors=True)
        self.outbox.mkdir(parents=True)
        self.cache.mkdir(parents=True, exist_ok=True)

    @cached_property
    def _hardware(self) -> dict[str, Any]:
        return hardware(self.config.trainer)

    def stage(self, recipe: Recipe, label: str | None = None, /, **arguments: Any) -> Stage:
        """Build a stage unless it is cached. `label` tells apart two uses of one recipe."""
        label = label or recipe.name
        key = recipe.key(self.config.seed, self._hardware["precision"], arguments)
        path = self.cache / recipe.name / key
        logs = self.folder / "tensorboard" / f"{label.replace('/', '_')}-{key[:8]}"
        path.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):  # runs that share a cache build a stage once
            if damaged := unseal_if_damaged(path):
                console.say(f"{label}: rebuilding damaged {', '.join(damaged[:3])}")
            cached = (path / MANIFEST).exists()
            if not cached:
                job = Job(path, logs, self.config.seed, **self._hardware)
                self._build(recipe, label, job, arguments)
        if (path / "tensorboard").exists() and not logs.exists():
            shutil.copytree(path / "tensorboard", logs)
        self.timings[label] = read_json(path / MANIFEST)["seconds"]
        self.stages[label] = {"path": f"{recipe.name}/{key}", "cached": cached}
        console.say(f"{label}: {'cached' if cached else f'{self.timings[label]:.1f} s'}")
        return Stage(recipe.name, key, path)

    def _build(self, recipe: Recipe, label: str, job: Job, arguments: dict[str, Any]) -> None:
        start = time.perf_counter()
        with console.progress_bar() as bar:
            bar.add_task(label, total=None)
            self.launcher.run(recipe, job, arguments, self.config.trainer)
        if job.logs.exists():
            shutil.copytree(job.logs, job.path / "tensorboard", dirs_exist_ok=True)
        shutil.rmtree(job.path / RESUME, ignore_errors=True)
        seal(job.path, round(time.perf_counter() - start, 2))

    def finish(
        self, body: dict[str, Any], report: Callable[[Path, dict[str, Any]], str]
    ) -> dict[str, Any]:
        """Write the config, results and report, and put them in the place of earlier ones."""
        results = plain(
            {
                "format_version": FORMAT_VERSION,
                "pipeline": self.config.pipeline,
                "seed": self.config.seed,
                "versions": _versions(),
                "timings": self.timings,
                "stages": self.stages,
                **body,
            }
        )
        write_text(self.outbox / "config.yaml", as_yaml(self.config))
        write_text(self.outbox / "report.html", report(self.outbox, results))
        results["files"] = sorted(
            file.relative_to(self.outbox).as_posix()
            for file in self.outbox.rglob("*")
            if file.is_file()
        )
        write_json(self.outbox / "results.json", results)
        self._retire(results)
        for name in [*results["files"], "results.json"]:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.outbox / name).replace(self.folder / name)
        shutil.rmtree(self.outbox)
        return results

    def _retire(self, results: dict[str, Any]) -> None:
        """Move the outputs of a different config, or of different data, to `history/`."""
        stored = self.folder / "results.json"
        if not stored.exists():
            return
        try:
            earlier = read_json(stored)
            names = [n for n in earlier["files"] if ".." not in n and not Path(n).is_absolute()]
            same = _stage_paths(earlier) == _stage_paths(results) and (
                digest(self.folder / "config.yaml") == digest(self.outbox / "config.yaml")
            )
        except (ValueError, KeyError, TypeError, FileNotFoundError):
            names, same = results["files"], False
        if same:
            return
        archive = self.folder / "history" / digest(stored)[:12]
        for name in [*names, "results.json"]:
            if (self.folder / name).is_file():
                (archive / name).parent.mkdir(parents=True, exist_ok=True)
                (self.folder / name).replace(archive / name)
        console.say(f"Earlier results moved to {archive}")


def _stage_paths(results: dict[str, Any]) -> list[str]:
    return [entry["path"] for entry in results["stages"].values()]


def _versions() -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    for name in LIBRARIES:
        try:
            found[name] = version(name)
        except PackageNotFoundError:
            found[name] = None
    return found


def read_results(folder: Path) -> dict[str, Any]:
    """The results of a finished run, of this or any earlier format."""
    path = folder / "results.json"
    require(path.is_file(), f"{folder} holds no results.json; name a finished run's folder.")
    try:
        results = read_json(path)
        stored = results["format_version"]
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} is damaged; run the same command again to rewrite it.") from None
    require(
        stored <= FORMAT_VERSION,
        f"{path} has format {stored}, newer than this belief_lab reads; upgrade belief_lab.",
    )
    return results
