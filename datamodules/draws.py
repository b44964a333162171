"""Draw a corpus's documents in random order, with memory that does not depend on its size.

A document's place in the order is a seeded hash of its text. So the order does not depend on
the files' names or formats, and a repeated document is seen to be one. The documents are sorted
on disk, in rounds, and a later round is read only if the earlier ones were too few.
"""

import hashlib
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from belief_lab.datamodules.corpus import Reader

FILES_AT_ONCE = 64
_PLACES = 2**63

Round = Iterable[tuple[str, int | None]]
"""Documents, each with the number of its file, where the files have names."""


def _place(text: str, seed: int) -> int:
    digest = hashlib.blake2b(text.encode(), digest_size=8, key=str(seed).encode()).digest()
    return int.from_bytes(digest) >> 1


def file_rounds(reader: Reader, files: list[Path], characters: int, seed: int) -> Iterator[Round]:
    """Passes over all files, each keeping the next band of places: about `characters` at first."""

    def band(reader: Reader, low: float, high: float) -> Round:
        for number, file in enumerate(files):
            yield from (
                (t, number) for t in reader.documents(file) if low <= _place(t, seed) < high
            )

    size = sum(file.stat().st_size for file in files)
    low, high = 0.0, _PLACES * characters / max(1, size)
    while low < _PLACES:
        yield band(replace(reader, skipped=Counter()) if low else reader, low, high)
        low, high = high, 4 * high


def stream_rounds(reader: Reader, dataset: Any, characters: int, seed: int) -> Iterator[Round]:
    """Equal shares from the start of a streamed data set's files, then from further in."""
    order = np.random.default_rng(seed).permutation(dataset.num_shards).tolist()
    taken = dict.fromkeys(order, 0)
    share = characters // min(len(order), FILES_AT_ONCE)

    def more(files: list[int], share: int) -> Round:
        for file in files:
            left = share
            for record in dataset.shard(len(order), file).skip(taken[file]):
                taken[file] += 1
                for text in reader.record(record, f"Record {taken[file]} of file {file}"):
                    left -= len(text)
                    yield text, None
                if left <= 0:
                    break
            else:
                del taken[file]

    while unfinished := list(taken):
        for first in range(0, len(unfinished), FILES_AT_ONCE):
            yield more(unfinished[first : first + FILES_AT_ONCE], share)
        share *= 2


def shuffled(
    rounds: Iterable[Round], seed: int, scratch: Path
) -> Iterator[tuple[str, int, int | None]]:
    """Each distinct document once, with how many more copies its round has, and its first file."""
    scratch.parent.mkdir(parents=True, exist_ok=True)
    scratch.unlink(missing_ok=True)
    try:
        with closing(sqlite3.connect(scratch)) as spool:
            spool.executescript(
                "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
                "CREATE TABLE documents (place INTEGER PRIMARY KEY, round, copies, text, file)"
            )
            for number, texts in enumerate(rounds):
                spool.executemany(
                    "INSERT INTO documents VALUES (?, ?, 0, ?, ?)"
                    " ON CONFLICT DO UPDATE SET copies = copies + 1",
                    ((_place(text, seed), number, text, file) for text, file in texts),
                )
                yield from spool.execute(
                    "SELECT text, copies, file FROM documents WHERE round = ? ORDER BY place",
                    [number],
                )
    except sqlite3.OperationalError as error:  # a full disk
        raise OSError(f"{scratch}: {error}") from None
    finally:
        scratch.unlink(missing_ok=True)
