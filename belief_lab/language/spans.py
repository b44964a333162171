"""Labels that change along a text: from spans of characters to a label for each token."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from belief_lab.errors import UserError, require
from belief_lab.language.conversations import Turn
from belief_lab.language.span_offsets import check_counting
from belief_lab.language.whole_texts import FramedText

OUTSIDE = "outside"
"""The label of text that lies in no span."""
UNLABELLED = -1
_EXAMPLE = '{"start": 0, "end": 5, "label": "name"}'
_FIELDS = {
    "start": ("start", "start_offset", "start_char", "begin"),
    "end": ("end", "end_offset", "end_char"),
    "label": ("label", "labels", "type", "tag"),
    "turn": ("turn",),
}
"""Each field's names, as spaCy, doccano and Label Studio write them."""


@dataclass(frozen=True)
class Span:
    """The characters from `start` up to, but not including, `end`, counted from 0."""

    start: int
    end: int
    label: str
    turn: int | None = None
    """In a chat, the number of the message whose content the characters are counted in."""


@dataclass(frozen=True)
class TokenLabels:
    names: list[str]
    labels: list[np.ndarray]
    """For each text, (tokens,): each token's place among the names, or `UNLABELLED`."""


def label_tokens(
    texts: Sequence[FramedText], spans: Sequence[Any], outside: str | None = OUTSIDE
) -> TokenLabels:
    """A label for each token of each text, from a list of spans for each.

    Text in no span has the label `outside`, or none if that is None. A start token and the tokens
    of a chat's template have none.
    """
    require(
        len(texts) == len(spans),
        f"There are {len(texts):,} texts and {len(spans):,} lists of spans; give a list for each.",
    )
    checked = [
        as_spans(own, None if text.chat else text.text, text.contents, f"Text {number}")
        for number, (text, own) in enumerate(zip(texts, spans, strict=True), 1)
    ]
    check_counting(
        (f"Text {number}", text.text, plain_ends(own))
        for number, (text, own) in enumerate(zip(texts, checked, strict=True), 1)
    )
    names = sorted(
        {span.label for own in checked for span in own} | ({outside} if outside else set())
    )
    numbers = {name: number for number, name in enumerate(names)}
    labels = [token_labels(*pair, numbers, outside) for pair in zip(texts, checked, strict=True)]
    return TokenLabels(names, labels)


def plain_ends(spans: Sequence[Span]) -> list[tuple[int, int]]:
    """The start and end of each span that is counted in the whole text, and not in a turn."""
    return [(span.start, span.end) for span in spans if span.turn is None]


def as_spans(value: Any, text: str | None, contents: Sequence[str], place: str) -> list[Span]:
    """One text's spans, checked and in order. `place` names the text in an error.

    Args:
        value: A list of {start, end, label} or of (start, end, label). In a chat a span also has a
            `turn`, and covers that whole message if it has no start and end.
        text: The text, or None for a list of messages.
        contents: Those of a chat's messages; empty for plain text.
        place: Such as "Row 3".
    """
    items = value.tolist() if hasattr(value, "tolist") else value
    require(
        items is None or isinstance(items, list | tuple),
        f"{place} has {str(value)[:40]!r} for its spans; give a list like [{_EXAMPLE}].",
    )
    spans = {_span(item, text, contents, place) for item in items or ()}
    require(
        len({span.turn is None for span in spans}) < 2,
        f"{place} has spans with a turn and spans without; give each its turn.",
    )
    ordered = sorted(spans, key=lambda span: (span.turn or 0, span.start, span.end, span.label))
    for first, second in pairwise(ordered):
        require(
            first.turn != second.turn or first.end <= second.start,
            f"{place} has spans that overlap: {_described(first)} and {_described(second)}. A"
            " token has one label, so keep one of them, or study each kind in a run of its own.",
        )
    return ordered


def _span(item: Any, text: str | None, contents: Sequence[str], place: str) -> Span:
    given = _fields(item)
    turn, label = given.get("turn"), given.get("label")
    if isinstance(label, list) and len(label) == 1:
        [label] = label
    malformed = f"{place} has the span {str(item)[:80]}; write each like {_EXAMPLE}."
    require(isinstance(label, str | int | float) and str(label).strip(), malformed)
    if turn is not None:
        turn = _whole_number(turn, malformed)
        require(
            0 <= turn < len(contents),
            f"{place} has a span in turn {turn}, and {len(contents)} message(s), counted from 0.",
        )
        text = contents[turn]
        if "start" not in given and "end" not in given:
            given |= {"start": 0, "end": len(text)}
    if text is None:
        raise UserError(f"{place} is a list of messages, so give each span its `turn`, from 0.")
    start, end = (_whole_number(given.get(name), malformed) for name in ("start", "end"))
    span = Span(start, end, str(label).strip(), turn)
    require(
        0 <= start <= end <= len(text),
        f"{place} has the span {_described(span)}, which does not lie in its text of"
        f" {len(text):,} characters. Count characters from 0, not bytes or tokens.",
    )
    require(
        start < end or not text,
        f"{place} has the empty span {_described(span)}. A span ends after its last character.",
    )
    quoted, found = given.get("text"), text[start:end]
    require(
        not isinstance(quoted, str) or quoted.strip() == found.strip(),
        f"{place} has the span {_described(span)} for {str(quoted)[:40]!r}, but those characters"
        f" are {found[:40]!r}. Count characters from 0, and leave out the end.",
    )
    return span


def _fields(item: Any) -> dict[str, Any]:
    if isinstance(item, Span):
        item = vars(item)
    if isinstance(item, list | tuple) and len(item) == 3:
        return dict(zip(("start", "end", "label"), item, strict=True))
    if not isinstance(item, Mapping):
        return {}
    given = {"text": item.get("text")}
    for field, names in _FIELDS.items():
        if values := [item[name] for name in names if item.get(name) is not None]:
            given[field] = values[0]
    return given


def _whole_number(value: Any, problem: str) -> int:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        raise UserError(problem) from None
    require(number.is_integer(), problem)
    return int(number)


def _described(span: Span) -> str:
    within = "" if span.turn is None else f" of turn {span.turn}"
    return f"{span.label[:40]!r} from {span.start} to {span.end}{within}"


def token_labels(
    text: FramedText, spans: Sequence[Span], numbers: Mapping[str, int], outside: str | None
) -> np.ndarray:
    """(tokens,): the number of each token's label, or `UNLABELLED` for one not among `numbers`.

    A model's state follows the whole token, so a token has the label of its last character that is
    not a space. A token of spaces alone has that of its last.
    """
    by_character = np.full(len(text.text) + 1, UNLABELLED)
    for turn in text.messages or [Turn("", 0, len(text.text))]:
        by_character[turn.start : turn.end] = numbers.get(outside or "", UNLABELLED)
    for span in spans:
        by_character[_characters(text, span)] = numbers.get(span.label, UNLABELLED)
    return by_character[text.last_characters]


def _characters(text: FramedText, span: Span) -> slice:
    if span.turn is None:
        return slice(span.start, span.end)
    turn, content = text.messages[span.turn], text.contents[span.turn]
    if span.end - span.start == len(content):
        return slice(turn.start, turn.end)
    require(
        text.text[turn.start : turn.end] == content.strip(),
        f"The chat template rewrites the message that opens {content[:40]!r}, so a span in it has"
        " no place. Label the whole turn.",
    )
    first = turn.start - (len(content) - len(content.lstrip()))
    return slice(*np.clip([first + span.start, first + span.end], turn.start, turn.end))
