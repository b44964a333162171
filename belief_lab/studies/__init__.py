"""The studies: one folder each, which `pipeline` names. No study imports another."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any, Protocol, cast

from belief_lab.errors import require
from belief_lab.report.findings import Findings
from belief_lab.report.tables import Table
from belief_lab.runs.folder import Run
from belief_lab.runs.limits import Plan
from belief_lab.runs.outputs import relocated
from belief_lab.runs.results import Provenance, restored
from belief_lab.settings.common import Config
from belief_lab.settings.files import locate, read_settings
from belief_lab.settings.parse import build_config

STUDIES = [module.name for module in iter_modules(__path__)]


class Study(Protocol):
    """What a folder's `study.py` holds.

    Its `settings.py` holds `CONFIG`, its `results.py` the frozen dataclass `Results`, and its
    `page.py` `page(results, folder, provenance)`, which gives the HTML of the report.
    """

    OUTPUTS: Sequence[str]
    """Patterns of the files that it puts in the run folder, beside those of every study."""

    def plan(self, config: Any) -> Plan:
        """Read and check the data and estimate the cost, without loading a model."""

    def run(self, config: Any, run: Run) -> object:
        """Run the stages, store the tables, and return the `Results`."""

    def findings(self, results: Any) -> Findings:
        """Say what the `Results` show, in plain sentences."""

    def headlines(self, results: Any) -> Table:
        """Give this run's rows of a sweep's comparison."""


def study_named(name: str) -> Study:
    return cast(Study, _part(name, "study"))


def typed_results(stored: dict[str, Any]) -> Any:
    """The study's `Results`, from the content of a `results.json` of today's format."""
    return restored(_part(stored["pipeline"], "results").Results, stored)


def findings_of(stored: dict[str, Any]) -> Findings:
    return study_named(stored["pipeline"]).findings(typed_results(stored))


def headlines_of(stored: dict[str, Any]) -> Table:
    return study_named(stored["pipeline"]).headlines(typed_results(stored))


def report(folder: Path, stored: dict[str, Any]) -> str:
    """The HTML page, from what a run folder holds."""
    page = _part(stored["pipeline"], "page").page
    return page(typed_results(stored), folder, restored(Provenance, stored))


def load_config(name: str | Path, arguments: Sequence[str] = ()) -> Config:
    """The config that a path or packaged name gives, under `--a.b VALUE` arguments."""
    path = locate(str(name))
    settings = relocated(path, read_settings(path))
    study = settings.get("pipeline", "geometry")
    config = build_config(_part(study, "settings").CONFIG, settings, arguments)
    require(
        config.pipeline == study,
        "pipeline comes from the config file; name a config of the other pipeline.",
    )
    return replace(config, output_dir=config.output_dir or str(Path("checkpoints", path.stem)))


def _part(study: object, name: str) -> Any:
    require(study in STUDIES, f"pipeline is {study!r}; set it to {' or '.join(STUDIES)}.")
    return import_module(f"{__name__}.{study}.{name}")
