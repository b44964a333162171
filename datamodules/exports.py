"""What R, Qualtrics and spreadsheets put around a table's rows."""

from collections.abc import Collection
from itertools import takewhile

from belief_lab.datamodules.table_files import Row
from belief_lab.errors import UserError

SPREADS = {"sd", "s.d", "std", "stdev", "std dev", "std. dev", "standard deviation", "sem"}
SUMMARIES = SPREADS | {"mean", "m", "average", "median", "mode", "variance", "se", "min", "max"}
SUMMARIES |= {"minimum", "maximum", "n", "count", "sum", "total", "25%", "50%", "75%"}


def below_header(header: list[str], rows: list[Row]) -> tuple[list[str], list[Row]]:
    """Qualtrics ends its three header rows with import ids. R names no column of row numbers."""
    ids = [n for n, row in enumerate(rows[:2], 1) if row.cells[0].startswith('{"ImportId"')]
    are_numbered = len({row.cells[0] for row in rows if row.cells[0].isdecimal()}) == len(rows)
    are_longer = all(len(row.cells) == len(header) + 1 for row in rows)
    if header and are_longer and are_numbered and any(row.cells[-1] for row in rows):
        header = ["", *header]
    return header, rows[max(ids, default=0) :]


def refuse_summaries(rows: list[Row], text: int, used: Collection[int]) -> None:
    """One word such as `median` may end a list of words; several, or `SD`, are a footer."""
    upward = (row for row in reversed(rows) if all(row.cells[n] for n in used))
    words = ((row, row.cells[text].casefold().rstrip(":.")) for row in upward)
    footer = list(takewhile(lambda pair: pair[1] in SUMMARIES, words))
    if len(footer) > 1 or any(word in SPREADS for _, word in footer):
        first = footer[-1][0]
        raise UserError(
            f"Row {first.number}, {first.cells[text]!r}, starts a summary of the other rows."
            " Remove the summary, or move it up if these are sentences."
        )
