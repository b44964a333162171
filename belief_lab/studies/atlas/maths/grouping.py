"""Gather two-valued candidates into states, so that each thing is listed once.

A set of r compatible candidates parts the text into r + 1 classes: the corners of one state.
States are grown greedily, so that each good candidate is read well from one of them.
"""

from dataclasses import dataclass

import numpy as np

from belief_lab.states.timeline import Timeline
from belief_lab.stats.correlations import canonical
from belief_lab.studies.atlas.maths.relations import Relations, relations_of
from belief_lab.studies.atlas.maths.sharpening import Candidates

MOST_STATES, MOST_MEMBERS = 56, 6
LEAST_SHARE, LEAST_READABLE, MOST_BY_TOKEN = 0.003, 0.3, 0.8
DISTINCT = 0.67
"""No two states have a larger canonical correlation."""
LEAST_NEW = 0.15
"""A member has at least this share of its variance beyond the state's earlier members."""
POWER = 3
"""A candidate is covered by its R² to this power, so that a blend of two covers neither."""
LEAST_GAIN, LEAST_MEMBER_GAIN = 0.002, 0.05
"""As shares of the best candidate's worth, and of the gain that a state's first member gave."""
TWINS, ALIKE = 0.9, 0.7
BLEND_SHARE, BLEND_READABLE, BLEND_EXPLAINED = 0.15, 0.7, 0.45
"""A candidate is a blend if it is on more often than the first, is less readable than the second,
and better candidates give more than the third of its variance."""


@dataclass
class _Growing:
    """A state, which may still be empty, and the candidates that it could take next."""

    members: list[int]
    least_gain: float
    options: np.ndarray
    cover: np.ndarray
    """(options, candidates): how well the state would cover each candidate with that option."""


def grouped(candidates: Candidates, timeline: Timeline) -> list[list[int]]:
    """Each state's members, the most valuable state first."""
    relations = relations_of(candidates, timeline)
    worth = _worth(candidates, relations)
    empty = _growing([], LEAST_GAIN, worth, relations)
    states, covered = list[_Growing](), np.zeros(len(worth))
    while True:
        open_states = [*states, empty] if len(states) < MOST_STATES else states
        step = _best_step(open_states, covered, worth, relations)
        if step is None:
            return [state.members for state in states]
        number, option, gain = step
        state = open_states[number]
        covered = np.maximum(covered, state.cover[state.options == option][0])
        least_gain = state.least_gain if state.members else LEAST_MEMBER_GAIN * gain
        grown = _growing([*state.members, option], max(least_gain, LEAST_GAIN), worth, relations)
        states[number : number + 1] = [grown]


def _worth(candidates: Candidates, relations: Relations) -> np.ndarray:
    """From 0 to 1. It is high where the features and the tokens agree on a clean switch.

    A rare state counts for more, since a blend of many things is on half of the time. Twins share
    part of their worth, so that being found often counts, but not in proportion.
    """
    share = candidates.on.mean(0)
    is_worth_testing = (
        (share > LEAST_SHARE)
        & (share < 1 - LEAST_SHARE)
        & (candidates.readable > LEAST_READABLE)
        & (candidates.by_token < MOST_BY_TOKEN)
    )
    rarity = (share * (1 - share) + 0.01) ** -0.7
    quality = candidates.readable**3 * candidates.ruled * candidates.certainty * rarity
    twins = (abs(relations.correlation) > TWINS).sum(1).clip(1)
    worth = np.where(is_worth_testing.numpy(), quality.numpy() / twins**0.25, 0)
    worth[_blends(candidates, relations, worth)] = 0
    return worth / worth.max(initial=1e-12)


def _blends(candidates: Candidates, relations: Relations, worth: np.ndarray) -> np.ndarray:
    """Marks the unions of unrelated states, to which a chain can also be fitted.

    A candidate that is like a better one shares its fate.
    """
    is_vague = (candidates.on.mean(0) > BLEND_SHARE) & (candidates.readable < BLEND_READABLE)
    is_blend, leaders = np.zeros(len(worth), bool), list[int]()
    for candidate in np.argsort(-worth, kind="stable")[: np.count_nonzero(worth)].tolist():
        likeness = abs(relations.correlation[candidate, leaders])
        if likeness.max(initial=0) >= ALIKE:
            is_blend[candidate] = is_blend[leaders[likeness.argmax()]]
            continue
        sound = [leader for leader in leaders if not is_blend[leader]]
        if sound and is_vague[candidate]:
            explained = canonical(relations.correlation, [candidate], sound) ** 2
            is_blend[candidate] = explained > BLEND_EXPLAINED
        leaders.append(candidate)
    return is_blend


def _growing(
    members: list[int], least_gain: float, worth: np.ndarray, relations: Relations
) -> _Growing:
    left, is_option = relations.correlation, worth > 0
    if members:
        within = left[np.ix_(members, members)]
        left = left - left[:, members] @ np.linalg.solve(within, left[members])
        is_option &= relations.compatible[:, members].all(1) & relations.related[:, members].any(1)
        is_option &= len(members) < MOST_MEMBERS
    unexplained = np.diag(left)
    options = np.flatnonzero(is_option & (unexplained > LEAST_NEW))
    r2 = 1 - unexplained + np.square(left[options]) / unexplained[options, None]
    return _Growing(members, least_gain, options, r2.clip(0, 1) ** POWER)


def _best_step(
    states: list[_Growing], covered: np.ndarray, worth: np.ndarray, relations: Relations
) -> tuple[int, int, float] | None:
    """A state's number, the candidate that it should take, and the gain; None if none is worth it.

    An option that would make two states alike is struck off for good.
    """
    steps = []
    for number, state in enumerate(states):
        gains = (state.cover - covered).clip(0) @ worth * np.sqrt(worth[state.options])
        enough = gains > state.least_gain
        steps += [
            (gain, number, o) for gain, o in zip(gains[enough], state.options[enough], strict=True)
        ]
    for gain, number, option in sorted(steps, reverse=True):
        state = states[number]
        others = (own.members for own in states if own.members and own is not state)
        grown = [*state.members, option]
        if all(canonical(relations.correlation, grown, own) <= DISTINCT for own in others):
            return number, int(option), gain
        kept = state.options != option
        state.options, state.cover = state.options[kept], state.cover[kept]
    return None
