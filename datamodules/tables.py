"""A table file as rows of text cells, each row with the number that its owner would look for."""

import csv
import io
import json
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from belief_lab.datamodules.numbers import is_number
from belief_lab.errors import UserError, require
from belief_lab.settings.sentences import RatedDataSettings

MAX_ROWS = 100_000
MAX_COLUMNS = 1000
MAX_LINE = 100_000
MAX_BYTES = 200_000_000
TOP_ROWS = 30
"""Rows in which a header is looked for."""


@dataclass(frozen=True)
class Row:
    number: int
    """From 1: the line of a text file, the row of a sheet, or the place of a record."""
    cells: list[str]


@dataclass(frozen=True)
class Table:
    rows: list[Row]
    """Those that hold anything. Cells have no spaces at their ends."""
    names: list[str] | None = None
    """Column names, where the format keeps them apart from the rows."""


def read_table(path: Path, settings: RatedDataSettings) -> Table:
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        return _parquet(path)
    check_size(path.stat().st_size)
    if suffix in (".xlsx", ".xlsm"):
        return _workbook(path, settings.sheet)
    text = _decode(path.read_bytes())
    if suffix in (".json", ".jsonl", ".ndjson"):
        return _records(_json(text))
    return Table(_delimited(text, settings.quoted))


def check_size(size: int) -> None:
    require(size <= MAX_BYTES, f"It holds over {MAX_BYTES // 10**6} MB; keep only what is needed.")


def check_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise UserError(f"It has over {MAX_ROWS:,} rows, the limit; use a sample.")


def _rows(numbered: Iterable[tuple[int, Iterable[Any]]]) -> list[Row]:
    rows: list[Row] = []
    for number, values in numbered:
        cells = ["" if v is None or v != v else str(v).strip() for v in values]
        if any(cells):
            require(len(cells) <= MAX_COLUMNS, f"Row {number} has over {MAX_COLUMNS:,} columns.")
            rows.append(Row(number, cells))
            check_rows(len(rows) - TOP_ROWS)
    return rows


def _decode(content: bytes) -> str:
    if content.startswith((b"\xff\xfe", b"\xfe\xff")):
        encodings = ["utf-16"]
    else:
        encodings = ["utf-8-sig", "cp1252"]
    for encoding in encodings:
        try:
            text = content.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise UserError(
        "It is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV in UTF-8, or as xlsx."
    )


def _delimited(text: str, quoted: bool | None) -> list[Row]:
    lines = list(io.StringIO(text))
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE:
            raise UserError(f"Row {number} has over {MAX_LINE:,} characters; shorten it.")
    delimiter = _delimiter([line for line in lines[:1000] if line.strip()][:200])

    def literally() -> list[Row]:
        return _rows((number, line.split(delimiter)) for number, line in enumerate(lines, 1))

    if quoted is False:
        return literally()
    try:
        return _rows(_unquoted(lines, delimiter, trusted=bool(quoted)))
    except csv.Error as error:
        # Tab-separated files are often written with no quoting at all.
        if quoted is None and delimiter == "\t":
            rows = literally()
            widths = [len(row.cells) for row in rows]
            first = next((n for n, width in enumerate(widths) if width > 1), 0)
            if len(set(widths[first:])) == 1:
                return rows
        raise UserError(str(error)) from None


def _delimiter(lines: list[str]) -> str:
    """The one that gives most lines the same number of cells. Commas are the likeliest in text."""

    def agreement(delimiter: str) -> int:
        widths = Counter(len(next(csv.reader([line], delimiter=delimiter))) for line in lines)
        return max((count for width, count in widths.items() if width > 1), default=0)

    return max("\t;|,", key=agreement)


def _unquoted(lines: list[str], delimiter: str, trusted: bool) -> Iterator[tuple[int, list[str]]]:
    """Records under CSV's quoting rules. A stray quotation mark must never swallow a row."""
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
    literal = "If quotation marks are part of the text, set --data.quoted false"
    while True:
        start = reader.line_num
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            raise csv.Error(
                f"Row {start + 1} has a quotation mark that does not enclose a whole cell."
                f" {literal}; if not, mend the row."
            ) from None
        spanned = [line for line in lines[start : reader.line_num] if line.strip()]
        if len(spanned) > 1 and not trusted and _are_rows(spanned, cells, delimiter):
            raise csv.Error(
                f"Row {start + 1} opens a quotation that row {reader.line_num} closes, yet each"
                f" looks like a row of its own. {literal}; if they are one row, --data.quoted true."
            )
        yield start + 1, cells


