"""A corpus's or a table's text file, compressed or not: its lines, JSON values or CSV records."""

import csv
import io
import json
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

import chardet
import pyarrow

from belief_lab.datamodules.numbers import is_number
from belief_lab.errors import UserError, require

COMPRESSED = (".gz", ".bz2", ".zst")
MAX_JSON = 500_000_000
"""Characters in one JSON value, which is held whole."""
Records = Iterator[tuple[int, list[str]]]
_BLOCK, _TRIED = 1_000_000, 200_000
_QUOTED_NAMES = re.compile(r'"[^"]*"(?:([ \t;,])"[^"]*")+')
"""A header as R's write.table makes it. R puts a backslash before a quotation mark in a cell."""
_SPACED_QUOTE = re.compile(' +"')
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")
"""A NUL, or a byte that could not be decoded."""


def suffix(file: Path) -> str:
    return (file.with_suffix("") if file.suffix in COMPRESSED else file).suffix.lower()


def blocks(file: Path) -> Iterator[bytes]:
    with io.BufferedReader(pyarrow.input_stream(str(file))) as stream:
        yield from iter(lambda: stream.read(_BLOCK) + stream.readline(_BLOCK), b"")


def encoding_of(file: Path, given: str | None = None) -> str:
    """Unless given, chardet's choice for the first block that is not plain ASCII."""
    if given and given != "auto":
        return given
    sample = next((block for block in islice(blocks(file), 200) if not block.isascii()), b"")
    found = chardet.detect(
        sample,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=2 * _BLOCK,
        prefer_superset=True,
        compat_names=False,
    )
    return found["encoding"] or "utf-8"


@dataclass(frozen=True)
class Lines:
    file: Path
    encoding: str
    longest: int

    def __iter__(self) -> Iterator[str]:
        with self._open() as stream:
            for number, line in enumerate(iter(lambda: stream.readline(self.longest + 1), ""), 1):
                if len(line) > self.longest:
                    raise UserError(f"Row {number} has over {self.longest:,} characters; split it.")
                if _NOT_TEXT.search(line):
                    raise self._not_text(f"Row {number}")
                yield line.lstrip("\ufeff") or "\n"  # files that were joined keep their marks

    def in_blocks(self) -> Iterator[str]:
        """The same text in large parts, which is quicker where lines do not matter."""
        with self._open() as stream:
            for block in iter(lambda: stream.read(_BLOCK), ""):
                if _NOT_TEXT.search(block):
                    raise self._not_text("It")
                yield block.removeprefix("\ufeff")

    @contextmanager
    def _open(self) -> Iterator[io.TextIOWrapper]:
        with pyarrow.input_stream(self.file) as stream:
            try:
                yield io.TextIOWrapper(stream, self.encoding, "surrogateescape")
            except UnicodeError:
                raise self._not_text("It") from None

    def _not_text(self, place: str) -> UserError:
        return UserError(
            f"{place} is not text in {self.encoding}. Mend it, save the file as UTF-8, or name its"
            " encoding with --data.encoding."
        )


def json_values(lines: Iterable[str], or_whole: bool = False) -> Iterator[tuple[int, Any]]:
    """The value on each line; `or_whole` allows one value that is spread over all of them."""
    for number, line in enumerate(rest := iter(lines), 1):
        if line.isspace():
            continue
        try:
            yield number, json.loads(line.rstrip())
        except (ValueError, RecursionError) as error:
            cause = str(error).replace("line 1 ", "")
            require(or_whole, f"Row {number} is not valid JSON: {cause}.")
            yield from json_values([line + _joined(rest)])
        or_whole = False


def _joined(lines: Iterable[str]) -> str:
    whole = io.StringIO()
    for line in lines:
        whole.write(line)
        if whole.tell() > MAX_JSON:
            raise UserError(
                f"It is one JSON value of over {MAX_JSON:,} characters; save it as JSONL."
            )
    return whole.getvalue()


def csv_records(lines: Lines, quoted: bool | None, separators: str = "\t;|,") -> Records:
    """Each record's cells, and the number of the line on which it starts."""
    csv.field_size_limit(max(csv.field_size_limit(), lines.longest))
    top = list(islice((line for line in islice(lines, 1000) if line.strip()), 200)) or [""]
    r_header = _QUOTED_NAMES.fullmatch(top[0].strip())
    separator = " " if r_header and r_header[1] == " " else _separator(top, separators)
    dialect = _Dialect(separator, quoted, is_padded=_is_padded(top, separator))
    may_have_escapes = r_header and quoted is not False and not dialect.parses(lines)
    if may_have_escapes and dialect.parses(map(_unescaped, lines)):
        return dialect.records(map(_unescaped, lines))
    if separator == "\t" and quoted is None:  # such files are often written with no quoting
        tabs = (line.count("\t") for line in islice(lines, _TRIED) if line.strip())
        has_one_width = len(set(dropwhile(lambda count: not count, tabs))) == 1
        if has_one_width and not dialect.parses(lines):
            dialect = replace(dialect, quoted=False)
    return dialect.records(lines)


def _separator(top: list[str], candidates: str) -> str:
    """The one that gives most lines one width. csv.Sniffer is misled by titles and by prose."""

    def agreement(separator: str) -> int:
        widths = Counter(len(next(csv.reader([line], delimiter=separator))) for line in top)
        return max((count for width, count in widths.items() if width > 1), default=0)

    return max(candidates, key=agreement)


def _is_padded(top: list[str], separator: str) -> bool:
    """Whether spaces follow the separators, as in `1, "a"`. Otherwise they belong to the cells."""
    rows = csv.reader(top, delimiter=separator)
    has_spaced_quote = any(_SPACED_QUOTE.match(cell) for row in rows for cell in row)
    return separator == " " or has_spaced_quote or f"{separator} " in top[0].partition('"')[0]


def _unescaped(line: str) -> str:
    return line.replace('\\"', '""')


@dataclass(frozen=True)
class _Dialect:
    """pandas' reader lets a stray quotation mark swallow rows, or refuses it without its row."""

    separator: str
    quoted: bool | None
    is_padded: bool

    def parses(self, lines: Iterable[str]) -> bool:
        try:
            deque(self.records(islice(lines, _TRIED)), maxlen=0)
        except UserError:
            return False
        return True

    def records(self, lines: Iterable[str]) -> Records:
        reader = csv.reader(
            lines,
            delimiter=self.separator,
            quoting=csv.QUOTE_NONE if self.quoted is False else csv.QUOTE_MINIMAL,
            skipinitialspace=self.is_padded,
            strict=True,
        )
        number, fix = 1, "If such marks are text, set a table's --data.quoted false; if not,"
        try:
            for cells in reader:
                spans_lines = reader.line_num > number
                if spans_lines and not self.quoted and self._ends_look_like_rows(cells):
                    raise UserError(
                        f"Row {number} opens a quotation that row {reader.line_num} closes, yet"
                        f" each looks like a row of its own. {fix} --data.quoted true."
                    )
                yield number, cells
                number = reader.line_num + 1
        except csv.Error:
            message = f"Row {number} has a stray quotation mark. {fix} mend the row."
            raise UserError(message) from None

    def _ends_look_like_rows(self, cells: list[str]) -> bool:
        """Whether a record's first and last lines each have its numbers in the same places."""
        first, *_, last = self.separator.join(cells).split("\n")
        rows = cells, first.split(self.separator), last.split(self.separator)
        return len({tuple(map(is_number, row)) for row in rows}) == 1
