"""From proposals to states: their directions, corners, tokens and passages."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np
import torch

from belief_lab.language.reader import Model
from belief_lab.language.sites import Site
from belief_lab.states.memory import describe
from belief_lab.states.state import Corner, State
from belief_lab.studies.atlas.maths.corners import (
    LISTED,
    arriving_tokens,
    certainty,
    corner_weights,
    kind_of,
    stride,
)
from belief_lab.studies.atlas.maths.readers import Sums
from belief_lab.studies.atlas.passages import strongest_passages
from belief_lab.studies.atlas.refining import final_readers
from belief_lab.studies.atlas.search import Proposals
from belief_lab.studies.atlas.streams import Sample
from belief_lab.studies.atlas.words import token_names

NEARLY_AS_WELL = 0.9
"""A state lives at the sites where its R² is at least this share of the best."""


def described(
    model: Model,
    sample: Sample,
    sites: Sequence[Site],
    proposals: Proposals,
    further: Mapping[int, Sums],
) -> list[State]:
    """The proposed states in their order. The sample holds the sites, and then `FINAL`."""
    proposals = final_readers(model, sample, proposals, further)
    states = {}
    for site in proposals.used_sites:
        stream = sample.at(site)
        for number in np.unique(proposals.state[proposals.members_at(site)]).tolist():
            own = proposals.state == number
            read = proposals.read[own]
            state, values = _directions(f"s{number + 1}", sites[site], read, stream, sample)
            state = _with_sites(state, sites, proposals.r2[:, own].mean(1))
            states[number] = _with_words(state, values, proposals.on[:, own], sample, model)
    return [states[number] for number in sorted(states)]


def _directions(
    name: str, site: Site, read: np.ndarray, stream: torch.Tensor, sample: Sample
) -> tuple[State, np.ndarray]:
    """A state whose values have mean 0 and variance 1, and those values.

    It is written along the stream's regression on it, with token and position held fixed. So an
    edit brings with it what the state brings, but not the tokens that happen to set it.
    """
    timeline = sample.text.timeline
    raw = (stream @ torch.from_numpy(read).to(stream).T).cpu().numpy().astype(float)
    spread = raw.std(0).clip(1e-12)
    read, values = read / spread[:, None], (raw - raw.mean(0)) / spread
    own = timeline.within_token(timeline.centred(values))
    moves = (torch.from_numpy(own - own.mean(0)).to(stream).T @ stream).cpu().numpy().astype(float)
    state = State(
        id=name,
        site=str(site),
        read_directions=read.astype(np.float32),
        write_directions=(np.linalg.pinv(moves @ read.T) @ moves).astype(np.float32),
        offset=(raw.mean(0) / spread).astype(np.float32),
    )
    return state, values


def _with_sites(state: State, sites: Sequence[Site], r2: np.ndarray) -> State:
    by_site = dict(zip(map(str, sites), r2.tolist(), strict=True))
    least = min(NEARLY_AS_WELL * r2.max(), by_site[state.site])
    lives_at = tuple(site for site, own in by_site.items() if own >= least)
    return replace(state, sites=lives_at, r2_by_site=by_site)


def _with_words(
    state: State, values: np.ndarray, on: np.ndarray, sample: Sample, model: Model
) -> State:
    text, timeline = sample.text, sample.text.timeline
    weights = corner_weights(on)
    places = weights.T @ values / weights.sum(0)[:, None]
    arriving = arriving_tokens(weights, timeline)
    corners = tuple(
        Corner(tuple(place.tolist()), float(share), token_names(model, tokens, text))
        for place, share, tokens in zip(places, weights.mean(0), arriving, strict=True)
    )
    state = replace(state, corners=corners)
    nearness = state.corner_weights(values)
    return replace(
        state,
        kind=kind_of(certainty(on, timeline), stride(nearness, arriving, timeline)),
        on=in_turn([corner.tokens for corner in corners[1:]]),
        off=corners[0].tokens,
        half_life=describe(timeline, timeline.centred(values)).half_life,
        passages=strongest_passages(state, values, text, model),
    )


def in_turn(lists: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """The first of each list, then the second of each, and so on, without repeats."""
    mixed = (word for row in zip_longest(*lists) for word in row if word is not None)
    return tuple(dict.fromkeys(mixed))[: max(LISTED, 2 * len(lists))]
