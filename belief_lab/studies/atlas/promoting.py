"""The tokens that the model finds likelier when a state is pushed toward each of its corners."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from belief_lab.language.reader import Model, Start
from belief_lab.language.sites import Site
from belief_lab.states.meaning import LEAST_COUNT, promoted
from belief_lab.states.state import State
from belief_lab.studies.atlas.describing import in_turn
from belief_lab.studies.atlas.maths.corners import LISTED
from belief_lab.studies.atlas.text import Text
from belief_lab.studies.atlas.words import token_names

CHUNKS, POSITIONS = 4, 16
LEAST_GROUPS = 3
"""Tokens of one odd file, such as a table of emoji, would otherwise lead every list."""


def common_tokens(tokens: np.ndarray, groups: np.ndarray) -> np.ndarray:
    once_per_group, _ = np.unique([tokens, groups], axis=1)
    counts, group_counts = np.bincount(tokens), np.bincount(once_per_group)
    counts[group_counts < min(LEAST_GROUPS, group_counts.max())] = 0
    return np.flatnonzero(counts >= min(LEAST_COUNT, counts.max()))


def with_promoted(model: Model, states: Sequence[State], text: Text) -> list[State]:
    """Only states that passed are pushed, since each corner takes a pass over a few chunks."""
    common = common_tokens(text.tokens[text.analysed], text.groups[text.analysed.nonzero()[0]])
    longest = np.argsort(-text.lengths.clip(max=POSITIONS), kind="stable")[:CHUNKS]
    chunks = text.tokens[longest, : min(POSITIONS, text.lengths[longest].min())]
    sites = list(dict.fromkeys(state.site for state in states if state.passed))
    streams = dict(zip(sites, model.read(chunks, sites) if sites else [], strict=True))

    def pushed(state: State) -> State:
        start = Start.of(Site.parse(state.site), streams[state.site].cpu().numpy())
        places = np.array([corner.value for corner in state.corners], np.float32)
        moves = (places - places.mean(0)) @ state.write_directions
        raised = promoted(model, chunks, start, moves, common)
        corners = tuple(
            replace(corner, promotes=token_names(model, own[:LISTED], text))
            for corner, own in zip(state.corners, raised, strict=True)
        )
        promotes = in_turn([corner.promotes for corner in corners[1:]])
        return replace(state, corners=corners, promotes=promotes)

    return [pushed(state) if state.passed else state for state in states]
