"""The geometry study: model → residual stream → SAE → candidates → simplices → tests → steering."""

from dataclasses import replace

from belief_lab.errors import require
from belief_lab.runs.folder import Run
from belief_lab.runs.limits import Plan
from belief_lab.studies.geometry.assessment import assess, conclude
from belief_lab.studies.geometry.confirmation import Earlier, copy_candidates
from belief_lab.studies.geometry.findings import headlines, summary
from belief_lab.studies.geometry.outputs import OUTPUTS, write_outputs
from belief_lab.studies.geometry.proposals import Proposals
from belief_lab.studies.geometry.ranking import leading, rank
from belief_lab.studies.geometry.results import Ranked, Results, SearchCounts
from belief_lab.studies.geometry.settings import GeometryConfig
from belief_lab.studies.geometry.simplices import Fits, refit_simplices, search_simplices
from belief_lab.studies.geometry.subjects import subject_of
from belief_lab.studies.geometry.targets import Tested, sample_rows

__all__ = ["OUTPUTS", "headlines", "plan", "run", "summary"]


def plan(config: GeometryConfig) -> Plan:
    ids = [c.proposal.id for c in Earlier.open(config).candidates] if config.confirm.run else []
    planned = subject_of(config).plan()
    frozen = [f"Confirming, frozen: {', '.join(ids)}."] if ids else []
    return replace(planned, lines=planned.lines + frozen)


def run(config: GeometryConfig, run: Run) -> Results:
    subject, searched = subject_of(config), list[Ranked]()
    if config.confirm.run:
        earlier = Earlier.open(config)
        (rows, background), chosen = subject.reread(run, earlier), earlier.candidates
        fits = run.stage(copy_candidates, files=earlier.files())
    else:
        proposals, background = subject.propose(run)
        rows, (searched, chosen, fits) = proposals.rows, fit_leading(config, run, proposals)

    ids = [each.proposal.id for each in chosen]
    samples = run.stage(sample_rows, rows=rows, fits=fits, ids=ids, most=config.tests.rows)
    tested = Tested(ids, rows, fits, samples, config.tests)
    targets = subject.targets(run, tested)
    tests = run.stage(assess, tested=tested, targets=targets, verdict=config.verdict)
    tried = conclude(chosen, tests, config.verdict.alpha)
    tried, contexts = subject.examine(run, tested, targets, tried)

    write_outputs(run.outbox, tried, searched, tested, targets, tests, contexts)
    real = [each for each in searched if not each.proposal.is_null]
    counts = SearchCounts(len(real), sum(not each.rank for each in real))
    return Results(background, counts, config.verdict, tried)


def fit_leading(
    config: GeometryConfig, run: Run, proposals: Proposals
) -> tuple[list[Ranked], list[Ranked], Fits]:
    """Every candidate, the leading ones, and the stage that holds their simplices."""
    searches = run.stage(search_simplices, proposals=proposals, settings=config.aanet).read()
    searched = rank(proposals.listing(), searches, config.verdict)
    chosen, first = leading(searched, config.tests.candidates), searched[0]
    require(chosen, f"No simplex could be fitted. For {first.proposal.id}, {first.reason}.")
    ks = {each.proposal.id: each.n_vertices or 0 for each in chosen}
    fits = run.stage(refit_simplices, proposals=proposals, ks=ks, settings=config.aanet)
    chosen = [replace(c, vertex_spread=fits.spread(c.proposal.id).read()) for c in chosen]
    return searched, chosen, fits
