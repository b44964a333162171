"""The spectrum report."""

from pathlib import Path

from belief_lab.report.page import render
from belief_lab.runs.results import Provenance, restored
from belief_lab.runs.store import read_json
from belief_lab.studies.spectrum import figures, leading, points, tables
from belief_lab.studies.spectrum.findings import claim_rows, findings, leading_key
from belief_lab.studies.spectrum.names import display_names
from belief_lab.studies.spectrum.results import Results


def page(results: Results, folder: Path, provenance: Provenance) -> str:
    return render(
        "spectrum.html",
        __package__,
        folder=folder,
        findings=findings(results),
        provenance=provenance,
        results=results,
        names=display_names(results),
        best=leading_key(results),
        claims={key: claim_rows(each) for key, each in results.representations.items()},
        points=restored(points.Points, read_json(folder / points.FILE)),
        tables=tables,
        lead=leading,
        draw=figures,
    )
