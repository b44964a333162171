"""The run folder: its lock, its stages and its results."""

import hashlib
import json
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from belief_lab.errors import UserError, require
from belief_lab.runs import console, stages
from belief_lab.runs.code import installed_version, library_versions
from belief_lab.runs.devices import device_name, free_memory, hardware
from belief_lab.runs.files import SUMS
from belief_lab.runs.launch import Launcher
from belief_lab.runs.migrations import FORMAT_VERSION, migrated
from belief_lab.runs.outputs import CONFIG, OWN, RESULTS, empty_outbox, listed, publish
from belief_lab.runs.results import dumped
from belief_lab.runs.stages import LOGS, MANIFEST, SCRATCH, Job, P, R, Recipe
from belief_lab.runs.store import read_json, write_json, write_text
from belief_lab.settings.common import Config
from belief_lab.settings.parse import as_yaml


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

    A study writes its tables and figure data under `outbox`. They replace the folder's
    earlier outputs only when the run finishes, and those move to `history/`.
    """

    def __init__(self, config: Config, launcher: Launcher) -> None:
        self.config = config
        self.launcher = launcher
        self.folder = config.folder.resolve()
        self.cache = Path(config.cache_dir or self.folder / "stages").expanduser().resolve()
        self.outbox = empty_outbox(self.folder)
        self.timings: dict[str, float] = {}
        self.stages: dict[str, dict[str, Any]] = {}
        self.revisions: dict[str, str] = {}
        """The commit of each hub repository that was read."""
        (self.cache / OWN).mkdir(parents=True, exist_ok=True)

    @cached_property
    def job(self) -> Job:
        return hardware(self.config.trainer, self.config.seed)

    def stage(self, recipe: Recipe[P, R], /, *unnamed: P.args, **arguments: P.kwargs) -> R:
        """Build a stage unless it is cached and undamaged, and return its handle."""
        job = recipe.job_for(self.job, arguments)
        label, key = recipe.label, recipe.key(job, dict(sorted(arguments.items())))
        path = self.cache / recipe.name / key
        logs = self.folder / LOGS / f"{label.replace('/', '_')}-{key[:8]}"
        path.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):  # runs that share a cache build a stage once
            if (path / MANIFEST).exists() and (damaged := stages.damaged_files(path)):
                console.say(f"{label}: rebuilding damaged {', '.join(damaged[:3])}")
                stages.unseal(path, damaged)
            if not (cached := (path / MANIFEST).exists()):
                job = replace(job, scratch=path / SCRATCH, logs=logs)
                self._build(recipe, job, path, arguments)
        if (path / LOGS).exists() and not logs.exists():
            shutil.copytree(path / LOGS, logs)
        for source in stages.sources_in(arguments):
            if not source.stamps and re.fullmatch("[0-9a-f]{40}", source.fingerprint):
                self.revisions[source.location] = source.fingerprint
        manifest = read_json(path / MANIFEST)
        self.timings[label] = manifest["seconds"]
        self.stages[label] = {
            "path": f"{recipe.name}/{key}",
            "cached": cached,
            "device": manifest.get("device"),
        }
        console.say(f"{label}: {'cached' if cached else f'{self.timings[label]:.1f} s'}")
        return recipe.handle.open(path)

    def _build(self, recipe: Recipe, job: Job, path: Path, arguments: dict[str, Any]) -> None:
        start = time.perf_counter()
        _check_sources(arguments, path, written=False)
        try:
            with console.progress_bar() as bar:
                bar.add_task(recipe.label, total=None)
                self.launcher.run(recipe, job, recipe.handle(path), arguments, self.config.trainer)
        finally:
            if recipe.runs_model:
                free_memory(job)
            _check_sources(arguments, path, written=True)
        if job.logs and job.logs.exists():
            shutil.copytree(job.logs, path / LOGS, dirs_exist_ok=True)
        stages.seal(path, round(time.perf_counter() - start, 2), device_name(job), job.precision)

    def finish(
        self, found: object, report: Callable[[Path, dict[str, Any]], str]
    ) -> dict[str, Any]:
        """Write the config, results and report, and put them in the place of earlier ones."""
        body = dumped(found)
        results = {
            "format_version": FORMAT_VERSION,
            "pipeline": self.config.pipeline,
            "seed": self.config.seed,
            "device": self.job.accelerator,
            "precision": self.job.precision,
            "revisions": self.revisions,
            "versions": {"belief-lab": installed_version("belief-lab"), **library_versions()},
            "timings": self.timings,
            "stages": self.stages,
            **body,
        }
        write_text(self.outbox / CONFIG, as_yaml(self.config))
        write_text(self.outbox / "report.html", report(self.outbox, results))
        results["files"] = listed(self.outbox)
        write_json(self.outbox / RESULTS, results)
        findings = as_yaml(replace(self.config, output_dir=None, cache_dir=None)) + json.dumps(body)
        publish(self.outbox, self.folder, hashlib.sha256(findings.encode()).hexdigest())
        return results


def _check_sources(arguments: dict[str, Any], path: Path, written: bool) -> None:
    """What a stage has `written` from a file that changed under it must not count as done."""
    for source in stages.sources_in(arguments):
        if source.has_changed():
            for notes in (path / SUMS, path / SCRATCH) if written else ():
                shutil.rmtree(notes, ignore_errors=True)
            raise UserError(
                f"{source.location} changed during the run. Nothing read from it since is kept;"
                " run the command again once it stays as it is."
            )


def read_results(folder: Path) -> dict[str, Any]:
    """The results of a finished run, of this or any earlier format, in today's."""
    path = folder / RESULTS
    require(path.is_file(), f"{folder} holds no results.json; name a finished run's folder.")
    try:
        results = read_json(path)
        stored = int(results["format_version"])
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} is damaged; run the same command again to rewrite it.") from None
    require(
        stored <= FORMAT_VERSION,
        f"{path} has format {stored}, newer than this belief_lab reads; upgrade belief_lab.",
    )
    return migrated(results)
