"""The geometry report, from a run folder's stored results."""

from pathlib import Path
from typing import Any

from belief_lab.language.sae_registry import latent_page
from belief_lab.report.page import render
from belief_lab.runs.store import read_arrays, read_json
from belief_lab.states.verdict import CLAIMS
from belief_lab.studies.geometry.maths.controls import CONTROLS
from belief_lab.studies.geometry.report import (
    figures,
    findings,
    leading_figures,
    passages,
    truth_figures,
)


def page(folder: Path, results: dict[str, Any]) -> str:
    real, nulls = findings.families(results)
    return render(
        "geometry.html",
        __package__,
        folder=folder,
        title=findings.title(results),
        summary=findings.summary(results),
        methods=findings.TITLES,
        results=results,
        entries=real + nulls,
        lead=findings.lead(results),
        matches=findings.matches(results["recovery"]) if "recovery" in results else {},
        claims={name: claim.says for name, claim in CLAIMS.items()},
        controls={name: control.failure for name, control in CONTROLS.items()},
        stored={"illustrations": {}} | read_json(folder / "figures.json"),
        truth=read_arrays(folder / "truth.safetensors") if "recovery" in results else {},
        latent_page=latent_page,
        draw=figures,
        draw_truth=truth_figures,
        draw_leading=leading_figures,
        passages=passages,
    )
