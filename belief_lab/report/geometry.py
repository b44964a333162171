"""The geometry report, from a run folder's stored results."""

from pathlib import Path
from typing import Any

from belief_lab.report import geometry_figures, geometry_text, truth_figures
from belief_lab.report.page import render
from belief_lab.runs.store import read_arrays, read_json


def geometry_page(folder: Path, results: dict[str, Any]) -> str:
    stored = read_json(folder / "figures.json")
    return render(
        "geometry.html",
        title=geometry_text.title(results),
        summary=geometry_text.summary(results),
        methods=geometry_text.METHODS,
        results=results,
        stored=stored,
        truth=read_arrays(folder / "truth.safetensors") if "recovery" in results else {},
        draw=geometry_figures,
        draw_truth=truth_figures,
    )
