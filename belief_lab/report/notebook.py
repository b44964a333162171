"""What a notebook shows for a state. It needs no script, and its style stays within it."""

from collections.abc import Mapping, Sequence
from typing import Any

from belief_lab.report.findings import Findings
from belief_lab.report.page import render
from belief_lab.report.states import StateView, site_labels

READ_STATES, READ_TOKENS = 10, 1000
"""A reading shows so many at most, since each state has its own copy of the text."""


def state_html(state: Any) -> str:
    sites = list(state.r2_by_site)
    view = StateView(state)
    return render("notebook_state.html", view=view, sites=sites, labels=site_labels(sites))


def map_html(findings: Findings, states: Sequence[Any], sites: Sequence[str]) -> str:
    views = [StateView(state) for state in states]
    return render(
        "notebook_map.html", findings=findings, views=views, sites=sites, labels=site_labels(sites)
    )


def reading_html(tokens: Sequence[str], values: Mapping[str, Any], states: Sequence[Any]) -> str:
    shown = [
        (view, view.along(tokens[:READ_TOKENS], values[view.state.id][:READ_TOKENS]))
        for view in map(StateView, states[:READ_STATES])
    ]
    return render(
        "notebook_reading.html",
        shown=shown,
        more_states=len(states) - len(shown),
        more_tokens=max(0, len(tokens) - READ_TOKENS),
    )
