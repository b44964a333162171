"""A table file as rows of text cells, each row with the number that its owner would look for."""

from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import pandas as pd
from pyarrow import ArrowException, parquet, schema, string, types

from belief_lab.datamodules import limits
from belief_lab.datamodules import text_files as text
from belief_lab.datamodules.limits import MAX_COLUMNS, MAX_ROWS, TOP_ROWS, check_rows
from belief_lab.errors import UserError, require
from belief_lab.settings.sentences import RatedDataSettings

BINARY = {".parquet": "Parquet", ".pq": "Parquet", ".xlsx": "xlsx", ".xlsm": "xlsx"}


class Row(NamedTuple):
    number: int
    """From 1: the line of a text file, the row of a sheet, or the place of a record."""
    cells: list[str]


class Table(NamedTuple):
    rows: list[Row]
    names: list[str] | None = None
    """Column names, where the format keeps them apart from the rows."""
    encoding: str | None = None


def read_table(path: Path, settings: RatedDataSettings) -> Table:
    try:
        if (kind := BINARY.get(text.suffix(path), text.suffix(path))) == "Parquet":
            return _parquet(path)
        if kind == "xlsx":
            return _workbook(path, settings.sheet)
        limits.check_text(path)
        encoding = text.encoding_of(path, settings.encoding)
        if kind in (".json", ".jsonl", ".ndjson"):
            return _json(text.Lines(path, encoding, limits.MAX_BYTES))
        lines = text.Lines(path, encoding, limits.MAX_LINE)
        return Table(_rows(text.csv_records(lines, settings.quoted)), None, encoding)
    except UserError:
        raise
    except (ArrowException, BadZipFile, KeyError, OSError, SyntaxError, ValueError) as error:
        raise UserError(f"It is not a whole {kind} table; save it again. {error}") from None


def _rows(numbered: Iterable[tuple[int, Iterable[Any]]]) -> list[Row]:
    rows: list[Row] = []
    for number, values in numbered:
        if any(cells := ["" if v is None or v != v else str(v).strip() for v in values]):
            require(len(cells) <= MAX_COLUMNS, f"Row {number} has over {MAX_COLUMNS:,} columns.")
            check_rows(len(rows) - TOP_ROWS)
            rows.append(Row(number, cells))
    require(rows, "It holds no rows.")
    return rows


def _json(lines: text.Lines) -> Table:
    records = dict(islice(text.json_values(lines, or_whole=True), MAX_ROWS + 1))
    if len(records) == 1 and isinstance(whole := next(iter(records.values())), list | dict):
        if isinstance(whole, dict):  # {"data": [records]}, or columns
            held = [v for v in whole.values() if v and type(v) is list and type(v[0]) is dict]
            whole = held[0] if len(held) == 1 else pd.DataFrame(whole, dtype="O").to_dict("records")
        records = dict(enumerate(whole, 1))
    if all(isinstance(record, list) for record in records.values()):
        return Table(_rows(records.items()), None, lines.encoding)
    for number, record in records.items():
        require(isinstance(record, dict), f'Row {number} is not like {{"text": "…", "score": 1}}.')
    names = list(dict.fromkeys(chain(*records.values())))
    return Table(_rows((n, map(r.get, names)) for n, r in records.items()), names, lines.encoding)


def _parquet(path: Path) -> Table:
    names = [field.name for field in parquet.read_schema(path) if not types.is_nested(field.type)]
    limits.check_parquet(path, names)
    table = parquet.read_table(path, columns=names)  # as text, a float32 keeps its own digits
    table = table.cast(schema(f.with_type(string()) if f.type == "f4" else f for f in table.schema))
    frame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    return Table(_rows(enumerate(frame.astype(object).fillna("").to_numpy(), 1)), names)


def _workbook(path: Path, wanted: str | int | None) -> Table:
    limits.check_workbook(path)
    with pd.ExcelFile(path, "openpyxl") as book:
        tops = pd.read_excel(book, None, header=None, nrows=TOP_ROWS)
        require(filled := [name for name, top in tops.items() if top.size], "It holds no rows.")
        chosen = [name for name in filled if wanted is None or name == str(wanted)]
        require(len(chosen) == 1, f"Its sheets are {filled}; name one with --data.sheet.")
        frame = pd.read_excel(book, chosen[0], header=None, dtype=object, na_filter=False)
    return Table(_rows(enumerate(frame.to_numpy(), 1)))
