"""`python -m belief_lab.check`: run every study, tiny, on these devices, and compare with the CPU.

Each study's folder holds a `check.yaml`. Its entries give a config, in which `model` and
`corpus.txt` are made here, and the results to compare, each with the difference that is allowed.
"""

import argparse
import csv
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import chdir
from dataclasses import asdict, dataclass, replace
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from belief_lab import datamodules
from belief_lab.errors import UserError, require
from belief_lab.language.edits import Edit
from belief_lab.language.miniature import WIDTH, save_miniature
from belief_lab.language.models import load_model, model_source
from belief_lab.language.sites import Site
from belief_lab.runs import console
from belief_lab.runs.devices import hardware, usable_gpus
from belief_lab.runs.folder import read_results
from belief_lab.runs.limits import GB
from belief_lab.runs.peaks import watch
from belief_lab.runs.stages import Job
from belief_lab.settings.common import TrainerSettings, explained
from belief_lab.studies import STUDIES, load_config, study_named

PACKAGE = Path(__file__).parent
REFERENCE = TrainerSettings("cpu", precision="32-true")
LOGITS = {"32-true": 0.001, "bf16-mixed": 0.05}
"""The relative difference that is allowed in the model's logits."""


@dataclass(frozen=True)
class CheckedRun:
    name: str
    config: dict[str, Any]
    compare: dict[str, float]


def trials() -> Iterator[CheckedRun]:
    for study in STUDIES:
        listed = yaml.safe_load((PACKAGE / "studies" / study / "check.yaml").read_text("utf-8"))
        yield from (CheckedRun(name, **entry) for name, entry in listed.items())


def main(arguments: Sequence[str] | None = None) -> int:
    """0 if all ran and agreed with the CPU, 1 if not, and 2 for a mistake in the command."""
    parser = argparse.ArgumentParser("python -m belief_lab.check", description=main.__doc__)
    parser.add_argument("--trainer.accelerator", dest="accelerator", default="auto")
    parser.add_argument("--trainer.precision", dest="precision", default="auto")
    parser.add_argument("--trainer.devices", dest="devices", type=int, help="default: every GPU")
    parser.add_argument("--only", nargs="+", choices=[trial.name for trial in trials()])
    flags = parser.parse_args(arguments)
    try:
        trainer = _trainer(flags.accelerator, flags.devices, flags.precision)
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    chosen = [trial for trial in trials() if trial.name in (flags.only or [trial.name])]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_inputs()
        failed = [trial.name for trial in chosen if not _agrees(trial, trainer)]
        if trainer != REFERENCE and not model_agrees(hardware(trainer)):
            failed.append("model")
    if failed:
        console.say(f"FAILED: {', '.join(failed)}.")
    elif trainer == REFERENCE:
        console.say("All ran. This is one CPU process in float32, so nothing was compared.")
    else:
        console.say(f"All ran on {_named(trainer)}, and agreed with the CPU.")
    return int(bool(failed))


def _trainer(accelerator: Any, devices: int | None, precision: Any) -> TrainerSettings:
    """With no `auto` left in it."""
    gpus = 0 if accelerator == "cpu" else usable_gpus()
    with explained():
        asked = TrainerSettings(accelerator=accelerator, precision=precision)
        asked = replace(asked, devices=max(1, gpus) if devices is None else devices)
    job = hardware(asked)
    return replace(asked, accelerator=job.accelerator, precision=job.precision)


def _named(trainer: TrainerSettings) -> str:
    return f"{trainer.devices} × {trainer.accelerator} in {trainer.precision}"


def write_inputs() -> None:
    bundled = Path(datamodules.__file__).with_name("model_written_sentences.csv")
    with bundled.open(encoding="utf-8", newline="") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    Path("corpus.txt").write_text("\n\n".join(texts), "utf-8")
    save_miniature(Path("model"), texts)


def _agrees(trial: CheckedRun, trainer: TrainerSettings) -> bool:
    console.say(f"{trial.name}:")
    try:
        runs = [_run(trial, each) for each in dict.fromkeys([REFERENCE, trainer])]
    except UserError as error:
        console.say(f"  {error}")
        return False
    agreed = []
    for key, allowed in trial.compare.items():
        values: list[Any] = [reduce(getitem, key.split("."), results) for results in runs]
        expected, *found = values
        for value in found:
            agreed.append(value is not None and abs(value - expected) <= allowed)
            shown = "missing" if value is None else f"{value:.4g}"
            verdict = "within" if agreed[-1] else "NOT within"
            console.say(f"  {key} is {shown}, {verdict} {allowed} of the CPU's {expected:.4g}")
    return all(agreed)


def _run(trial: CheckedRun, trainer: TrainerSettings) -> dict[str, Any]:
    folder = Path(f"{trial.name}-{'reference' if trainer == REFERENCE else 'tried'}").absolute()
    file, log = folder.with_suffix(".yaml"), folder.with_suffix(".log")
    file.write_text(
        yaml.dump(trial.config | {"trainer": asdict(trainer), "output_dir": str(folder)})
    )
    config, on_gpus = load_config(file), trainer.accelerator == "cuda"
    plan = study_named(config.pipeline).plan(config)
    peaks = watch([sys.executable, "-m", "belief_lab.fit", "--config", str(file)], log, on_gpus)
    last = log.read_text("utf-8", "replace").splitlines()[-25:]
    require(not peaks.code, "\n    ".join([f"{_named(trainer)} ended with {peaks.code}:", *last]))
    said = _beside(peaks.memory, "of memory", plan.main_memory(trainer.accelerator))
    if on_gpus:
        said += f", {_beside(peaks.gpu_memory, 'on a GPU', plan.gpu_memory)}"
    console.say(f"  {_named(trainer)}: {peaks.seconds:.0f} s, at most {said}")
    return read_results(folder)


def _beside(peak: float, where: str, estimate: float | None) -> str:
    expected = f"estimate {estimate / GB:.1f}" if estimate else "no estimate"
    return f"{peak / GB:.1f} GB {where} ({expected})"


def model_agrees(job: Job) -> bool:
    """Steered writing through the KV cache, with the same tokens forced on both devices."""
    from belief_lab.language.generation import generate

    rng = np.random.default_rng(0)
    prompts = [rng.integers(3, 300, length) for length in (1, 9, 30)]
    edit = Edit(Site(1), rng.normal(size=(3, 1, WIDTH)).astype(np.float32), np.ones((3, 4), bool))

    def logits(job: Job) -> np.ndarray:
        seen = []

        def forced(step: Any) -> Any:
            seen.append(step.cpu().numpy())
            return step.argmax(1) * 0 + len(seen)

        generate(load_model(model_source("model"), job), prompts, 4, edit=edit, choose=forced)
        return np.array(seen)

    expected, allowed = logits(Job()), LOGITS[job.precision]
    difference = np.linalg.norm(logits(job) - expected) / np.linalg.norm(expected)
    console.say(f"model: steered logits differ by {difference:.2g} of their size; {allowed} may")
    return bool(difference <= allowed)


if __name__ == "__main__":
    sys.exit(main())
