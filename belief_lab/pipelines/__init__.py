"""Run a config, whichever pipeline it names."""

from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, cast

from belief_lab.runs import console
from belief_lab.runs.folder import Run, open_folder
from belief_lab.runs.launch import follow, is_follower
from belief_lab.runs.limits import Plan
from belief_lab.settings.common import Config


class Pipeline(Protocol):
    """What each pipeline package exposes."""

    def plan(self, config: Any) -> Plan:
        """Read and check the data and estimate the cost, without loading a model."""

    def run(self, config: Any, run: Run) -> dict[str, Any]:
        """Run the stages, store the tables, and return the body of `results.json`."""

    def report(self, folder: Path, results: dict[str, Any]) -> str:
        """The HTML page, from what the run folder holds."""

    def summary(self, results: dict[str, Any]) -> list[str]:
        """The findings in a few plain sentences."""

    def headlines(self, results: dict[str, Any]) -> list[dict[str, Any]]:
        """This run's rows of a sweep's comparison table."""


def pipeline_named(name: str) -> Pipeline:
    return cast(Pipeline, import_module(f"belief_lab.pipelines.{name}"))


def dry_run(config: Config) -> list[str]:
    from belief_lab.pipelines.sweeps import members

    lines = []
    for label, member in members(config).items():
        plan = pipeline_named(config.pipeline).plan(member)
        lines += [*([f"{label}:"] if label else []), *plan.lines, *plan.estimates()]
    return lines


def execute(config: Config) -> Path:
    """Run a config, or each member of its sweep, and return its folder."""
    from belief_lab.pipelines.sweeps import compare, members

    folder = Path(config.output_dir or ".").expanduser()
    if is_follower():
        follow(folder)
        return folder
    pipeline = pipeline_named(config.pipeline)
    configs = members(config)
    plans = {label: pipeline.plan(member) for label, member in configs.items()}
    with open_folder(folder) as launcher:
        finished = {}
        for label, member in configs.items():
            run = Run(member, launcher)
            console.say(*([label] if label else []), *plans[label].lines)
            plans[label].check_fits(run.cache)
            results = run.finish(pipeline.run(member, run), pipeline.report)
            console.say("", *pipeline.summary(results), "", f"Report: {run.report_path}")
            finished[label] = results
        if config.sweep:
            compare(config, {label: pipeline.headlines(r) for label, r in finished.items()})
    return folder
