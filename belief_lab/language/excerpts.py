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
    found, previous, first = [], 0, 0
    for end in range(1, len(tokens) + 1):
        # Decoding starts a whole piece earlier, since a decoder may drop the first token's space.
        before = _decoded(tokenizer, tokens[previous:first])
        through = _decoded(tokenizer, tokens[previous:end])
        is_whole = not through.endswith(PART_OF_A_CHARACTER) or end - first > MOST_BYTES
        if not is_whole and end == len(tokens):  # the text may really end in that character
            is_whole = tokenizer.encode(through, add_special_tokens=False)[-1:] == tokens[-1:]
        if is_whole:
            follows = through.startswith(before)
            found.append(
                through[len(before) :] if follows else _decoded(tokenizer, tokens[first:end])
            )
            previous, first = first, end
        else:
            found.append("")
    return found


def _decoded(tokenizer: Any, tokens: list[int]) -> str:
    """Tidying would take back a space that an earlier piece has shown."""
    return str(tokenizer.decode(tokens, clean_up_tokenization_spaces=False))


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
