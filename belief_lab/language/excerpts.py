"""Token ids as text to read, with one of them marked."""

from typing import Any

PART_OF_A_CHARACTER = "\N{REPLACEMENT CHARACTER}"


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
