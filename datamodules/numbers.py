"""Scores as people type them: with a decimal point or comma, and any minus sign."""

import re
from collections.abc import Sequence

from belief_lab.errors import UserError, require

MAX_SCORE = 1e15
_NUMBER = re.compile(r"[-+−–]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+−]?[0-9]+)?")
_THOUSANDS = re.compile(r"[-+−–]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def as_number(cell: str) -> float:
    return float(cell.replace("−", "-").replace("–", "-").replace(",", "."))


def read_scores(cells: Sequence[str], rows: Sequence[int], decimal: str | None) -> list[float]:
    """A column of scores. A mark that may part thousands is refused unless `decimal` decides."""
    for cell, row in zip(cells, rows, strict=True):
        if not is_number(cell) or abs(as_number(cell)) > MAX_SCORE:
            raise UserError(
                f"Row {row} has the score {cell[:40]!r}, which is not a plain number of at most 15"
                " digits. Mend the row, or name the scores with --data.score_column."
            )
    marked = {mark: [n for n, cell in enumerate(cells) if mark in cell] for mark in ".,"}
    grouped = {m: [n for n in marked[m] if _THOUSANDS.fullmatch(cells[n])] for m in marked}
    if decimal:
        other = "," if decimal == "point" else "."
        for n in marked[other]:
            require(
                _THOUSANDS.fullmatch(cells[n]),
                f"Row {rows[n]} has the score {cells[n]!r}, but data.decimal is {decimal}.",
            )
        return [as_number(cell.replace(other, "")) for cell in cells]
    for mark, doubtful in grouped.items():
        if doubtful and marked[","] and len(doubtful) == len(marked[mark]):
            raise UserError(
                f"Row {rows[doubtful[0]]} has the score {cells[doubtful[0]]!r}, where {mark!r} may"
                " mark decimals or thousands. Set --data.decimal comma or --data.decimal point."
            )
    return [as_number(cell) for cell in cells]
