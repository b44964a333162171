"""The geometry study: model → residual stream → SAE → candidates → simplices → tests → steering."""

from dataclasses import replace

from belief_lab.runs.folder import Run
from belief_lab.runs.limits import Plan
from belief_lab.studies.geometry.analysis_settings import VerdictSettings
from belief_lab.studies.geometry.conclusions import common_states, conclude
from belief_lab.studies.geometry.outputs import OUTPUTS, write_outputs
from belief_lab.studies.geometry.report.findings import findings, headlines
from belief_lab.studies.geometry.results import CandidateResult, Ranked, Results, SearchCounts
from belief_lab.studies.geometry.settings import GeometryConfig
from belief_lab.studies.geometry.stages.assessment import Tests, assess
from belief_lab.studies.geometry.stages.atlas_states import chosen_states
from belief_lab.studies.geometry.stages.confirmation import Earlier, copy_candidates
from belief_lab.studies.geometry.stages.ranking import fit_leading
from belief_lab.studies.geometry.stages.swaps import SwapClaims
from belief_lab.studies.geometry.stages.targets import Shortlist, sample_rows
from belief_lab.studies.geometry.stages.updating import Updates
from belief_lab.studies.geometry.subjects import subject_of

__all__ = ["OUTPUTS", "findings", "headlines", "plan", "run"]


def plan(config: GeometryConfig) -> Plan:
    ids = [c.proposal.id for c in Earlier.open(config).candidates] if config.confirm.run else []
    planned = subject_of(config).plan()
    lines = planned.lines
    if ids or not config.needs_sae:
        lines = [line for line in lines if not line.startswith("SAE:")]
    if ids:
        lines = [*lines, f"Confirming, frozen as they were found: {', '.join(ids)}."]
    elif config.atlas.enabled:
        lines = [*lines, f"From the atlas: {', '.join(chosen_states(config))}."]
    return replace(planned, lines=lines)


def run(config: GeometryConfig, run: Run) -> Results:
    subject, searched = subject_of(config), list[Ranked]()
    earlier = Earlier.open(config) if config.confirm.run else None
    if earlier:
        rows, background = subject.reread(run, earlier)
        chosen, reported = [*earlier.candidates, *earlier.nulls], earlier.candidates
        fits = run.stage(copy_candidates, files=earlier.files())
    else:
        proposals, background = subject.propose(run)
        rows, (searched, chosen, fits) = proposals.rows, fit_leading(config, run, proposals)
        reported = chosen

    ids = [each.proposal.id for each in chosen]
    samples = run.stage(sample_rows, rows=rows, fits=fits, ids=ids, most=config.tests.rows)
    tested = Shortlist(ids, rows, fits, samples, config.tests)
    targets = subject.targets(run, tested)
    tests = run.stage(assess, tested=tested, targets=targets, verdict=config.verdict)
    updates, swaps = subject.updating(run, tested, targets)
    found = _with_verdicts(run, chosen, tested, tests, updates, swaps, config.verdict)
    found, examples = subject.examine(run, tested, targets, found)
    found, tested = found[: len(reported)], replace(tested, ids=ids[: len(reported)])

    real = [each for each in searched if not each.proposal.is_null]
    counts = SearchCounts(len(real), sum(not each.rank for each in real))
    results = Results(
        background, counts, config.verdict, found, earlier.results() if earlier else None
    )
    write_outputs(run.outbox, results, searched, tested, targets, tests, examples)
    return results


def _with_verdicts(
    run: Run,
    chosen: list[Ranked],
    tested: Shortlist,
    tests: Tests,
    updates: Updates,
    swaps: SwapClaims | None,
    settings: VerdictSettings,
) -> list[CandidateResult]:
    measured = {name: tests.file(name).read()[0] for name in tested.ids}
    updating = {name: updates.read(name) for name in tested.ids}
    helps = {name: swaps.file(name).read() for name in tested.ids} if swaps else {}
    candidates = {name: tested.fitted(name).candidate for name in tested.ids}
    states = common_states(tested.rows, candidates, updating)
    return conclude(run.job, chosen, measured, updating, helps, states, settings)
