"""The atlas's report."""

from pathlib import Path

from belief_lab.report.page import render
from belief_lab.runs.results import Provenance
from belief_lab.studies.atlas.findings import findings, state_table
from belief_lab.studies.atlas.results import Results


def page(results: Results, folder: Path, provenance: Provenance) -> str:
    return render(
        "atlas.html",
        __package__,
        folder=folder,
        findings=findings(results),
        provenance=provenance,
        states=state_table(results),
    )
