"""Token ids as text to read, with one of them marked."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

PART_OF_A_CHARACTER = "\N{REPLACEMENT CHARACTER}"
MOST_BYTES = 8
"""Tokens after which a character that is still not whole is shown as it is."""
_EDGE = r"(?!(?<=\w)\w)"
"""Anywhere but between two letters."""


def around(tokenizer: Any, tokens: list[int], at: int) -> list[str]:
    """The text before `tokens[at]`, that token, and the text after it.

    A token may hold only some of a character's bytes; the whole character is then marked.
    """
    whole, before, through = (tokenizer.decode(tokens[:end]) for end in (None, at, at + 1))
    start = len(before.rstrip(PART_OF_A_CHARACTER))
    end = len(through.rstrip(PART_OF_A_CHARACTER)) + through.endswith(PART_OF_A_CHARACTER)
    return [
        whole[:start].lstrip(PART_OF_A_CHARACTER),
        whole[start:end],
        whole[end:].rstrip(PART_OF_A_CHARACTER),
    ]


def pieces(tokenizer: Any, tokens: list[int]) -> list[str]:
    """Each token's text, which join to the whole. A split character goes to its last token."""
    found, first = [], 0
    for end in range(1, len(tokens) + 1):
        before = tokenizer.decode(tokens[max(0, first - 1) : first])  # for a leading space
        text = tokenizer.decode(tokens[max(0, first - 1) : end])[len(before) :]
        if before.endswith(PART_OF_A_CHARACTER):
            text = tokenizer.decode(tokens[first:end])
        is_whole = not text.endswith(PART_OF_A_CHARACTER) or end - first > MOST_BYTES
        found.append(text if is_whole else "")
        first = end if is_whole else first
    return found


def token_name(tokenizer: Any, token: int) -> str:
    """One token, to stand alone in a list."""
    text = tokenizer.decode([int(token)]).replace("\n", "↵")
    return f"⟨bytes {token}⟩" if PART_OF_A_CHARACTER in text else text


def spelling(tokenizer: Any, tokens: list[int], words: Sequence[str]) -> np.ndarray:
    """Marks the tokens that hold any part of one of the words, but not within a longer word."""
    marked = np.zeros(len(tokens), bool)
    if not words:
        return marked
    texts = pieces(tokenizer, tokens)
    whole, ends = "".join(texts), np.cumsum([len(text) for text in texts])
    for word in words:
        for found in re.finditer(f"{_EDGE}{re.escape(word)}{_EDGE}", whole):
            first, last = np.searchsorted(ends, [found.start(), found.end() - 1], "right")
            while first and not texts[first - 1]:  # the earlier bytes of its first character
                first -= 1
            marked[first : last + 1] = True
    return marked
