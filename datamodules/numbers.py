"""Scores as people type them: with a decimal point or comma, and any minus sign."""

import re

from belief_lab.errors import require

_NUMBER = re.compile(r"[-+−–]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+−]?[0-9]+)?")
_THOUSANDS = re.compile(r"[-+−–]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def are_numbers(cells: list[str]) -> bool:
    return sum(map(is_number, cells)) > len(cells) / 2


def as_number(cell: str) -> float:
    return float(re.sub("[−–]", "-", cell).replace(",", "."))


def read_scores(cells: list[str], rows: list[int], decimal: str | None) -> list[float]:
    """A column of scores. A mark that may part thousands is refused unless `decimal` decides."""
    decimals = set("".join(cell for cell in cells if not _THOUSANDS.fullmatch(cell)))
    doubtful = {".", ","} - decimals if "," in "".join(cells) and not decimal else set()
    grouping = {"point": ",", "comma": ".", None: " "}[decimal]
    for cell, row in zip(cells, rows, strict=True):
        has = f"Row {row} has the score {cell[:40]!r}"
        plain = is_number(cell) and abs(as_number(cell)) <= 1e15
        require(plain, f"{has}, not a number of up to 15 digits. Mend it or --data.score_column.")
        require(grouping not in cell or _THOUSANDS.fullmatch(cell), f"{has}; check data.decimal.")
        require(not doubtful & set(cell), f"{has}; set --data.decimal to comma or point.")
    return [as_number(cell.replace(grouping, "")) for cell in cells]
