"""Read a corpus's files and records as documents, one at a time.

A record is a row of a table, an item of a list, or a whole file of text or code. A document is a
piece of a record that the model reads in one go: a chat, or up to `Reader.characters` of text.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow import parquet

from belief_lab.datamodules.text_files import (
    MAX_JSON,
    Lines,
    csv_records,
    encoding_of,
    json_values,
    suffix,
)
from belief_lab.errors import UserError, require
from belief_lab.language.conversations import Chat, Markers, as_chat, spoken

DOCUMENT_CHARACTERS = 4_400
"""About 1,024 tokens of English."""
MAX_LINE = 10_000_000
_SOURCE_SUFFIXES = """
    .py .pyi .pyx .c .h .cc .cpp .cxx .hpp .cu .cs .java .kt .scala .go .rs .swift .m .js .jsx .mjs
    .ts .tsx .vue .rb .php .pl .lua .r .jl .hs .ml .ex .exs .erl .clj .lisp .el .dart .zig .lean .v
    .f90 .sh .bash .ps1 .sql .html .css .tex .rst
"""
FORMATS = {
    **dict.fromkeys([".txt", ".text", ".md"], "text"),
    **dict.fromkeys(_SOURCE_SUFFIXES.split(), "source"),
    **dict.fromkeys([".jsonl", ".ndjson"], "JSONL"),
    **dict.fromkeys([".csv", ".tsv"], "CSV"),
    ".json": "JSON",
    ".parquet": "Parquet",
    ".arrow": "Arrow",
}
CHAT_FIELDS = ("messages", "conversations", "conversation")
TOO_FEW = (
    "The corpus holds fewer than 3 distinct documents, one each to fit, select and test."
    " Add text; in a text file, a blank line ends a document."
)
_BREAKS = [re.compile(f"(?s).*(?={gap})") for gap in (r"\n\n\S", r"\n\n", r"\n", " ")]
"""Each finds the last of one kind of break. The best kind is a blank line before no indent."""
_BREAK_AT_START = re.compile(r"\A(\s*\n|\s+)")
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Document:
    text: str
    """For a chat, the contents of its messages."""
    record: str
    """A key that one record's pieces share, as do records with one value of the group column."""
    place: int
    """Its number among its record's pieces."""
    source: int | None = None
    """The number of its file, or of its item in a list."""
    chat: Chat | None = None
    dialogue: str | None = None
    """For a chat in either form, its words less the markers and system prompt, which many share."""


def file_format(file: Path) -> str:
    """A file without a suffix is text."""
    return FORMATS.get(suffix(file), "text")


