"""Read states along new texts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from belief_lab.language.reader import Model
from belief_lab.language.tokens import start_token
from belief_lab.language.whole_texts import frame_texts
from belief_lab.states.state import State
from belief_lab.studies.atlas.text import token_lists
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

    def _repr_html_(self) -> str:
        from belief_lab.report.notebook import reading_html

        return reading_html(self.tokens, self.values, self.states)


def read_texts(model: Model, states: Sequence[State], texts: Any, context: int) -> list[Reading]:
    if model.tokenizer is None:
        tokens = token_lists(texts, model.vocabulary)
        offsets = [np.arange(len(own))[:, None] + [0, 1] for own in tokens]
    else:
        framed = frame_texts(model.tokenizer, texts)
        tokens, offsets = [own.tokens for own in framed], [own.offsets for own in framed]
    return [
        Reading(token_texts(model, own)[1:], spans[1:], values, states)
        for own, spans, values in zip(
            tokens, offsets, values_along(model, states, tokens, context), strict=True
        )
    ]


def values_along(
    model: Model, states: Sequence[State], texts: Sequence[np.ndarray], context: int
) -> list[dict[str, np.ndarray]]:
    """For each text's tokens but the first, each state's values.

    A text longer than the context is read in windows that overlap by half, so that the states
    meet only the positions at which they were found, and every token has text before it.
    """
    windows = [window for tokens in texts for window in _windows(model, tokens, context)]
    chunks = np.zeros((len(windows), context), np.int64)
    wanted = np.zeros(chunks.shape, bool)
    for number, (tokens, first) in enumerate(windows):
        chunks[number, : len(tokens)], wanted[number, first : len(tokens)] = tokens, True
    values = {state.id: np.empty((wanted.sum(), state.dimensions), np.float32) for state in states}
    sites = list(dict.fromkeys(state.site for state in states))
    for rows, streams in model.scan(chunks, sites, wanted) if sites else []:
        for state in states:
            stream = streams[sites.index(state.site)]
            read = torch.from_numpy(state.read_directions).to(stream)
            values[state.id][rows] = (stream @ read.T).cpu().numpy() - state.offset
    ends = np.cumsum([0, *(len(tokens) - 1 for tokens in texts)])
    spans = map(slice, ends[:-1], ends[1:])
    return [{name: own[span] for name, own in values.items()} for span in spans]


def _windows(model: Model, tokens: np.ndarray, context: int) -> Iterator[tuple[np.ndarray, int]]:
    """Each window's tokens, and its first position that no earlier window has read."""
    yield tokens[:context], 1
    overlap = context // 2
    for first in range(context, len(tokens), context - overlap):
        window = tokens[first - overlap : first - overlap + context].copy()
        if model.tokenizer is not None:
            window[0] = start_token(model.tokenizer)
        yield window, overlap
