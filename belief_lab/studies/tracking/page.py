"""The tracking report, from a run folder."""

from pathlib import Path
from typing import Any

from belief_lab.report.page import render
from belief_lab.runs.store import read_arrays
from belief_lab.studies.tracking import figures
from belief_lab.studies.tracking.findings import summary
from belief_lab.studies.tracking.outputs import BELIEFS
from belief_lab.studies.tracking.tables import tables


def page(folder: Path, results: dict[str, Any]) -> str:
    model = Path(results["model"]).name if results["model"] else "the toy transformer"
    return render(
        "tracking.html",
        __package__,
        title=f"Does {model} track the {'label' if results['labels'] else 'belief'}?",
        folder=folder,
        results=results,
        summary=summary(results),
        tables=tables(results),
        beliefs=read_arrays(folder / BELIEFS),
        draw=figures,
    )
