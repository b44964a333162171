"""Take passages of a labelled file, label by label, until there are enough."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from belief_lab.errors import UserError
from belief_lab.language.spans import UNLABELLED, token_labels
from belief_lab.language.whole_texts import FramedText, Framer
from belief_lab.studies.tracking.labels.files import LabelledFile


@dataclass(frozen=True)
class Passage:
    """What the model reads in one go. Each array has an entry for each token after the opening."""

    text: int
    """The number of the text that it is part of."""
    opening: int
    """The start token, or the first of a chat's template."""
    tokens: np.ndarray
    labels: np.ndarray
    turns: np.ndarray | None
    """In a chat, each token's message, counted from the first or from `data.turn_column`'s."""
    roles: dict[int, str]
    """The role of each of those turns."""
    is_whole: bool


def passages(
    file: LabelledFile, framer: Framer, length: int, rng: np.random.Generator
) -> Iterator[Passage]:
    """A passage of each text, at random and label by label; then further ones of long texts."""
    order = rng.permutation(len(file.texts))
    rank = np.empty(len(order), int)
    for label in range(len(file.names)):
        own = file.labels[order] == label
        rank[own] = np.arange(own.sum())
    waiting: deque[deque[Passage]] = deque()
    for number in order[np.argsort(rank, kind="stable")].tolist():
        try:
            own_passages = deque(_passages_of(file, number, framer, length))
        except UserError as error:
            raise UserError(f"Row {file.rows[number]}: {error}") from None
        if own_passages:
            yield own_passages.popleft()
            waiting.append(own_passages)
    while waiting:
        if own_passages := waiting.popleft():
            yield own_passages.popleft()
            waiting.append(own_passages)


def _passages_of(file: LabelledFile, number: int, framer: Framer, length: int) -> list[Passage]:
    """Plain text with spans is read in pieces, the first of which has the text's rarest label.

    Any other text is cut, since a later piece would lack what its label or its turn rests on.
    """
    text = file.texts[number]
    if file.spans is None and not framer.markers.contents(text):
        opening, *rest = framer.tokens(text)  # without offsets, which not every tokenizer gives
        tokens = np.array(rest[:length], int)
        labels = np.full(len(tokens), file.labels[number])
        whole = Passage(number, opening, tokens, labels, None, {}, len(rest) <= length)
        return [whole] if rest else []
    framed = framer.frame(text)
    labels = _labels(file, number, framed)
    first_turn = file.telling_turns[number] if file.telling_turns else 0
    turns = framed.turns - first_turn if framed.messages else None
    roles = {turn - first_turn: each.role for turn, each in enumerate(framed.messages)}
    found = []
    for first in [1] if framed.messages else range(1, len(framed.tokens), length):
        own = slice(first, first + length)
        if (labels[own] != UNLABELLED).any():
            passage = Passage(
                text=number,
                opening=int(framed.tokens[0]),
                tokens=framed.tokens[own],
                labels=labels[own],
                turns=None if turns is None else turns[own],
                roles=roles,
                is_whole=len(framed.tokens) - 1 <= length,
            )
            found.append(passage)
    return sorted(found, key=lambda passage: file.labels[number] not in passage.labels)


def _labels(file: LabelledFile, number: int, framed: FramedText) -> np.ndarray:
    if file.spans is None:
        return np.where(framed.turns >= 0, file.labels[number], UNLABELLED)
    numbers = {name: place for place, name in enumerate(file.names)}
    return token_labels(framed, file.spans[number], numbers, file.outside)
