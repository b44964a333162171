"""Draw a corpus's documents in random order, with memory that does not depend on its size.

A document's place in the order is a seeded hash of its text. So the order does not depend on
the files' names or formats, and a repeated document is seen to be one. The documents are sorted
on disk, in rounds, and a later round is read only if the earlier ones were too few.
"""

import hashlib
import pickle
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from belief_lab.datamodules.corpus import Document, Reader
from belief_lab.errors import UserError, require
from belief_lab.language.hub import hub_errors

FILES_AT_ONCE = 64
_PLACES = 2**63

Round = Iterable[Document]


def _place(document: Document, seed: int) -> int:
    content, key = document.text.encode(), str(seed).encode()
    return int.from_bytes(hashlib.blake2b(content, digest_size=8, key=key).digest()) >> 1


def file_documents(reader: Reader, files: list[Path]) -> Round:
    for number, file in enumerate(files):
        yield from reader.documents(file, number)


def file_rounds(reader: Reader, files: list[Path], characters: int, seed: int) -> Iterator[Round]:
    """Passes over all files, each keeping the next band of places: about `characters` at first."""

    def band(reader: Reader, low: float, high: float) -> Round:
        return (each for each in file_documents(reader, files) if low <= _place(each, seed) < high)

    size = sum(file.stat().st_size for file in files)
    low, high = 0.0, _PLACES * characters / max(1, size)
    while low < _PLACES:
        yield band(replace(reader, skipped=Counter()) if low else reader, low, high)
        low, high = high, 4 * high


@contextmanager
def dataset_errors(name: str) -> Iterator[None]:
    """Explain why a Hugging Face data set cannot be opened."""
    try:
        with hub_errors(name, "datasets/"):
            yield
    except UserError:
        raise
    except (ValueError, FileNotFoundError, RuntimeError) as error:
        require(
            "scripts are no longer supported" not in str(error),
            f"The data set {name} is loaded by a script, which is not run. Set data.revision to"
            " refs/convert/parquet if the hub has converted it, or download it and set data.path.",
        )
        raise UserError(
            f"The data set {name} could not be read; check data.dataset, data.subset and"
            f" data.split. {' '.join(str(error).split())[:300]}"
        ) from None


@contextmanager
def streaming(name: str, subset: str | None, split: str, revision: str | None) -> Iterator[Any]:
    """A streamed data set. Its connection may fail on the way, so read it inside the block."""
    from datasets import load_dataset

    with dataset_errors(name):
        stream = load_dataset(name, subset, split=split, revision=revision, streaming=True)
    with hub_errors(name, "datasets/"):
        yield stream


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
                for document in reader.record(record, f"Record {taken[file]} of file {file}"):
                    left -= len(document.text)
                    yield document
                if left <= 0:
                    break
            else:
                del taken[file]

    while unfinished := list(taken):
        for first in range(0, len(unfinished), FILES_AT_ONCE):
            yield more(unfinished[first : first + FILES_AT_ONCE], share)
        share *= 2


def shuffled(
    rounds: Iterable[Round], seed: int, scratch: Path | None = None
) -> Iterator[tuple[Document, int]]:
    """Each distinct document once, with how many more copies its round has.

    Without `scratch`, SQLite keeps them in a temporary file of its own.
    """
    if scratch:
        scratch.parent.mkdir(parents=True, exist_ok=True)
        scratch.unlink(missing_ok=True)
    try:
        with closing(sqlite3.connect(scratch or "")) as spool:
            spool.executescript(
                "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
                "CREATE TABLE documents (place INTEGER PRIMARY KEY, round, copies, document)"
            )
            for number, documents in enumerate(rounds):
                spool.executemany(
                    "INSERT INTO documents VALUES (?, ?, 0, ?)"
                    " ON CONFLICT DO UPDATE SET copies = copies + 1",
                    ((_place(each, seed), number, pickle.dumps(each)) for each in documents),
                )
                query = "SELECT document, copies FROM documents WHERE round = ? ORDER BY place"
                for stored, copies in spool.execute(query, [number]):
                    yield pickle.loads(stored), copies
    except sqlite3.OperationalError as error:  # a full disk
        raise OSError(f"{scratch or 'The temporary folder'}: {error}") from None
    finally:
        if scratch:
            scratch.unlink(missing_ok=True)
