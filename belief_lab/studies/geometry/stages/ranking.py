"""Rank the candidates by what the select rows show, and fit simplices to the leading ones.

Each method's candidates are ranked among themselves, and its nulls among themselves.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace

from belief_lab.errors import UserError
from belief_lab.runs.folder import Run
from belief_lab.studies.geometry.analysis_settings import AanetSettings, VerdictSettings
from belief_lab.studies.geometry.maths.elbows import published_filter
from belief_lab.studies.geometry.results import Ranked, Screen
from belief_lab.studies.geometry.settings import GeometryConfig
from belief_lab.studies.geometry.stages.archetypes import Search
from belief_lab.studies.geometry.stages.proposals import CandidatePool
from belief_lab.studies.geometry.stages.simplices import Fits, refit_simplices, search_simplices
from belief_lab.studies.geometry.stages.updating import screen_candidates
from belief_lab.studies.geometry.updating import is_ordered


def fit_leading(
    config: GeometryConfig, run: Run, proposals: CandidatePool
) -> tuple[list[Ranked], list[Ranked], Fits]:
    """Every candidate, the leading ones, and the stage that holds their simplices."""
    found = [Ranked(proposal) for proposal in proposals.listing()]
    count, screened = config.tests.candidates, config.tests.screen and len(found) > 1
    if screened:
        rows, least = config.tests.screen_rows, config.verdict.least_carried
        screens = run.stage(screen_candidates, proposals=proposals, rows=rows, least=least)
        by_id = screens.read()
        found = [replace(each, screen=by_id[each.proposal.id]) for each in found]
        found = _ranked(found, lambda each: _promise(each.screen, config.verdict))

    ids = [each.proposal.id for each in found if (each.rank or 0) <= count]
    searches = run.stage(search_simplices, proposals=proposals, ids=ids, settings=config.aanet)
    ordered = is_ordered(proposals.rows.index(0))
    found = with_searches(found, searches.read(), config.aanet, ordered)
    unfitted = [each for each in found if each.reason]
    found = [each for each in found if not each.reason]
    if not screened:
        found = _ranked(found, lambda each: _shapeliness(each.search, config.verdict))

    chosen = [each for each in found if each.search and (each.rank or 0) <= count]
    if not chosen:
        first = unfitted[0]
        raise UserError(f"No simplex could be fitted. For {first.proposal.id}, {first.reason}.")
    ks = {each.proposal.id: each.n_vertices or 0 for each in chosen}
    fits = run.stage(refit_simplices, proposals=proposals, ks=ks, settings=config.aanet)
    chosen = [replace(c, vertex_spread=fits.spread(c.proposal.id).read()) for c in chosen]
    return found + unfitted, chosen, fits


def _promise(screen: Screen | None, least: VerdictSettings) -> tuple[float, ...]:
    """How many claims it would pass, and then how far it is carried."""
    if screen is None:
        return (-1,)
    passes = [screen.carried > least.least_carried, screen.updated > least.least_updated]
    passes += [screen.forecasts > least.least_gain, screen.graded > least.least_graded]
    return sum(passes), screen.carried


def _shapeliness(found: Search | None, least: VerdictSettings) -> tuple[float, ...]:
    """First those with K ≥ 3, then those that look cornered and joint, then a strong elbow."""
    assert found
    shaped = found.tightness > least.least_tightness and found.misfit > least.least_misfit
    return found.elbow.k >= 3, shaped, found.elbow.strength


def _families(found: list[Ranked]) -> list[list[Ranked]]:
    families = defaultdict(list)
    for each in found:
        families[each.proposal.is_null, each.proposal.method].append(each)
    return [families[key] for key in sorted(families)]


def _ranked(found: list[Ranked], merit: Callable[[Ranked], tuple[float, ...]]) -> list[Ranked]:
    ordered = [sorted(family, key=merit, reverse=True) for family in _families(found)]
    return [replace(each, rank=n) for family in ordered for n, each in enumerate(family, 1)]


def with_searches(
    found: list[Ranked],
    searches: Mapping[str, Search | str],
    settings: AanetSettings,
    ordered: bool,
) -> list[Ranked]:
    """Add K, and the published filter, which can only compare a family that was fitted whole."""
    joined, by_rank = [], settings.vertices == "rank" and ordered
    for family in _families(found):
        own = {each.proposal.id: searches.get(each.proposal.id) for each in family}
        fitted = {name: search for name, search in own.items() if isinstance(search, Search)}
        elbows = [(s.reconstruction_elbow, s.penalty_elbow) for s in fitted.values()]
        passed = {}
        if len(fitted) > 1 and all(own.values()):
            passed = dict(zip(fitted, published_filter(*zip(*elbows, strict=True)), strict=True))
        for each, (name, search) in zip(family, own.items(), strict=True):
            if isinstance(search, Search):
                rank = search.linear_rank
                k = search.elbow.k
                if by_rank and rank and rank < settings.max_vertices:
                    k = rank + 1
                each = replace(each, n_vertices=k, search=search, passed_filter=passed.get(name))
            joined.append(
                replace(each, rank=None, reason=search) if isinstance(search, str) else each
            )
    return joined
