"""Read text, JSONL, CSV and Parquet files as documents, one at a time.

A document is a record, or a block of a text file between blank lines. A longer one than
`DOCUMENT_CHARACTERS`, which is about 1,024 tokens of English, is cut at a line or word break.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow import parquet

from belief_lab.datamodules.text_files import Lines, csv_records, encoding_of, json_values, suffix
from belief_lab.errors import UserError, require
from belief_lab.runs.outputs import is_output

DOCUMENT_CHARACTERS = 4_400
MAX_LINE = 10_000_000
MAX_FILES = 100_000
FORMATS = {
    ".txt": "text",
    ".text": "text",
    ".md": "text",
    ".jsonl": "JSONL",
    ".ndjson": "JSONL",
    ".parquet": "Parquet",
}
DOUBTFUL = {".json": "JSONL", ".csv": "CSV", ".tsv": "CSV"}
"""In a folder these are often metadata, so they are read only where they outweigh the rest."""
NAMED_FORMATS = FORMATS | DOUBTFUL | {"": "text"}
"""A file that is named by itself is meant to be read, so it is given the benefit of the doubt."""
TOO_FEW = (
    "The corpus holds fewer than 3 distinct documents, one each to fit, select and test."
    " Add text; in a text file, a blank line ends a document."
)
_PAPERWORK = re.compile(
    r"readme|licen[cs]e|copying|changelog|citation|(md5|sha\d+|check)sums?", re.I
)
_SURROGATE = re.compile("[\ud800-\udfff]")


def file_format(file: Path) -> str:
    return NAMED_FORMATS[suffix(file)]


def corpus_files(path: str | Path, text_field: str = "text") -> tuple[list[Path], int]:
    """The files to read, and the number of other files in the folder. Hidden ones are neither."""
    root = Path(path).expanduser()
    kinds = "text (.txt, .md), JSONL (.jsonl), CSV (.csv, .tsv) or Parquet (.parquet)"
    if root.is_file():
        require(suffix(root) in NAMED_FORMATS, f"{path} is not a {kinds} file; save it as one.")
        return [root], 0
    require(root.is_dir(), f"data.path {path} does not exist; name a file or a folder.")
    every = list(islice((f for f in _walk(root) if not is_output(f, root)), MAX_FILES + 1))
    require(len(every) <= MAX_FILES, f"{path} holds over {MAX_FILES:,} files; join them.")
    data = [file for file in every if not _PAPERWORK.fullmatch(file.name.partition(".")[0])]
    files = [file for file in data if suffix(file) in FORMATS]
    doubtful = [file for file in data if suffix(file) in DOUBTFUL and _holds_records(file)]
    if files:  # a compressed file is a shard, whose faults must be told
        doubtful = [f for f in doubtful if f.suffix.lower() != suffix(f) or _has(f, text_field)]
    if sum(f.stat().st_size for f in doubtful) > sum(f.stat().st_size for f in files):
        files += doubtful
    if files and all(suffix(file) == ".md" for file in files):  # a README is one page of them
        files = [file for file in every if suffix(file) in FORMATS]
    require(files, f"{path} holds no {kinds} file, a README or licence aside; name one that does.")
    return sorted(files), len(every) - len(files)


def _walk(root: Path) -> Iterator[Path]:
    """Links are followed, to each folder once."""
    seen = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield from (f for n in names if n[0] != "." and (f := Path(folder, n)).is_file())


def _holds_records(file: Path) -> bool:
    """A .json file does if it is compressed, or has a value on each of its first two lines."""
    if file.suffix.lower() != ".json":
        return True
    try:
        return len(list(islice(json_values(Lines(file, encoding_of(file), MAX_LINE)), 2))) == 2
    except UserError:
        return False


def _has(file: Path, text_field: str) -> bool:
    try:
        return any(Reader(text_field).documents(file))
    except UserError:
        return False


def cut(parts: Iterable[str]) -> Iterator[str]:
    """The text of `parts`, joined, as documents with no space at either end."""
    held = ""
    for part in parts:
        held, start = held + part, 0
        while len(held) - start > DOCUMENT_CHARACTERS:
            limit = start + DOCUMENT_CHARACTERS
            breaks = (held.rfind(gap, limit - DOCUMENT_CHARACTERS // 4, limit) for gap in "\n ")
            end = next((place for place in breaks if place >= 0), limit)
            if piece := held[start:end].strip():
                yield piece
            start = end
        held = held[start:]
    if piece := held.strip():
        yield piece


@dataclass
class Reader:
    """Reads documents, and counts in `skipped` the records that hold no text."""

    text_field: str = "text"
    encoding: str = "auto"
    skipped: Counter[str] = field(default_factory=Counter)
    encodings: dict[Path, str] = field(default_factory=dict)

    def documents(self, file: Path) -> Iterator[str]:
        read = {
            "text": self._text,
            "JSONL": self._jsonl,
            "CSV": self._csv,
            "Parquet": self._parquet,
        }
        try:
            yield from read[file_format(file)](file)
        except UserError as error:
            raise UserError(f"{file}: {error}") from None
        except (pyarrow.ArrowException, OSError) as error:
            cause = " ".join(str(error).split())[:200]
            raise UserError(f"{file} could not be read; replace it. {cause}") from None

    def record(self, record: Any, place: str) -> Iterator[str]:
        """The documents of one record, which is an object with the text field, or a string."""
        text = record[self._field(list(record), place)] if isinstance(record, dict) else record
        require(
            text is None or isinstance(text, str),
            f"{place} holds {type(text).__name__}, not text; give each record a string,"
            " and name its field with data.text_field.",
        )
        if not text or text.isspace():
            self.skipped["empty"] += 1
            return
        require(len(text) <= MAX_LINE, f"{place} is over {MAX_LINE:,} characters; split it.")
        require(not _SURROGATE.search(text), f"{place} holds half of a Unicode pair; remove it.")
        yield from cut([text.replace("\r\n", "\n").strip()])

    def _field(self, names: list[str], place: str) -> str:
        if self.text_field in names:
            return self.text_field
        alike = [name for name in names if name.strip().lower() == self.text_field.lower()]
        require(
            len(alike) == 1,
            f"{place} has no field {self.text_field!r}; set data.text_field to one of"
            f" {str(names)[:200]}.",
        )
        return alike[0]

    def _text(self, file: Path) -> Iterator[str]:
        for blank, block in groupby(self._lines(file), str.isspace):
            if not blank:
                yield from cut(block)

    def _jsonl(self, file: Path) -> Iterator[str]:
        for number, record in json_values(self._lines(file)):
            yield from self.record(record, f"Row {number}")

    def _csv(self, file: Path) -> Iterator[str]:
        """Documents span lines and are full of commas, so only the header shows the separator."""
        lines, wanted = self._lines(file), self.text_field.lower()
        top = list(islice(lines, 30)) or [""]
        header = next(
            (t for t in top if wanted in re.split(r'\s*["\t;|,\n]\s*', t.lower().lstrip())), top[0]
        )
        separators = "".join(mark for mark in "\t;|," if mark in header) or "\t"
        records = csv_records(lines, None if "\t" in header else True, separators)
        _, names = next(islice(records, top.index(header), None), (0, []))
        column = self._field(names, "It")
        for number, cells in (record for record in records if any(record[1])):
            require(
                not any(cells[len(names) :]),
                f"Row {number} has more cells than the header; quote any with the separator.",
            )
            record = {column: None} | dict(zip(names, cells, strict=False))
            yield from self.record(record, f"Row {number}")

    def _lines(self, file: Path) -> Lines:
        if file not in self.encodings:
            self.encodings[file] = encoding_of(file, self.encoding)
        return Lines(file, self.encodings[file], MAX_LINE)

    def _parquet(self, file: Path) -> Iterator[str]:
        with parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False) as table:
            column = self._field(table.schema_arrow.names, "It")
            batches = table.iter_batches(16, columns=[column], use_threads=False)
            texts = (text for batch in batches for text in batch[column].to_pylist())
            for number, text in enumerate(texts, 1):
                yield from self.record({column: text}, f"Row {number}")