def cut(parts: Iterable[str], characters: int = DOCUMENT_CHARACTERS) -> Iterator[str]:
    """The text of `parts`, joined, in pieces that end at a break. Lines keep their indentation."""
    held = ""
    for part in parts:
        held, start = held + part, 0
        while len(held) - start > characters:
            limit = start + characters
            breaks = (gap.match(held, limit - characters // 4, limit) for gap in _BREAKS)
            end = next((found.end() for found in breaks if found), limit)
            if piece := _trimmed(held[start:end]):
                yield piece
            start = end
        held = held[start:]
    if piece := _trimmed(held):
        yield piece


def _trimmed(piece: str) -> str:
    return _BREAK_AT_START.sub("", piece).rstrip()


def _blocks(lines: Iterable[str]) -> Iterator[Iterator[str]]:
    """A blank line ends a block, unless the next line is indented, as in code."""

    def numbered() -> Iterator[tuple[int, str]]:
        block, blanks, is_first = 0, 0, True
        for line in lines:
            if line.isspace():
                blanks += 1
                continue
            if is_first or (blanks and not line.startswith(("  ", "\t"))):
                block += 1
                yield block, line.lstrip()
            else:
                yield block, "\n" * blanks + line
            blanks, is_first = 0, False

    for _, block in groupby(numbered(), lambda pair: pair[0]):
        yield (line for _, line in block)


@dataclass
class Reader:
    """Reads documents, and counts in `skipped` the records that hold no text."""

    text_field: str = "text"
    encoding: str = "auto"
    group_column: str | None = None
    characters: int = DOCUMENT_CHARACTERS
    markers: Markers = field(default_factory=lambda: Markers({}))
    """By these a chat that is already templated is known, and left whole."""
    skipped: Counter[str] = field(default_factory=Counter)
    encodings: dict[Path, str] = field(default_factory=dict)

    def documents(self, file: Path, source: int = 0) -> Iterator[Document]:
        """The documents of a file, which is number `source` of the corpus."""
        try:
            if file_format(file) in ("text", "source"):
                for place, text in enumerate(self._pieces(file)):
                    yield Document(text, f"file {source}", place, source)
            else:
                for number, record in self._records(file):
                    yield from self.record(record, f"Row {number}", source)
        except UserError as error:
            raise UserError(f"{file}: {error}") from None
        except (pyarrow.ArrowException, OSError) as error:
            cause = " ".join(str(error).split())[:200]
            raise UserError(f"{file} could not be read; replace it. {cause}") from None

    def record(self, record: Any, place: str, source: int | None = None) -> Iterator[Document]:
        """The documents of a string, of a chat, or of an object with either in its text field."""
        value, key = record, f"{place} of {source}"
        if isinstance(record, Mapping):
            value = record[self._text_column(list(record), place)]
        if self.group_column:
            key = self._group(record, place) or key
        if _is_missing(value):
            value = ""
        chat = None if isinstance(value, str) else as_chat(value, place)
        text = value if chat is None else spoken(chat)
        if not text or text.isspace():
            self.skipped["empty"] += 1
            return
        require(len(text) <= MAX_LINE, f"{place} is over {MAX_LINE:,} characters; split it.")
        require(not _SURROGATE.search(text), f"{place} holds half of a Unicode pair; remove it.")
        if chat or self.markers.is_chat(text):
            yield Document(text, key, 0, source, chat, self.markers.dialogue(chat or text))
            return
        for number, piece in enumerate(cut([text.replace("\r\n", "\n").strip()], self.characters)):
            yield Document(piece, key, number, source)

    def _group(self, record: Any, place: str) -> str | None:
        """A record with no value stands alone. 7, 7.0 and "7" are one value."""
        names = list(record) if isinstance(record, Mapping) else []
        value = record[_column(names, str(self.group_column), "group_column", place)]
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        name = "" if _is_missing(value) else str(value).strip()
        return f"group {name}" if name else None

    def _text_column(self, names: list[str], place: str) -> str:
        chats = [name for name in CHAT_FIELDS if name in names]
        if chats and self.text_field == "text" and "text" not in names:
            return chats[0]
        return _column(names, self.text_field, "text_field", place)

    def _columns(self, names: list[str]) -> list[str]:
        """Those of a table that are read."""
        columns = [self._text_column(names, "It")]
        if self.group_column:
            columns.append(_column(names, self.group_column, "group_column", "It"))
        return list(dict.fromkeys(columns))

    def _pieces(self, file: Path) -> Iterator[str]:
        lines = self._lines(file)
        if file_format(file) == "source":
            return cut(lines.in_blocks(), self.characters)
        return chain.from_iterable(cut(block, self.characters) for block in _blocks(lines))

    def _records(self, file: Path) -> Iterator[tuple[int, Any]]:
        readers = {
            "JSONL": self._jsonl,
            "JSON": self._json,
            "CSV": self._csv,
            "Parquet": self._parquet,
            "Arrow": self._arrow,
        }
        return readers[file_format(file)](file)

    def _lines(self, file: Path, longest: int | None = None) -> Lines:
        if file not in self.encodings:
            self.encodings[file] = encoding_of(file, self.encoding)
        return Lines(file, self.encodings[file], longest or MAX_LINE)

    def _jsonl(self, file: Path) -> Iterator[tuple[int, Any]]:
        """Some files of this name hold one indented list."""
        lines = self._lines(file)
        is_one_list = next(iter(lines), "").strip() == "["
        return self._json(file) if is_one_list else json_values(lines)

    def _json(self, file: Path) -> Iterator[tuple[int, Any]]:
        """A record on each line, or one list of records, which may stand under a key."""
        values = json_values(self._lines(file, MAX_JSON), or_whole=True)
        first = list(islice(values, 2))
        if len(first) != 1:
            return chain(first, values)
        [(_, whole)] = first
        if isinstance(whole, dict):
            lists = {name: value for name, value in whole.items() if isinstance(value, list)}
            if self.text_field in lists:  # a list for each column
                rows = zip(*lists.values(), strict=False)
                whole = [dict(zip(lists, row, strict=True)) for row in rows]
            elif len(lists) == 1 and self.text_field not in whole:
                [(name, records)] = lists.items()
                whole = whole if name in CHAT_FIELDS else records
        if not isinstance(whole, list) or _is_one_chat(whole):
            whole = [whole]
        return enumerate(whole, 1)

    def _csv(self, file: Path) -> Iterator[tuple[int, Any]]:
        """Documents span lines and are full of commas, so only the header shows the separator."""
        lines, wanted = self._lines(file), self.text_field.lower()
        top = list(islice(lines, 30)) or [""]
        header = next(
            (t for t in top if wanted in re.split(r'\s*["\t;|,\n]\s*', t.lower().lstrip())), top[0]
        )
        separators = "".join(mark for mark in "\t;|," if mark in header) or "\t"
        records = csv_records(lines, None if "\t" in header else True, separators)
        _, names = next(islice(records, top.index(header), None), (0, []))
        missing = dict.fromkeys(self._columns(names))
        for number, cells in (record for record in records if any(record[1])):
            require(
                not any(cells[len(names) :]),
                f"Row {number} has more cells than the header; quote any with the separator.",
            )
            yield number, missing | dict(zip(names, cells, strict=False))

    def _parquet(self, file: Path) -> Iterator[tuple[int, Any]]:
        with parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False) as table:
            columns = self._columns(table.schema_arrow.names)
            batches = table.iter_batches(16, columns=columns, use_threads=False)
            yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)

    def _arrow(self, file: Path) -> Iterator[tuple[int, Any]]:
        from datasets import Dataset

        table = Dataset.from_file(str(file))
        return enumerate(table.select_columns(self._columns(table.column_names)), 1)


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _is_one_chat(items: list[Any]) -> bool:
    return all(isinstance(item, dict) and {"role", "content"} == set(item) for item in items)


def _column(names: list[str], wanted: str, setting: str, place: str) -> str:
    """The name that is `wanted`, but perhaps for its case and the space around it."""
    if wanted in names:
        return wanted
    alike = [name for name in names if str(name).strip().lower() == wanted.lower()]
    require(
        len(alike) == 1,
        f"{place} has no field {wanted!r}; set data.{setting} to one of {str(names)[:200]}.",
    )
    return alike[0]
