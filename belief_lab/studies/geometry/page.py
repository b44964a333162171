"""The geometry report, from a run folder's stored results."""

from pathlib import Path
from typing import Any

from belief_lab.report.page import render
from belief_lab.runs.store import read_arrays, read_json
from belief_lab.studies.geometry import figures, findings, truth_figures


def page(folder: Path, results: dict[str, Any]) -> str:
    stored = read_json(folder / "figures.json")
    return render(
        "geometry.html",
        __package__,
        title=findings.title(results),
        summary=findings.summary(results),
        methods=findings.TITLES,
        results=results,
        stored=stored,
        truth=read_arrays(folder / "truth.safetensors") if "recovery" in results else {},
        draw=figures,
        draw_truth=truth_figures,
    )
