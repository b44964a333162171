"""Rank the candidates by what the select rows show, and choose those that are tested."""

from collections import defaultdict

from belief_lab.geometry.elbows import published_filter
from belief_lab.settings.analysis import VerdictSettings
from belief_lab.steps.archetypes import Search
from belief_lab.studies.geometry.results import Proposal, Ranked


def rank(
    listing: list[Proposal], searches: dict[str, Search | str], least: VerdictSettings
) -> list[Ranked]:
    """Every candidate with its K, its rank and the published filter's answer.

    Each method's candidates are ranked among themselves, and its nulls among themselves: first
    those with K ≥ 3, then those that look cornered and joint, then by the elbow's strength.
    Those that could not be fitted have no rank.
    """
    families: dict[tuple[bool, str], list[tuple[Proposal, Search]]] = defaultdict(list)
    unfitted = []
    for proposal in listing:
        if isinstance(found := searches[proposal.id], str):
            unfitted.append(Ranked(proposal, reason=found))
        else:
            families[proposal.is_null, proposal.method].append((proposal, found))

    def merit(found: Search) -> tuple[bool, bool, float]:
        shaped = found.tightness > least.least_tightness and found.misfit > least.least_misfit
        return found.elbow.k >= 3, shaped, found.elbow.strength

    ranked = []
    for _, family in sorted(families.items()):
        family.sort(key=lambda pair: merit(pair[1]), reverse=True)
        passed = published_filter(
            [s.reconstruction_elbow for _, s in family], [s.penalty_elbow for _, s in family]
        )
        for place, (proposal, found) in enumerate(family):
            stands_out = passed[place] if len(family) > 1 else None  # one alone cannot
            ranked.append(Ranked(proposal, found.elbow.k, found, place + 1, stands_out))
    return ranked + unfitted


def leading(ranked: list[Ranked], count: int) -> list[Ranked]:
    return [each for each in ranked if each.rank and each.rank <= count]