def _are_rows(lines: list[str], cells: list[str], delimiter: str) -> bool:
    """Whether a record's first and last lines each have its width and its numbers."""
    numeric = [is_number(cell.strip()) for cell in cells]
    return all(
        [is_number(cell.strip()) for cell in line.split(delimiter)] == numeric
        for line in (lines[0], lines[-1])
    )


def _json(text: str) -> list[tuple[int, Any]]:
    """Numbered records, from one JSON value or from one on each line."""
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError) as error:
        if text.lstrip().startswith("[") and "Extra data" not in str(error):
            raise UserError(f"It is not valid JSON: {error}.") from None
        lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
        check_rows(len(lines))
        return [(number, _json_line(number, line)) for number, line in lines]
    if isinstance(whole, dict):
        values = list(whole.values())
        lists = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
        if len(lists) == 1:  # {"data": [records]}
            whole = lists[0]
        elif values and all(isinstance(value, list | dict) for value in values):
            whole = _columns_as_records(whole)
    return list(enumerate(whole if isinstance(whole, list) else [whole], 1))


def _json_line(number: int, line: str) -> Any:
    require(len(line) <= MAX_LINE, f"Row {number} has over {MAX_LINE:,} characters; shorten it.")
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        raise UserError(f"Row {number} is not valid JSON; mend or remove it.") from None


def _columns_as_records(columns: dict[str, Any]) -> list[dict[str, Any]]:
    """Columns as lists, or keyed by row as pandas writes them."""
    require(
        len({len(column) for column in columns.values()}) == 1,
        "Its columns differ in length; write it as a list of records, one for each sentence.",
    )
    records: dict[Any, dict[str, Any]] = {}
    for name, column in columns.items():
        check_rows(len(column))
        for key, value in column.items() if isinstance(column, dict) else enumerate(column):
            records.setdefault(str(key), {})[name] = value
    return list(records.values())


def _records(numbered: list[tuple[int, Any]]) -> Table:
    check_rows(len(numbered))
    if all(isinstance(record, list) for _, record in numbered):
        return Table(_rows(numbered))
    for number, record in numbered:
        require(
            isinstance(record, dict),
            f'Row {number} is not a record like {{"text": "…", "score": 1}}; mend or remove it.',
        )
    names = list(dict.fromkeys(name for _, record in numbered for name in record))
    return Table(_rows((n, map(record.get, names)) for n, record in numbered), names)


def _parquet(path: Path) -> Table:
    import pyarrow
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path) as file:
            check_rows(file.metadata.num_rows)
            names = [f.name for f in file.schema_arrow if not pyarrow.types.is_nested(f.type)]
            table = file.read(names)
    except pyarrow.ArrowException:
        raise UserError("It is not a whole Parquet file; save it again.") from None
    check_size(table.nbytes)
    columns = [
        column.cast(pyarrow.string()) if pyarrow.types.is_float32(column.type) else column
        for column in table.columns  # a float32's own shortest digits, not a float64's
    ]
    return Table(_rows(enumerate(zip(*(c.to_pylist() for c in columns), strict=True), 1)), names)


def _workbook(path: Path, wanted: str | int | None) -> Table:
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(path) as archive:
            check_size(sum(entry.file_size for entry in archive.infolist()))
        book = load_workbook(path, read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, SyntaxError):
        raise UserError("It is not a whole xlsx workbook; save it again, or as CSV.") from None
    try:
        sheets = {}
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs store a wrong size, which would hide rows
            if any(map(any, islice(sheet.values, TOP_ROWS))):
                sheets[sheet.title] = sheet
        require(sheets, "It holds no rows.")
        chosen = [name for name in sheets if wanted is None or name == str(wanted)]
        require(
            len(chosen) == 1,
            f"Its sheets are {', '.join(map(repr, sheets))}; name one with --data.sheet.",
        )
        return Table(_rows(enumerate(sheets[chosen[0]].values, 1)))
    finally:
        book.close()
