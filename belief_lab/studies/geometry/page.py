"""The geometry report, from a run's results and the figure data in its folder."""

from pathlib import Path

from belief_lab.language.sae_registry import latent_page
from belief_lab.report import passages
from belief_lab.report.page import render
from belief_lab.runs.results import Provenance, restored
from belief_lab.runs.store import read_arrays, read_json
from belief_lab.studies.geometry.outputs import FIGURE_DATA, TRUTH, FigureData
from belief_lab.studies.geometry.report import figures, leading_figures, tables, truth_figures
from belief_lab.studies.geometry.report.findings import findings
from belief_lab.studies.geometry.report.leading import (
    best_matches,
    candidates,
    finds,
    leading,
    nulls,
)
from belief_lab.studies.geometry.results import Results


def page(results: Results, folder: Path, provenance: Provenance) -> str:
    data = restored(FigureData, read_json(folder / FIGURE_DATA))
    recovery = results.background.recovery
    return render(
        "geometry.html",
        __package__,
        folder=folder,
        findings=findings(results),
        provenance=provenance,
        results=results,
        background=results.background,
        entries=[*candidates(results), *nulls(results)],
        lead=leading(results),
        found=[entry.id for entry in finds(results)],
        matches=best_matches(recovery) if recovery else {},
        data=data,
        truth=read_arrays(folder / TRUTH) if recovery else {},
        tables=tables.tables(results, data.search),
        tabulate=tables,
        draw=figures,
        draw_truth=truth_figures,
        draw_leading=leading_figures,
        passages=passages,
        latent_page=latent_page,
    )
