"""The geometry study: model → residual stream → SAE → candidates → simplices → tests → steering."""

from pathlib import Path
from typing import Any

from belief_lab.errors import require
from belief_lab.pipelines.geometry.arrays import take_targets
from belief_lab.pipelines.geometry.assessment import assess, conclude
from belief_lab.pipelines.geometry.confirmation import Earlier, copy_candidates
from belief_lab.pipelines.geometry.examples import find_contexts, gather_prompts
from belief_lab.pipelines.geometry.outputs import write_outputs
from belief_lab.pipelines.geometry.planning import plan
from belief_lab.pipelines.geometry.proposals import Proposals
from belief_lab.pipelines.geometry.ranking import Entry, leading, rank
from belief_lab.pipelines.geometry.simplices import read_banks, refit_simplices, search_simplices
from belief_lab.pipelines.geometry.subjects import Subject, propose, reread
from belief_lab.pipelines.geometry.targets import Tested, compute_targets, read_outputs, sample_rows
from belief_lab.pipelines.geometry.text_steering import label_vertices, steer_text
from belief_lab.pipelines.geometry.toy_steering import steer_process
from belief_lab.pipelines.geometry.truth import score_alignment
from belief_lab.report.geometry_text import headlines, summary
from belief_lab.runs.folder import Run
from belief_lab.runs.stages import Source, Stage
from belief_lab.settings.geometry import GeometryConfig

__all__ = ["headlines", "plan", "report", "run", "summary"]


def run(config: GeometryConfig, run: Run) -> dict[str, Any]:
    searched: list[Entry] = []
    if config.confirm.run:
        earlier = Earlier.open(config)
        subject, entries = reread(config, run, earlier), earlier.entries
        fits = run.stage(copy_candidates, files=earlier.files())
    else:
        subject, proposals = propose(config, run)
        searched, entries, fits = fit_leading(config, run, proposals)

    ids = [entry["id"] for entry in entries]
    samples = run.stage(sample_rows, rows=subject.rows, fits=fits, ids=ids, most=config.tests.rows)
    tested = Tested(ids, fits, samples)
    targets = _targets(config, run, subject, tested)
    given: dict[str, Any] = {"tested": tested, "targets": targets, "settings": config.tests}
    tests = run.stage(assess, **given, verdict=config.verdict)
    entries = conclude(entries, tests, config.verdict.alpha)

    found: dict[str, dict[str, Any]] = {}
    if subject.source:
        contexts = run.stage(find_contexts, source=subject.source, rows=subject.rows, **given)
        go_on = _against_truth if config.subject == "process" else _in_text
        found = go_on(config, run, subject, subject.source, tested, entries)
        found["contexts"] = {name: contexts.json(name) for name in ids}
    for entry in entries:
        entry["steering"] = {"score": None, "effect": None, "reason": "It was not steered."}
        entry |= {key: by_id[entry["id"]] for key, by_id in found.items() if entry["id"] in by_id}

    write_outputs(run.outbox, entries, searched, tested, targets, subject.recovery)
    counts = {
        "proposed": sum(not entry["is_null"] for entry in searched),
        "unfitted": sum(not entry["is_null"] and not entry["rank"] for entry in searched),
    }
    return subject.results | {"search": counts, "verdict": config.verdict, "candidates": entries}


def report(folder: Path, results: dict[str, Any]) -> str:
    from belief_lab.report.geometry import geometry_page

    return geometry_page(folder, results)


def fit_leading(
    config: GeometryConfig, run: Run, proposals: Proposals
) -> tuple[list[Entry], list[Entry], Stage]:
    """Every candidate, the leading ones, and the stage that holds their simplices."""
    given: dict[str, Any] = {"proposals": proposals, "settings": config.aanet}
    searches = read_banks(run.stage(search_simplices, **given))
    searched = rank(proposals.listing(), searches, config.verdict)
    entries = leading(searched, config.tests.candidates)
    first = searched[0]
    require(entries, f"No simplex could be fitted. For {first['id']}, {first.get('reason')}.")
    fits = run.stage(refit_simplices, **given, ks={e["id"]: e["n_vertices"] for e in entries})
    spreads = read_banks(fits)
    return searched, [entry | {"vertex_spread": spreads[entry["id"]]} for entry in entries], fits


def _targets(config: GeometryConfig, run: Run, subject: Subject, tested: Tested) -> Stage:
    if subject.source is None:
        stored = subject.rows.activations
        return run.stage(take_targets, stored=stored, tested=tested, most=config.tests.targets)
    given: dict[str, Any] = {"source": subject.source, "gpus": config.model.gpus, "tested": tested}
    outputs = run.stage(read_outputs, **given, site=config.model.site, rows=subject.rows)
    return run.stage(compute_targets, **given, outputs=outputs, settings=config.tests)


def _against_truth(
    config: GeometryConfig,
    run: Run,
    subject: Subject,
    source: Source,
    tested: Tested,
    entries: list[Entry],
) -> dict[str, dict[str, Any]]:
    given: dict[str, Any] = {"process": config.process, "rows": subject.rows, "tested": tested}
    alignment = run.stage(score_alignment, **given)
    found = {"truth": alignment.json("alignment")}
    if config.steering.enabled:
        given |= {"source": source, "site": config.model.site, "alignment": alignment}
        moves = run.stage(
            steer_process, **given, settings=config.tests, prompts=config.steering.prompts
        )
        found["steering"] = {name: moves.json(name) for name in tested.ids}
    return found


def _in_text(
    config: GeometryConfig,
    run: Run,
    subject: Subject,
    source: Source,
    tested: Tested,
    entries: list[Entry],
) -> dict[str, dict[str, Any]]:
    steering, judge = config.steering, config.judge
    prompts = run.stage(gather_prompts, rows=subject.rows, tested=tested, settings=config.tests)
    found: dict[str, dict[str, Any]] = {
        "labels": label_vertices(run, source, prompts, tested.ids, config.labels, judge)
    }
    if steering.enabled:
        by_rank = sorted(entries, key=lambda entry: entry["rank"])
        ids = [e["id"] for e in by_rank if not e["is_null"]][: steering.candidates]
        ids += [e["id"] for e in by_rank if e["is_null"]][: steering.nulls]
        found["steering"] = steer_text(run, source, config.model, prompts, ids, steering, judge)
    return found
