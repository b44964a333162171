"""An atlas's findings in plain sentences, and as a row of a sweep's comparison."""

from collections import Counter
from pathlib import PurePath

from belief_lab.report.findings import Findings, Point
from belief_lab.report.numbers import counted
from belief_lab.report.states import StateView
from belief_lab.report.tables import Table
from belief_lab.studies.atlas.results import Results

LEADING = 10


def findings(results: Results) -> Findings:
    passed = [state for state in results.states if state.passed]
    model, data = PurePath(results.model or "the model").name, results.data
    points = [Point(state.id, StateView(state).sentence) for state in passed[:LEADING]]
    if failures := _failures(results):
        points.append(Point("The others", failures))
    points += [Point("How sure", _how_sure(results)), Point("Next", _next_step(results))]
    is_confirmation = results.earlier is not None
    return Findings(
        title=f"Confirming the states of {model}"
        if is_confirmation
        else f"What {model} keeps track of",
        studied=f"{results.model or 'The model'} at {counted(len(results.sites), 'site')}, on"
        f" {counted(data.tokens, 'token')} of {data.name}.",
        answer=_answer(results),
        points=points,
    )


def headlines(results: Results) -> Table:
    row = {"model": results.model, **vars(results.searched), "coverage": results.coverage}
    return Table(None, [row])


def _answer(results: Results) -> str:
    passed, tested = results.searched.passed, results.searched.tested
    was = "was" if passed == 1 else "were"
    if results.earlier is not None:
        found = f"{passed or 'None'} of {counted(tested, 'state')} {was} confirmed on this text."
    elif passed:
        found = f"{counted(passed, 'state')} {was} found, of {tested} tested."
    elif tested:
        found = f"No state was found: of {tested} tested, none passed."
    else:
        found = "No state was found: the search proposed none that could be tested."
    if not passed:
        return found
    explain = "It explains" if passed == 1 else "Together they explain"
    share = max(0, results.coverage)
    return f"{found} {explain} {share:.0%} of what the model takes from its context."


def _failures(results: Results) -> str:
    failed = [state for state in results.states if not state.passed]
    by_claim = Counter(
        name for state in failed for name, claim in state.claims.items() if not claim.passed
    )
    counts = ", ".join(f"{count} failed the claim {name}" for name, count in by_claim.most_common())
    return f"{counted(len(failed), 'state')} did not pass: {counts}." if failed else ""


def _how_sure(results: Results) -> str:
    data = results.data
    tested = (
        f"Every claim was tested on {counted(data.test_tokens, 'token')} of"
        f" {counted(data.test_groups, 'held-out group')}, allowing for the number of states."
    )
    return " ".join([tested, *data.notes])


def _next_step(results: Results) -> str:
    if not results.searched.passed:
        return "Give it more text, or more varied text."
    hold = "Read new text with open_atlas(folder).read, and hold a state with state.set."
    if results.earlier is not None:
        return hold
    return f"{hold} Before you publish one, test it on other text with --confirm.run."
