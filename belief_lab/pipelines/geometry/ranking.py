"""Rank the candidates by what the select rows show, and choose those that are tested."""

from collections import defaultdict
from typing import Any

from belief_lab.geometry.elbows import Elbow, published_filter
from belief_lab.settings.analysis import VerdictSettings

Entry = dict[str, Any]


def rank(listing: list[Entry], searches: dict[str, Entry], least: VerdictSettings) -> list[Entry]:
    """Every candidate with its K, its rank and the published filter's answer.

    Each method's candidates are ranked among themselves, and its nulls among themselves: first
    those with K ≥ 3, then those that look cornered and joint, then by the elbow's strength.
    Those that could not be fitted have no rank.
    """
    families: dict[tuple[bool, str], list[Entry]] = defaultdict(list)
    unfitted = []
    for entry in listing:
        found = searches[entry["id"]]
        if "reason" in found:
            unfitted.append(entry | {"rank": None, "reason": found["reason"]})
        else:
            described = entry | {"n_vertices": found["elbow"]["k"], "search": found}
            families[entry["is_null"], entry["method"]].append(described)

    def merit(entry: Entry) -> tuple[bool, bool, float]:
        found = entry["search"]
        shaped = found["tightness"] > least.least_tightness and found["misfit"] > least.least_misfit
        return entry["n_vertices"] >= 3, shaped, found["elbow"]["strength"]

    ranked = []
    for _, family in sorted(families.items()):
        family.sort(key=merit, reverse=True)
        curves = ("reconstruction_elbow", "penalty_elbow")
        passed = published_filter(*([Elbow(**e["search"][c]) for e in family] for c in curves))
        for place, entry in enumerate(family):
            verdict = passed[place] if len(family) > 1 else None  # one cannot stand out
            ranked.append(entry | {"rank": place + 1, "passed_filter": verdict})
    return ranked + unfitted


def leading(ranked: list[Entry], count: int) -> list[Entry]:
    return [entry for entry in ranked if entry["rank"] and entry["rank"] <= count]
