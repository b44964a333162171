"""What a user may ask a state to be: a number, a vector, an end, a corner, or its mean."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import numpy as np

from belief_lab.errors import UserError, require

if TYPE_CHECKING:
    from belief_lab.states.state import State


def coordinates(state: State, value: Any) -> np.ndarray:
    """(r,), in the state's own coordinates."""
    if isinstance(value, str):
        if value == "mean":
            return np.zeros(state.dimensions)
        return np.array(state.corners[_corner(state, value)].value)
    given = np.asarray(value.tolist() if hasattr(value, "tolist") else value, dtype=object)
    are_numbers = all(
        isinstance(each, int | float | np.number) and not isinstance(each, bool)
        for each in given.flat
    )
    require(
        are_numbers and given.ndim <= 1 and given.size == state.dimensions,
        f"{state.id} cannot be set to {value!r:.60}. {_choices(state)}",
    )
    numbers = given.astype(float).reshape(-1)
    require(np.isfinite(numbers).all(), f"{state.id} cannot be set to NaN or infinity.")
    return numbers


def rank_of(word: str, tokens: tuple[str, ...]) -> int | None:
    """The first place of a word among listed tokens, whatever its case and its spaces."""
    wanted = _plain(word.replace("\n", "↵"))
    for rank, token in enumerate(tokens):
        characters = re.fullmatch(r"⟨(\S+(?: \S+)?)⟩", token)  # a token of bytes, by its characters
        if wanted in map(_plain, [token, *characters[1].split()] if characters else [token]):
            return rank
    return None


def _plain(token: str) -> str:
    return token.strip().casefold() or token


def _corner(state: State, name: str) -> int:
    count = len(state.corners)
    has_two_ends = count == 2 or (count > 2 and state.dimensions == 1)
    numbered = re.fullmatch(r"V(\d+)", name)
    if name == "on" and has_two_ends:
        return count - 1
    if name == "off" and (has_two_ends or state.off):
        return 0
    if numbered and int(numbered[1]) < count:
        return int(numbered[1])
    ranks = {  # a corner that also makes the token likelier comes first
        number: (rank_of(name, corner.promotes) is None, rank)
        for number, corner in enumerate(state.corners)
        if name not in ("on", "off") and (rank := rank_of(name, corner.tokens)) is not None
    }
    if not ranks:
        raise UserError(f"{state.id} has no corner {name!r:.60}. {_choices(state)}")
    best = [number for number, rank in ranks.items() if rank == min(ranks.values())]
    require(
        len(best) == 1,
        f"{name!r} moves {state.id} to {' and '.join(f'V{n}' for n in best)} alike; name one.",
    )
    return best[0]


def _choices(state: State) -> str:
    numbers = "a number" if state.dimensions == 1 else f"{state.dimensions} numbers"
    corners = [
        f"'V{number}' ({', '.join(token.strip() for token in corner.tokens[:3]) or 'no tokens'})"
        for number, corner in enumerate(state.corners)
    ]
    if not corners:
        return f"Give {numbers} or 'mean'."
    return f"Give {numbers}, 'mean', or a corner or one of its tokens: {', '.join(corners)}."
