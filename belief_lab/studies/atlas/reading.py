"""Read states along new texts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from belief_lab.language.reader import Model
from belief_lab.states.state import State
from belief_lab.states.windows import Windows
from belief_lab.studies.atlas.words import token_texts


@dataclass(frozen=True)
class Reading:
    """One text. Its first token, a start token or the first of a chat's template, is left out."""

    tokens: list[str]
    offsets: np.ndarray = field(repr=False)
    """(tokens, 2): where each starts and ends in the text, or in a chat as its template has it."""
    values: dict[str, np.ndarray] = field(repr=False)
    """For each state's id, (tokens, r)."""
    states: Sequence[State] = field(default=(), repr=False)
    sinks: tuple[int, ...] = ()
    """The numbers of the tokens that are attention sinks. There a state keeps its last value."""

    def _repr_html_(self) -> str:
        from belief_lab.report.notebook import reading_html

        return reading_html(self.tokens, self.values, self.states)


def read_texts(model: Model, states: Sequence[State], texts: Any, context: int) -> list[Reading]:
    windows = Windows.of(model, texts, context)
    values, is_sink = windows.values(states)
    ends = np.cumsum([0, *(len(text.tokens) - 1 for text in windows.texts)])
    return [
        Reading(
            tokens=token_texts(model, text.tokens)[1:],
            offsets=text.offsets[1:],
            values={name: own[span] for name, own in values.items()},
            states=states,
            sinks=tuple(np.flatnonzero(is_sink[span]).tolist()),
        )
        for text, span in zip(windows.texts, map(slice, ends[:-1], ends[1:]), strict=True)
    ]
