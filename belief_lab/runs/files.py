"""Typed files that a stage writes and later ones read, with checksums that show any damage."""

import json
import mmap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from pydantic import TypeAdapter
from xxhash import xxh3_128_hexdigest

from belief_lab.runs.store import atomic, plain, read_arrays, read_json, write_arrays, write_text

T = TypeVar("T")
SUMS = ".sums"
adapter: Callable[[Any], TypeAdapter] = cache(TypeAdapter)


def checksum(path: Path) -> str | None:
    """None for a file that is missing."""
    if not path.is_file():
        return None
    if not path.stat().st_size:
        return ""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return xxh3_128_hexdigest(content)


def vouch(path: Path, expected: str | None) -> None:
    """Note a file's checksum beside it, for as long as no manifest holds it."""
    (path.parent / SUMS).mkdir(parents=True, exist_ok=True)
    (path.parent / SUMS / path.name).write_text(str(expected))


def is_intact(path: Path) -> bool:
    note = path.parent / SUMS / path.name
    return note.is_file() and note.read_bytes() == str(checksum(path)).encode()


@contextmanager
def vouched(path: Path) -> Iterator[Path]:
    """An atomic write, after which the file `is_intact`."""
    with atomic(path) as scratch:
        yield scratch
        vouch(path, checksum(scratch))


@dataclass(frozen=True)
class File(Generic[T]):
    path: Path
    load: Callable[[Path], T]
    save: Callable[[Path, T], Any]

    def read(self) -> T:
        return self.load(self.path)

    def write(self, value: T) -> None:
        self.save(self.path, value)
        vouch(self.path, checksum(self.path))


@dataclass
class Format(Generic[T]):
    """How a value is stored. On a stage's handle, it stands for the file of that name."""

    load: Callable[[Path], T]
    save: Callable[[Path, T], Any]
    suffix: str = ".safetensors"
    name: str = ""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, stage: Any, owner: type) -> File[T]:
        return self.at(stage.path, self.name)

    def at(self, folder: Path, name: str) -> File[T]:
        return File(folder / f"{name}{self.suffix}", self.load, self.save)

    def each(self, pattern: str = "{}") -> Callable[[Any, Any], File[T]]:
        """A handle's method that gives one such file for each name or number."""
        return lambda stage, key: self.at(stage.path, pattern.format(key))


def as_json(kind: type[T]) -> Format[T]:
    """Unlike a run's results, it keeps NaN, so that a value comes back as it went in."""

    def save(path: Path, value: T) -> None:
        text = json.dumps(adapter(kind).dump_python(value, warnings=False), default=plain)
        write_text(path, text)

    return Format(lambda path: adapter(kind).validate_python(read_json(path)), save, ".json")


def as_arrays(kind: type[T]) -> Format[T]:
    """A dataclass of arrays, some of which may be None; or one with `of` and `arrays` methods."""

    def load(path: Path, kind: Any = kind) -> T:
        stored = read_arrays(path)
        if hasattr(kind, "of"):
            return kind.of(stored)
        return kind(**{f.name: stored.get(f.name) for f in fields(kind)})

    def save(path: Path, value: T) -> None:
        arrays = value.arrays() if hasattr(value, "arrays") else vars(value)
        write_arrays(path, {name: a for name, a in arrays.items() if a is not None})

    return Format(load, save)


def as_array() -> Format[np.ndarray]:
    return Format(lambda p: read_arrays(p)["values"], lambda p, a: write_arrays(p, {"values": a}))


def as_named_arrays() -> Format[dict[str, np.ndarray]]:
    return Format(read_arrays, write_arrays)
