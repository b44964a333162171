"""The tables of an atlas, for its page, its CSV files and `Atlas.table`."""

from dataclasses import replace
from typing import Any

from belief_lab.report.numbers import significant
from belief_lab.report.states import StateView, site_in_words
from belief_lab.report.tables import Column, Table
from belief_lab.states.stored import Description
from belief_lab.studies.atlas.results import Results


def state_table(results: Results) -> Table:
    """All that were tested."""
    return Table("states", [_row(state) for state in results.states])


def failure_table(results: Results) -> Table:
    rows = [_row(state) | _in_words(state) for state in results.states if not state.passed]
    columns = [Column("id"), Column("site", "read", form=site_in_words), Column("in_words")]
    columns.append(Column("reason", "why it did not pass"))
    note = "Every effect and interval is in"
    return replace(state_table(results), rows=rows, columns=columns, note=note)


def confirmation_table(results: Results) -> Table:
    """Each state's effects in the first run, and on the new text."""
    rows = []
    for state in results.states if results.earlier else []:
        earlier = (results.earlier or {})[state.id]
        row = {"id": state.id, "confirmed": state.passed} | _in_words(state)
        for name, claim in state.claims.items():
            row[name] = f"{significant(earlier.claims[name].effect)} → {significant(claim.effect)}"
        rows.append(row | {"harm": f"{significant(earlier.harm)} → {significant(state.harm)}"})
    return Table(None, rows, note="Each effect in the first run → on this text.")


def _in_words(state: Description) -> dict[str, Any]:
    return {"in_words": "; ".join(map(str, StateView(state).phrases))}


def _row(state: Description) -> dict[str, Any]:
    row = {
        "id": state.id,
        "passed": state.passed,
        "kind": state.kind,
        "site": state.site,
        "dimensions": state.dimensions,
        "on": list(state.on),
        "off": list(state.off),
        "promotes": list(state.promotes),
        "half_life": state.half_life,
        "harm": state.harm,
        "reason": state.reason,
        "name": state.name,
        "sites": list(state.sites),
    }
    for name, claim in state.claims.items():
        low, high = claim.interval or (None, None)
        row |= {name: claim.effect, f"{name}_low": low, f"{name}_high": high, f"{name}_p": claim.p}
    return row
