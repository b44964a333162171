"""An atlas's findings in plain sentences, and its states as a table."""

from collections.abc import Sequence

from belief_lab.report.findings import Findings, Point
from belief_lab.report.tables import Column, Table
from belief_lab.states.stored import Description
from belief_lab.studies.atlas.results import Results

LEADING, WORDS = 10, 4


def findings(results: Results) -> Findings:
    searched, data = results.searched, results.data
    passed = [state for state in results.states if state.passed]
    if results.earlier is not None:
        answer = f"{searched.passed} of the {searched.tested} states were confirmed on this text."
    elif passed:
        answer = f"{searched.passed} of the {searched.tested} states that were tested passed."
    else:
        answer = f"No state was found: {searched.tested} were tested, and none passed."
    if passed:
        answer += (
            f" Together they explain {results.coverage:.0%} of what the model takes from its"
            " context."
        )
    return Findings(
        title="The states that the model keeps",
        studied=f"{results.model or 'The model'} read {data.tokens:,} tokens at"
        f" {len(results.sites)} sites. Of {data.groups:,} groups, {data.test_groups:,} were held"
        " out.",
        answer=answer,
        points=[Point(state.id, in_words(state)) for state in passed[:LEADING]],
    )


def in_words(state: Description) -> str:
    parts = [f"a {state.kind} at {state.site}"]
    if state.dimensions > 1:
        parts[0] += f" with {len(state.corners)} corners"
    for lead, tokens in (("on at", state.on), ("off at", state.off)):
        if tokens:
            parts.append(f"{lead} {_quoted(tokens)}")
    if state.half_life:
        parts.append(f"lasts {state.half_life:g} tokens")
    if state.promotes:
        parts.append(f"promotes {_quoted(state.promotes)}")
    return "; ".join(parts) + "."


def _quoted(tokens: Sequence[str]) -> str:
    return " ".join(f"‹{token}›" for token in tokens[:WORDS])


def state_table(results: Results) -> Table:
    rows = []
    for state in results.states:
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
            row |= {
                name: claim.effect,
                f"{name}_low": low,
                f"{name}_high": high,
                f"{name}_p": claim.p,
            }
        rows.append(row)
    shown = ("id", "passed", "kind", "site", "on", "off", "harm", "reason")
    return Table("states", rows, [Column(key) for key in shown], title="All that were tested")


def headlines(results: Results) -> Table:
    row = {"model": results.model, **vars(results.searched), "coverage": results.coverage}
    return Table(None, [row])
