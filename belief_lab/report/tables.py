"""A table of results: one object gives its CSV file and its place on the page."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, Self

from belief_lab.report.numbers import is_missing, number
from belief_lab.runs.store import plain, write_csv

Row = Mapping[str, Any]
LONGEST_WORD = 24
"""In characters. The page breaks a longer word."""
EM_PER_CHARACTER, EM_BETWEEN_COLUMNS, PROSE_CHARACTERS = 0.56, 1.0, 16


@dataclass(frozen=True)
class Column:
    """How the page shows one key of the rows."""

    key: str
    heading: str | None = None
    """By default the key, with spaces for its underscores."""
    _: KW_ONLY
    digits: int = 3
    form: Callable[[Any], str] | None = None
    """Writes a value in place of `number`, as `p_value` does. Only `Markup` is read as HTML."""
    spread: str | None = None
    """The key of a standard deviation, which follows the value after a ±."""
    ends: tuple[str, str] | None = None
    """The keys of an interval's ends, which follow the value in brackets."""
    link: Callable[[Row], str] | None = None
    """Gives the address, within the page or its folder, to which a row's cell leads."""

    @property
    def label(self) -> str:
        return self.key.replace("_", " ") if self.heading is None else self.heading

    def text(self, row: Row) -> str:
        text = self._written(row.get(self.key))
        if self.spread and not is_missing(row.get(self.spread)):
            text += f" ± {self._written(row[self.spread])}"
        if self.ends and not is_missing(row.get(self.ends[0])):
            low, high = (self._written(row[key]) for key in self.ends)
            text += f" ({low} to {high})"
        return text

    def _written(self, value: Any) -> str:
        if self.form and value is not None:
            return self.form(value)
        if isinstance(value, str):
            return value
        if isinstance(value, list | tuple):
            return ", ".join(number(item, self.digits) for item in plain(value))
        return number(plain(value), self.digits)


@dataclass(frozen=True)
class Table:
    """The CSV file has every key of the rows, unrounded. The page has the `columns`."""

    name: str | None
    """The file is `NAME.csv`. A table without a name is only for the page."""
    rows: Sequence[Row]
    columns: Sequence[Column] = ()
    """By default, one for each key."""
    _: KW_ONLY
    title: str = ""
    note: str = ""
    """What a reader needs to know to read it."""

    @property
    def file(self) -> str | None:
        return f"{self.name}.csv" if self.name else None

    @property
    def shown(self) -> list[Column]:
        """The columns in which some row has a value."""
        keys = dict.fromkeys(key for row in self.rows for key in row)
        return [
            column
            for column in self.columns or map(Column, keys)
            if any(not is_missing(row.get(column.key)) for row in self.rows)
        ]

    def where(self, **values: Any) -> Self:
        """Keep the rows that have these values."""
        rows = [row for row in self.rows if all(row[key] == values[key] for key in values)]
        return replace(self, rows=rows)

    def holds_text(self, column: Column) -> bool:
        return any(isinstance(row.get(column.key), str | list | tuple) for row in self.rows)

    @property
    def least_width(self) -> float:
        """In em. Where there is less room, the page gives each row a block of its own."""
        return sum(
            EM_PER_CHARACTER * self._least_characters(column) + EM_BETWEEN_COLUMNS
            for column in self.shown
        )

    def _least_characters(self, column: Column) -> int:
        texts = [_visible(column.text(row)) for row in self.rows]
        words = [word for text in (column.label, *texts) for word in text.split()]
        longest_word = min(max(map(len, words), default=0), LONGEST_WORD)
        return max(longest_word, min(max(map(len, texts)), PROSE_CHARACTERS))


def write_tables(folder: Path, tables: Iterable[Table]) -> None:
    """Write the CSV file of each table that has a name and rows. A list is joined by `|`."""
    for table in tables:
        if table.file and table.rows:
            rows = [{key: _cell(value) for key, value in row.items()} for row in table.rows]
            write_csv(folder / table.file, rows)


def _cell(value: Any) -> Any:
    return "|".join(map(str, value)) if isinstance(value, list | tuple) else value


def _visible(text: str) -> str:
    return text.striptags() if hasattr(text, "striptags") else text
