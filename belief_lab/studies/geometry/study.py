"""The geometry study: model → residual stream → SAE → candidates → simplices → tests → steering."""

from dataclasses import replace

from belief_lab.runs.folder import Run
from belief_lab.runs.limits import Plan
from belief_lab.studies.geometry.outputs import OUTPUTS, write_outputs
from belief_lab.studies.geometry.report.findings import headlines, summary
from belief_lab.studies.geometry.results import Ranked, Results, SearchCounts
from belief_lab.studies.geometry.settings import GeometryConfig
from belief_lab.studies.geometry.stages.assessment import assess, conclude
from belief_lab.studies.geometry.stages.confirmation import Earlier, copy_candidates
from belief_lab.studies.geometry.stages.ranking import fit_leading
from belief_lab.studies.geometry.stages.targets import Shortlist, sample_rows
from belief_lab.studies.geometry.subjects import subject_of

__all__ = ["OUTPUTS", "headlines", "plan", "run", "summary"]


def plan(config: GeometryConfig) -> Plan:
    ids = [c.proposal.id for c in Earlier.open(config).candidates] if config.confirm.run else []
    planned = subject_of(config).plan()
    if not ids:
        return planned
    lines = [line for line in planned.lines if not line.startswith("SAE:")]
    return replace(planned, lines=[*lines, f"Confirming, with their SAE frozen: {', '.join(ids)}."])


def run(config: GeometryConfig, run: Run) -> Results:
    subject, searched = subject_of(config), list[Ranked]()
    if config.confirm.run:
        earlier = Earlier.open(config)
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
    tried = conclude(run.job, chosen, tests, updates, swaps, config.verdict)
    tried, examples = subject.examine(run, tested, targets, tried)
    tried, tested = tried[: len(reported)], replace(tested, ids=ids[: len(reported)])

    real = [each for each in searched if not each.proposal.is_null]
    counts = SearchCounts(len(real), sum(not each.rank for each in real))
    results = Results(background, counts, config.verdict, tried)
    write_outputs(run.outbox, results, searched, tested, targets, tests, examples)
    return results
