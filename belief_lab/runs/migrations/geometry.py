"""The steps that bring a geometry run's results up to date."""

import re

from belief_lab.runs.migrations.claims import Stored, as_claim

SHAPE_KEYS = {
    "belief_like": "mixture",
    "p": "mixture_p",
    "p_holm": "mixture_p_holm",
    "reason": "mixture_reason",
}
RENAMED = {"used": "expressed"}
UNORDERED = "the rows were given without positions, so they have no order"


def _to_format_2(results: Stored) -> None:
    """Format 1 called a candidate belief-like for its shape alone, which is now `mixture`."""
    for entry in results["candidates"]:
        entry |= {new: entry[old] for old, new in SHAPE_KEYS.items()}
        entry |= {"dynamics": {}, "memory": None}
        _withdraw_verdict(entry, "this run is from before the test of updating")


def _to_format_3(results: Stored) -> None:
    for entry in results["candidates"]:
        dynamics = {RENAMED.get(name, name): old for name, old in entry["dynamics"].items()}
        margins = {name: old["least"] for name, old in dynamics.items()}
        entry["margins"] = {name: margin for name, margin in margins.items() if margin is not None}
        entry["dynamics"] = {name: _claim(old) for name, old in dynamics.items()}
        entry["controls"] = {name: _claim(old) for name, old in entry["controls"].items()}
        if entry["dynamics"].get("carried", {}).get("reason") == UNORDERED:
            _withdraw_verdict(entry, UNORDERED)  # it was a copy of `mixture`
    _mark_nested([e for e in results["candidates"] if e["belief_like"] and not e["is_null"]])


def _claim(outcome: Stored) -> Stored:
    """A control's margin is still among the `verdict` settings."""
    return as_claim({key: value for key, value in outcome.items() if key != "least"})


def _withdraw_verdict(entry: Stored, why: str) -> None:
    entry |= {"belief_like": None, "p": None, "p_holm": None, "reason": f"No verdict: {why}."}


def _mark_nested(finds: list[Stored]) -> None:
    """A slow subspace's id gives its first and last direction, so it shows which it holds."""
    directions = {
        entry["id"]: set(range(int(ends[1]), int(ends[2]) + 1))
        for entry in finds
        if (ends := re.fullmatch(r"slow_(\d+)_(\d+)", entry["id"]))
    }
    for entry in (entry for entry in finds if entry["id"] in directions):
        holders = [name for name, held in directions.items() if held > directions[entry["id"]]]
        if holders:
            entry["part_of"] = max(holders, key=lambda name: len(directions[name]))


STEPS = {1: _to_format_2, 2: _to_format_3}
