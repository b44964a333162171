"""Test states on held-out groups: is each carried, updated by tokens for good, and used?"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from belief_lab.language.reader import Model
from belief_lab.runs import console
from belief_lab.runs.stages import Job
from belief_lab.states.codes import Coder
from belief_lab.states.series import StateSeries
from belief_lab.states.state import State
from belief_lab.states.tokens import token_embeddings
from belief_lab.states.updating import carried, lasting, updated
from belief_lab.stats.claims import Claim, corrected
from belief_lab.studies.atlas.coverage import coverage
from belief_lab.studies.atlas.harm import Swaps, swapped_chunks, swaps_of
from belief_lab.studies.atlas.observing import Observations
from belief_lab.studies.atlas.settings import VerdictSettings

SAYS = {
    "carried": "it is carried forward from token to token",
    "updated": "tokens update it",
    "lasting": "a token's update lasts",
    "used": "the model uses it",
}


def assessed(
    model: Model, states: Sequence[State], seen: Observations, settings: VerdictSettings, job: Job
) -> tuple[list[State], float]:
    """The states with their verdicts, and the coverage of those that passed.

    Those come first, the most harmful to swap leading. Each claim is corrected for all the states.
    """
    if not states:
        return [], 0.0
    timeline = seen.text.timeline
    embeddings = token_embeddings(model, np.unique(timeline.tokens), job.rng("embeddings"))
    coder = Coder(timeline, embeddings)
    swapped = seen.only(swapped_chunks(seen.text, settings.swapped_tokens))
    swaps = swaps_of(model, states, swapped, job.rng("swaps"))
    margins = settings.margins(model.width)
    claims = [
        _claims(StateSeries(coder, seen.values[state.id]), swaps[state.id], margins, job)
        for state in console.track(states, "testing")
    ]
    by_name = {name: corrected([own[name] for own in claims]) for name in SAYS}
    tested = [
        _decided(state, {name: by_name[name][number] for name in SAYS}, swaps[state.id])
        for number, state in enumerate(states)
    ]
    tested.sort(key=lambda state: (not state.passed, -(state.harm or 0)))
    passed = [state for state in tested if state.passed]
    return tested, coverage(model, passed, seen, coder, job.rng("coverage"))


def _claims(
    series: StateSeries, swaps: Swaps, margins: dict[str, float], job: Job
) -> dict[str, Claim]:
    gains = {
        "carried": carried(series),
        "updated": updated(series),
        "lasting": lasting(series),
        "used": swaps.use,
    }
    return {name: gain.claim(margins[name], job.rng(name)) for name, gain in gains.items()}


def _decided(state: State, claims: dict[str, Claim], swaps: Swaps) -> State:
    failures = [
        f"{SAYS[name]} ({claim.reason})" if claim.reason else SAYS[name]
        for name, claim in claims.items()
        if not claim.passed
    ]
    reason = f"It is not shown that {', or that '.join(failures)}." if failures else None
    return replace(state, claims=claims, passed=not failures, reason=reason, harm=swaps.harm)
