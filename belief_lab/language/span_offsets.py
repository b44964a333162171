"""Notice spans that were counted in another form of their text, and so lie on the wrong words."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence

import regex

from belief_lab.errors import UserError

Ends = Sequence[tuple[int, int]]
MOSTLY = 0.9
COUNTINGS: dict[str, Callable[[str], str]] = {
    "with an accent and its letter as one character": lambda t: unicodedata.normalize("NFC", t),
    "with CRLF as one character": lambda text: text.replace("\r\n", "\n"),
    "without the spaces before the text": str.lstrip,
    "in UTF-16, as JavaScript does": lambda text: _stretched(text, "utf-16-le", unit=2),
    "in bytes": lambda text: _stretched(text, "utf-8", unit=1),
}
"""Each gives a text in which characters lie where that way of counting puts them."""
_WITHIN_WORD = regex.compile(r"\w\w")


def check_counting(spanned: Iterable[tuple[str, str, Ends]]) -> None:
    """Refuse spans that cut words as they stand, and fit them when counted in another way.

    Each item is a text's place, such as "Row 3", the text, and its spans' starts and ends.
    """
    items = [item for item in spanned if item[2]]
    misfits = [item for item in items if not _fits_words(*item[1:])]
    for counting, recount in COUNTINGS.items():
        mended = [place for place, text, ends in misfits if _fits_words(recount(text), ends)]
        if not mended:
            continue
        unfit = sum(not _fits_words(recount(text), ends) for _, text, ends in items)
        if unfit <= (1 - MOSTLY) * len(misfits):
            raise UserError(
                f"{mended[0]} has spans that cut its words, but would fit them if counted"
                f" {counting}. Count the characters of the text as it is stored, as Python does."
            )


def _fits_words(text: str, ends: Ends) -> bool:
    def is_edge(place: int) -> bool:
        return place == 0 or not _WITHIN_WORD.match(text, place - 1)

    return all(end <= len(text) and is_edge(start) and is_edge(end) for start, end in ends)


def _stretched(text: str, encoding: str, unit: int) -> str:
    if text.isascii():
        return text
    widths = (len(each.encode(encoding, "replace")) // unit for each in text)
    return "".join(each.ljust(width, each) for each, width in zip(text, widths, strict=True))
