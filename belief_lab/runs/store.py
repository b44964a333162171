"""Atomic writes, and readers that never unpickle."""

import csv
import hashlib
import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

PARTIAL = ".partial"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only once it is wholly written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{path.name}.{os.getpid()}{PARTIAL}")
    try:
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, "utf-8")


def plain(value: Any) -> Any:
    """Dataclasses and NumPy values as strict JSON: NaN and infinity become null."""
    if is_dataclass(value) and not isinstance(value, type):
        return plain(asdict(value))
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def write_json(path: Path, value: Any, indent: int | None = 1) -> None:
    write_text(path, json.dumps(plain(value), indent=indent, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text("utf-8"))


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(save({name: np.asarray(a, order="C") for name, a in arrays.items()}))


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    return load_file(path)


def is_whole(path: Path) -> bool:
    """Whether a safetensors file exists and is as long as its header says."""
    try:
        with safe_open(path, "numpy"):
            return True
    except (FileNotFoundError, SafetensorError):
        return False


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """A table that spreadsheets open as it is: text that looks like a formula gains a `'`."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, columns))
        writer.writerows([_cell(plain(row.get(name))) for name in columns] for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, str) and (
        value.startswith(("\t", "\r")) or value.lstrip().startswith(("=", "+", "-", "@"))
    ):
        return "'" + value
    return value


def digest(*paths: Path) -> str:
    """A hash of the files' content, whatever they are called."""
    total = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()
