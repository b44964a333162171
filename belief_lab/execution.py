"""Run a config, whichever study it names."""

from dataclasses import replace
from pathlib import Path

from belief_lab.errors import require
from belief_lab.language.models import keeping_models
from belief_lab.runs import console
from belief_lab.runs.devices import lift_torchruns_limit
from belief_lab.runs.durations import timetable
from belief_lab.runs.folder import Run, open_folder
from belief_lab.runs.launch import follow, is_follower, planning
from belief_lab.runs.outputs import CONFIG, RESULTS, check_free
from belief_lab.settings.common import Config, TrainerSettings
from belief_lab.settings.parse import as_dict
from belief_lab.steps import preparing
from belief_lab.studies import findings_of, report, study_named
from belief_lab.sweeps import check_comparison, compare, members


def dry_run(config: Config) -> list[str]:
    lines = []
    for label, member in members(config).items():
        plan = study_named(config.pipeline).plan(member)
        lines += [*([f"{label}:"] if label else []), *plan.lines, *plan.estimates()]
        lines += timetable(plan.work, member.trainer)
    return lines


def prepare(config: Config) -> None:
    """Fetch what a config needs, on a machine that may have none of the devices that it names."""
    study, configs = study_named(config.pipeline), members(config).values()
    for member in configs:
        study.plan(member)
    with open_folder(config.folder) as launcher:
        for member in configs:
            run = Run(replace(member, trainer=TrainerSettings("cpu")), launcher)
            preparing.prepare(run)
            if hasattr(study, "prepare"):  # one that reads its corpus in a stage of its own
                study.prepare(member, run)
    console.say("Prepared. The same command without --prepare now needs no network.")


def execute(config: Config) -> Path:
    """Run a config, or each member of its sweep, and return its folder."""
    lift_torchruns_limit()
    if is_follower():
        follow(config.folder)
        return config.folder
    with planning(config.folder):
        study, configs = study_named(config.pipeline), members(config)
        plans = {label: study.plan(member) for label, member in configs.items()}
        check_comparison(config)
        for member in configs.values():
            _check_outputs(member, [RESULTS, CONFIG, "report.html", *study.OUTPUTS])
    with open_folder(config.folder) as launcher:
        finished = {}
        for label, member in configs.items():
            run = Run(member, launcher)
            console.say(*([label] if label else []), *plans[label].lines)
            plans[label].check_fits(run.cache, run.job.accelerator)
            with keeping_models(plans[label].spare_memory(run.job.accelerator)):
                results = run.finish(study.run(member, run), report)
            console.say("", str(findings_of(results)), "", f"Report: {run.folder / 'report.html'}")
            finished[label] = results
        if config.sweep:
            compare(config, finished)
    return config.folder


def _check_outputs(config: Config, outputs: list[str]) -> None:
    check_free(config.folder, outputs)
    data = Path(as_dict(config).get("data", {}).get("path") or ".").expanduser().resolve()
    require(
        not any(file.resolve() == data for name in outputs for file in config.folder.glob(name)),
        f"data.path is {data}, which this run would replace. Choose another --output_dir.",
    )
