"""Whole texts and chats as a causal model reads them, with each token's characters and turn."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from belief_lab.errors import require
from belief_lab.language.conversations import Chat, Markers, Turn, as_chat, templated, turns_of
from belief_lab.language.models import start_token


@dataclass(frozen=True)
class FramedText:
    text: str
    """The text itself, or the chat as the model's template writes it."""
    tokens: np.ndarray
    """(tokens,). The first is the start token, or the first of the chat's template."""
    offsets: np.ndarray
    """(tokens, 2): where each starts and ends in `text`. An added start token has (0, 0)."""
    messages: list[Turn]
    """A chat's messages, each with its role and its place in `text`. Plain text has none."""
    chat: Chat | None = None
    """The messages as they were given, if they came as a list."""

    @property
    def contents(self) -> list[str]:
        """Those of a chat's messages, as they were given."""
        if self.chat:
            return [message["content"] for message in self.chat]
        return [self.text[turn.start : turn.end] for turn in self.messages]

    @property
    def last_characters(self) -> np.ndarray:
        """(tokens,): where each token's last character lies, spaces aside unless it has no other.

        An added start token has −1.
        """
        lasts = []
        for start, end in self.offsets.tolist():
            visible = len(self.text[start:end].rstrip())
            lasts.append(start + visible - 1 if visible else end - 1)
        return np.array(lasts, int)

    @property
    def turns(self) -> np.ndarray:
        """(tokens,): the number of the message that each token is part of, or −1."""
        turns = np.full(len(self.tokens), -1)
        starts, ends = self.offsets.T
        for number, turn in enumerate(self.messages):
            if turn.end > turn.start:
                turns[(starts < turn.end) & (ends > turn.start)] = number
        return turns

    @property
    def roles(self) -> list[str | None]:
        """Each token's role. The template's own tokens and plain text have None."""
        return [self.messages[turn].role if turn >= 0 else None for turn in self.turns]


class Framer:
    """Plain text follows one start token, and stays text where it spells a special token.

    A chat has exactly the tokens of its template, whether it comes as messages or as a string.
    """

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer, self.start = tokenizer, start_token(tokenizer)
        self.markers = Markers.of(tokenizer)

    def tokens(self, given: str | Chat) -> list[int]:
        """The tokens alone, which is quicker than `frame`."""
        if not isinstance(given, str):
            return list(self._encode(templated(self.tokenizer, given), is_chat=True)["input_ids"])
        if self.markers.is_chat(given):
            return list(self._encode(given, is_chat=True)["input_ids"])
        return [self.start, *self._encode(given, is_chat=False)["input_ids"]]

    def frame(self, given: str | Chat) -> FramedText:
        if isinstance(given, str):
            text = given
            messages = list(self.markers.turns(text)) if self.markers.is_chat(text) else []
        else:
            text, messages = templated(self.tokenizer, given), turns_of(self.tokenizer, given)
        encoded = self._encode(text, is_chat=bool(messages), offsets=True)
        require(
            "offset_mapping" in encoded,
            f"The tokenizer of {self.tokenizer.name_or_path} does not say where its tokens lie in"
            " a text; use one that has a tokenizer.json.",
        )
        tokens, offsets = encoded["input_ids"], encoded["offset_mapping"]
        if not messages:
            tokens, offsets = [self.start, *tokens], [(0, 0), *offsets]
        chat = None if isinstance(given, str) else given
        return FramedText(text, np.array(tokens), np.array(offsets), messages, chat)

    def _encode(self, text: str, is_chat: bool, offsets: bool = False) -> Any:
        return self.tokenizer(
            text,
            add_special_tokens=False,
            split_special_tokens=not is_chat,
            return_offsets_mapping=offsets,
            verbose=False,
        )


def frame_texts(tokenizer: Any, texts: str | Iterable[Any]) -> list[FramedText]:
    """Each string or chat in full, unchanged and in order. One of them may be given alone."""
    items: list[Any] = [texts] if isinstance(texts, str) else list(texts)
    if items and all(isinstance(item, Mapping) for item in items):
        items = [items]
    framer, framed = Framer(tokenizer), []
    for number, item in enumerate(items, 1):
        given = item if isinstance(item, str) else as_chat(item, f"Text {number}")
        framed.append(framer.frame(given or ""))
    return framed
