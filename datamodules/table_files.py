"""A table's file as rows of cells, each row with the number that its owner would look for."""

import json
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import pandas as pd
import pyarrow
from pyarrow import parquet, types

from belief_lab.datamodules import limits, text_files
from belief_lab.datamodules.limits import MAX_COLUMNS, MAX_ROWS, TOP_ROWS, check_rows
from belief_lab.errors import UserError, require

FORMATS = {
    **dict.fromkeys([".parquet", ".pq"], "Parquet"),
    **dict.fromkeys([".xlsx", ".xlsm"], "xlsx"),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "JSON"),
}
"""A file with any other suffix is CSV."""
_DAMAGE = (pyarrow.ArrowException, BadZipFile, KeyError, OSError, SyntaxError, ValueError)


class Row(NamedTuple):
    number: int
    """From 1: the line of a text file, the row of a sheet, or the place of a record."""
    cells: list[str]
    """Each value as text, without the space around it. A list or a mapping is written as JSON."""
    values: Sequence[Any]
    """Each value as the file holds it."""


class Grid(NamedTuple):
    """The rows that are not empty, before any of them is taken for a title or the header."""

    rows: list[Row]
    names: list[str] | None = None
    """The columns' names, where the format keeps them apart from the rows."""
    encoding: str | None = None


def read_grid(
    path: Path,
    *,
    sheet: str | int | None = None,
    quoted: bool | None = None,
    encoding: str | None = None,
) -> Grid:
    kind = FORMATS.get(text_files.suffix(path), "CSV")
    try:
        if kind == "Parquet":
            frame = _parquet(path)
            return Grid(_numbered_rows(frame), list(frame.columns))
        if kind == "xlsx":
            return Grid(_numbered_rows(_workbook(path, sheet)))
        limits.check_text(path)
        encoding = text_files.encoding_of(path, encoding)
        if kind == "JSON":
            return _json(text_files.Lines(path, encoding, limits.MAX_BYTES))
        lines = text_files.Lines(path, encoding, limits.MAX_LINE)
        return Grid(_rows(text_files.csv_records(lines, quoted)), encoding=encoding)
    except UserError:
        raise
    except _DAMAGE as error:
        raise UserError(f"It is not a whole {kind} table; save it again. {error}") from None


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if pd.isna(value) else str(value)


def _rows(numbered: Iterable[tuple[int, Sequence[Any]]]) -> list[Row]:
    rows: list[Row] = []
    for number, values in numbered:
        cells = [_cell(value) for value in values]
        if any(cells):
            require(len(cells) <= MAX_COLUMNS, f"Row {number} has over {MAX_COLUMNS:,} columns.")
            check_rows(len(rows) - TOP_ROWS)
            rows.append(Row(number, cells, values))
    require(rows, "It holds no rows.")
    return rows


def _numbered_rows(frame: pd.DataFrame) -> list[Row]:
    return _rows(enumerate(frame.itertuples(index=False, name=None), 1))


def _json(lines: text_files.Lines) -> Grid:
    """A record on each line, or one value that holds them all."""
    records = dict(islice(text_files.json_values(lines, or_whole=True), MAX_ROWS + 1))
    if len(records) == 1:
        [whole] = records.values()
        records = dict(enumerate(_records_in(whole), 1))
    if all(isinstance(record, list) for record in records.values()):
        return Grid(_rows(records.items()), encoding=lines.encoding)
    names: dict[str, None] = {}
    for number, record in records.items():
        require(isinstance(record, dict), f'Row {number} is not like {{"text": "…", "score": 1}}.')
        names.update(dict.fromkeys(record))
        require(len(names) <= MAX_COLUMNS, f"By row {number} it has over {MAX_COLUMNS:,} columns.")
    frame = pd.DataFrame(list(records.values()), list(records), list(names), dtype=object)
    numbered = zip(records, frame.itertuples(index=False, name=None), strict=True)
    return Grid(_rows(numbered), list(names), lines.encoding)


def _records_in(whole: Any) -> list[Any]:
    """The records of a list, of a list under a key such as `data`, or of a mapping of columns."""
    if not isinstance(whole, dict):
        return whole if isinstance(whole, list) else [whole]
    lists = [value for value in whole.values() if isinstance(value, list) and value]
    lists_of_records = [each for each in lists if isinstance(each[0], dict)]
    if len(lists_of_records) == 1:
        return lists_of_records[0]
    return pd.DataFrame(whole, dtype=object).to_dict("records")


def _parquet(path: Path) -> pd.DataFrame:
    fields = [field for field in parquet.read_schema(path) if _may_hold_text(field.type)]
    names = [field.name for field in fields]
    limits.check_parquet(path, names)
    # As text, a float32 keeps its own digits.
    as_read = [f.with_type(pyarrow.string()) if types.is_float32(f.type) else f for f in fields]
    table = parquet.read_table(path, columns=names).cast(pyarrow.schema(as_read))
    return pd.DataFrame(table.to_pydict(), dtype=object)


def _may_hold_text(kind: pyarrow.DataType) -> bool:
    """Chats, spans and tags are lists. Vectors and images, which are large, have no role."""
    if types.is_list(kind) or types.is_large_list(kind):
        return not types.is_floating(kind.value_type)
    return not types.is_nested(kind)


def _workbook(path: Path, wanted: str | int | None) -> pd.DataFrame:
    limits.check_workbook(path)
    with pd.ExcelFile(path, "openpyxl") as book:
        tops = pd.read_excel(book, None, header=None, nrows=TOP_ROWS)
        filled = [name for name, top in tops.items() if top.size]
        require(filled, "It holds no rows.")
        chosen = [name for name in filled if wanted is None or name == str(wanted)]
        require(len(chosen) == 1, f"Its sheets are {filled}; name one with --data.sheet.")
        return pd.read_excel(book, chosen[0], header=None, dtype=object, na_filter=False)
