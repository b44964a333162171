"""One tag for each word, or for each message of a chat, as spans."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from belief_lab.errors import require
from belief_lab.language.conversations import Chat, as_chat, parse_list
from belief_lab.language.spans import Span

NO_TAG = ("", "_", "-100")
"""CoNLL-U writes the second for a value that it lacks, and Hugging Face's scripts the third."""
_CHUNK_TAG = re.compile(r"[BIESLU]-(.+)")
Place = tuple[int, int, int | None]
"""A start, an end and a turn."""


def tagged_text(words: Any, tags: Any, place: str) -> tuple[str | Chat, list[Span]]:
    """The text and a span for each tag. Either may be a list, or a string with spaces.

    Words of a list are joined by spaces, unless they bring their own.
    """
    listed = parse_list(tags) if isinstance(tags, str) else tags
    if not isinstance(listed, list):
        listed = str(tags).split()
    names = ["" if tag is None else str(tag).strip() for tag in listed]
    parts = (parse_list(words) or words) if isinstance(words, str) else words
    text: str | Chat
    places: list[Place]
    if not isinstance(parts, list):
        text, unit = str(parts), "word"
        places = [(*word.span(), None) for word in re.finditer(r"\S+", text)]
    elif any(isinstance(part, dict) for part in parts):
        text, unit = as_chat(parts, place), "message"
        places = [(0, len(message["content"]), turn) for turn, message in enumerate(text)]
    else:
        (text, places), unit = _joined([str(word) for word in parts]), "word"
    require(
        len(places) == len(names),
        f"{place} has {len(places):,} {unit}(s) and {len(names):,} tag(s). Give a tag for each, or"
        " set data.text_column to the column that lists the words.",
    )
    return text, [
        Span(start, end, name, turn)
        for (start, end, turn), name in zip(places, names, strict=True)
        if name not in NO_TAG
    ]


def _joined(words: Sequence[str]) -> tuple[str, list[Place]]:
    """The text, and where each word lies in it. The spaces between words have no tag."""
    brings_spaces = any(word != word.strip() and not word.isspace() for word in words)
    parts, places, start = list[str](), list[Place](), 0
    for word in words:
        parts.append(word if brings_spaces or not parts else f" {word}")
        end = start + len(parts[-1].rstrip())
        places.append((end - len(word.strip()), end, None))
        start += len(parts[-1])
    return "".join(parts).rstrip(), places


def chunk_labels(tags: Iterable[str], outside: str | None) -> dict[str, str]:
    """Each tag's label. Where all are chunk tags, B-PER and I-PER are PER, and O is `outside`."""
    distinct = set(tags)
    chunks = {tag: _CHUNK_TAG.fullmatch(tag) for tag in distinct - {"O"}}
    labels = {tag: chunk[1] for tag, chunk in chunks.items() if chunk}
    if len(labels) < len(chunks):
        return {tag: tag for tag in distinct}
    return labels | {"O": outside or ""}
