"""The atlas's report."""

from pathlib import Path

import numpy as np

from belief_lab.report.page import render
from belief_lab.report.states import StateView, site_labels
from belief_lab.runs.results import Provenance
from belief_lab.studies.atlas.report.findings import findings
from belief_lab.studies.atlas.report.tables import confirmation_table, failure_table
from belief_lab.studies.atlas.results import Results
from belief_lab.studies.atlas.verdict import SAYS


def page(results: Results, folder: Path, provenance: Provenance) -> str:
    views = [StateView(state) for state in results.states if state.passed]
    examples = results.examples
    if views:  # the page opens on the passage in which the leading state moves most
        leading = views[0].state.id
        examples = sorted(examples, key=lambda example: -np.std(example.values[leading], 0).sum())
    return render(
        "atlas.html",
        __package__,
        folder=folder,
        findings=findings(results),
        provenance=provenance,
        results=results,
        views=views,
        examples=examples,
        labels=site_labels(results.sites),
        says=SAYS,
        failures=failure_table(results),
        confirmation=confirmation_table(results),
    )
