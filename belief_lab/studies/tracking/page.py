"""The tracking report, from a run folder."""

from pathlib import Path

from belief_lab.report.page import render
from belief_lab.runs.results import Provenance
from belief_lab.runs.store import read_arrays
from belief_lab.studies.tracking import figures
from belief_lab.studies.tracking.findings import findings
from belief_lab.studies.tracking.outputs import BELIEFS
from belief_lab.studies.tracking.results import Results
from belief_lab.studies.tracking.tables import shown_claims, tables


def page(results: Results, folder: Path, provenance: Provenance) -> str:
    return render(
        "tracking.html",
        __package__,
        folder=folder,
        findings=findings(results),
        provenance=provenance,
        results=results,
        claims=shown_claims(results),
        tables=tables(results),
        beliefs=read_arrays(folder / BELIEFS),
        draw=figures,
    )
