"""Refuse an oversized table from its bytes or its metadata, since parsing it can take gigabytes."""

import re
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path
from zipfile import ZipFile

from pyarrow import parquet

from belief_lab.datamodules.text_files import blocks
from belief_lab.errors import require

MAX_ROWS = 1_000_000
MAX_COLUMNS = 1000
MAX_LINE = 10_000_000
MAX_BYTES = 200_000_000
TOP_ROWS = 30
"""Rows in which a header is looked for."""
_FIRST_RECORD = re.compile(rb'\W*?(?:\{\s*"\w+"\s*:\s*)?\[\s*\{([^{}]*)')
_FAR_CELL = re.compile(rb'<c r="[B-X][A-Z]{2}[0-9]+"[^>/]*>')


def check_rows(count: int) -> None:
    require(count <= MAX_ROWS, f"It has over {MAX_ROWS:,} rows, the limit; use a sample.")


def _check_size(parts: Iterable[int]) -> None:
    fits = all(size <= MAX_BYTES for size in accumulate(parts))
    require(fits, "It holds over 200 MB, the limit; keep only what is needed.")


def check_text(path: Path) -> None:
    """A list of JSON records has as many rows as the rarest of its first record's keys."""
    _check_size(map(len, blocks(path)))
    if first := _FIRST_RECORD.match(next(blocks(path), b"")):
        counts = dict.fromkeys(re.findall(rb'"\w+"\s*:', first[1])[:5], 0)
        for block in blocks(path):
            counts = {key: count + block.count(key) for key, count in counts.items()}
            check_rows(min(counts.values(), default=0))


def check_parquet(path: Path, columns: list[str]) -> None:
    """A value that is stored once may fill every row, so a batch is sized by what is stored."""
    with parquet.ParquetFile(path) as file:
        check_rows(file.metadata.num_rows)
        chunks = [c for group in file.metadata.to_dict()["row_groups"] for c in group["columns"]]
        prefixes = tuple(f"{name}." for name in columns)
        stored = [
            chunk["total_uncompressed_size"]
            for chunk in chunks
            if f"{chunk['path_in_schema']}.".startswith(prefixes)
        ]
        _check_size(stored)
        rows = max(1, MAX_BYTES // 4 // (1 + sum(stored)))
        _check_size(batch.nbytes for batch in file.iter_batches(rows, columns=columns))


def check_workbook(path: Path) -> None:
    """Any sheet may be the table, so only the shortest counts. pandas pads rows to the widest."""
    with ZipFile(path) as archive:
        _check_size(entry.file_size for entry in archive.infolist())
        sheets = [archive.read(n) for n in archive.namelist() if "worksheets/sheet" in n]
    lengths = [sheet.count(b"</c></row>") for sheet in sheets]
    check_rows(min(filter(None, lengths), default=0) - TOP_ROWS)
    wide = any(n > 1000 and _FAR_CELL.search(s) for n, s in zip(lengths, sheets, strict=True))
    require(not wide, f"A sheet has over {MAX_COLUMNS:,} columns; keep only what is needed.")
