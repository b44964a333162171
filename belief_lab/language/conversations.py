"""Chats: lists of messages, and text that a model's chat template has already written."""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

from belief_lab.errors import UserError, require

Chat = list[dict[str, Any]]
"""Messages, each with a `role` and a `content` that is a string."""
SHAREGPT_ROLES = {"human": "user", "gpt": "assistant"}
_SLOT = "\ue000"
"""Stands for a message's content. It is a private-use character, which no template holds."""
_PRINTED = re.compile(r"""\s*\[\s*\{\s*['"](role|content|from|value|label|name)['"]\s*:""")


@dataclass(frozen=True)
class Turn:
    """A message's role, and the characters of the templated text that hold its content."""

    role: str
    start: int
    end: int


def as_chat(value: Any, place: str) -> Chat:
    """Messages as OpenAI or ShareGPT lay them out. `place` names the value in an error."""
    messages = value.tolist() if hasattr(value, "tolist") else value
    require(
        isinstance(messages, list | tuple) and all(isinstance(m, Mapping) for m in messages),
        f"{place} holds {type(value).__name__}, not text; give a string, or a list of messages"
        ' such as {"role": "user", "content": "Hello"}.',
    )
    return [_message(message, place) for message in messages]


def parse_chat(cell: str, place: str) -> Chat | None:
    """The chat in a table's cell, or None if the cell holds other text."""
    messages = parse_list(cell) if _PRINTED.match(cell) else None
    return None if messages is None else as_chat(messages, place)


def parse_list(cell: str) -> list[Any] | None:
    """A list as JSON or Python writes it, or None for any other text."""
    if cell.lstrip().startswith("["):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                if isinstance(value := parse(cell.strip()), list):
                    return value
    return None


def _message(message: Mapping[str, Any], place: str) -> dict[str, Any]:
    given = {name: value for name, value in message.items() if value is not None}
    if "role" not in given and isinstance(speaker := given.get("from"), str):
        given = {"role": SHAREGPT_ROLES.get(speaker, speaker), "content": given.get("value")}
    content = given.get("content", "" if "tool_calls" in given else None)
    if isinstance(content, list):
        parts = [part.get("text") if isinstance(part, Mapping) else part for part in content]
        content = "".join(map(str, parts)) if all(isinstance(part, str) for part in parts) else None
    require(
        isinstance(given.get("role"), str) and isinstance(content, str),
        f"{place} has a message without a `role` and a `content` of text; mend or remove it.",
    )
    return given | {"content": content}


def spoken(chat: Chat) -> str:
    """The contents alone, a message to a line."""
    return "\n".join(message["content"] for message in chat)


def templated(tokenizer: Any, chat: Chat, opens_reply: bool = False) -> str:
    """The chat as the model's own template writes it, and if asked the start of its reply."""
    from jinja2 import TemplateError

    require(
        tokenizer.chat_template,
        f"The texts are lists of messages, and {tokenizer.name_or_path} has no chat template. Name"
        " an instruction-tuned model, or give each text as one string.",
    )
    try:
        return str(
            tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=opens_reply)
        )
    except TemplateError as error:
        raise UserError(
            f"The chat template of {tokenizer.name_or_path} refuses the chat that opens"
            f" {spoken(chat)[:60]!r}: {error}"
        ) from None


def turns_of(tokenizer: Any, chat: Chat) -> list[Turn]:
    """Where each message lies in `templated(tokenizer, chat)`."""
    text = templated(tokenizer, chat)
    markup = templated(tokenizer, [each | {"content": _SLOT} for each in chat]).split(_SLOT)
    require(
        len(markup) == len(chat) + 1,
        f"The chat template of {tokenizer.name_or_path} does not write each message once, so the"
        f" turns of the chat that opens {spoken(chat)[:60]!r} cannot be told apart.",
    )
    turns, end = [], 0
    for message, (before, after) in zip(chat, pairwise(markup), strict=True):
        content, earliest = message["content"].strip(), end + len(before.strip())
        start = text.find(content, earliest)
        if content and start >= 0:
            end = start + len(content)
        else:  # It is empty, or the template rewrote it, as some do with reasoning.
            start, end = earliest, max(earliest, text.find(after.strip(), earliest))
        turns.append(Turn(message["role"], start, end))
    return turns


@dataclass(frozen=True)
class Markers:
    """What a model's template writes before a message of each role, and after any message."""

    roles: Mapping[str, str]
    """Each opening marker's role. A model without a template has none."""
    closing: str = ""
    start: str = ""

    @classmethod
    def of(cls, tokenizer: Any) -> Self:
        if not tokenizer.chat_template:
            return cls({})
        chat = [{"role": role, "content": _SLOT} for role in ["user", "assistant"] * 2]
        try:
            _, to_assistant, to_user, _, last = templated(tokenizer, chat).split(_SLOT)
        except ValueError:  # The template is not one for plain conversations.
            return cls({})
        closing, start = last.strip(), tokenizer.bos_token or ""
        user = to_user.strip().removeprefix(closing).strip()
        assistant = to_assistant.strip().removeprefix(closing).strip()
        roles = {user.replace("user", "system"): "system", user: "user", assistant: "assistant"}
        return cls({marker: role for marker, role in roles.items() if marker}, closing, start)

    def is_chat(self, text: str) -> bool:
        """Whether the text opens as this template's chats do."""
        opening, markers = text.lstrip(), tuple(self.roles)
        return opening.startswith(markers) or opening.removeprefix(self.start).startswith(markers)

    def contents(self, text: str | Chat) -> list[str]:
        """Those of the messages of a chat in either form. Plain text has none."""
        if not isinstance(text, str):
            return [message["content"] for message in text]
        return [text[t.start : t.end] for t in self.turns(text)] if self.is_chat(text) else []

    def dialogue(self, text: str | Chat) -> str:
        """A chat's words without its markers and system prompt, which unrelated chats share."""
        if not isinstance(text, str):
            return spoken([each for each in text if each["role"] != "system"]) or spoken(text)
        turns = self.turns(text) if self.is_chat(text) else []
        return "\n".join(text[t.start : t.end] for t in turns if t.role != "system") or text

    def turns(self, text: str) -> Sequence[Turn]:
        """The messages of a chat that is already templated."""
        longest_first = sorted(self.roles, key=len, reverse=True)
        openings = list(re.finditer("|".join(map(re.escape, longest_first)), text))
        limits = [opening.start() for opening in openings[1:]] + [len(text)]
        turns = []
        for opening, limit in zip(openings, limits, strict=True):
            content = text[opening.end() : limit].rstrip().removesuffix(self.closing).rstrip()
            end = opening.end() + len(content)
            turns.append(Turn(self.roles[opening[0]], end - len(content.lstrip()), end))
        return turns
