"""How a study's frozen results become the plain content of `results.json`, and come back."""

import math
from dataclasses import MISSING, Field, dataclass, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np
from pydantic import SerializerFunctionWrapHandler, model_serializer

from belief_lab.runs.files import adapter
from belief_lab.runs.store import plain

T = TypeVar("T")
INLINE = {"inline": True}
"""Marks a field of a `Joined` whose own keys take its place."""


@dataclass(frozen=True)
class Provenance:
    """What every `results.json` says of the run that made it."""

    seed: int
    device: str
    precision: str
    versions: dict[str, str | None]
    timings: dict[str, float]


class Joined:
    """A result made of parts that different stages found."""

    @model_serializer(mode="wrap")
    def _flatten(self, dump: SerializerFunctionWrapHandler) -> Any:
        inline = {f.name for f in fields(self) if f.metadata == INLINE}  # type: ignore[arg-type]
        flat: dict[str, Any] = {}
        for name, value in dump(self).items():
            flat |= (value or {}) if name in inline else {name: value}
        return flat


def dumped(result: object) -> Any:
    return plain(adapter(type(result)).dump_python(result, warnings=False))


def restored(kind: type[T], stored: Any) -> T:
    """Undo `dumped`.

    A null becomes NaN where the type allows only a number, which pydantic would refuse. Keys that
    the type does not name are left out.
    """
    return _restore(kind, stored)


def _restore(kind: Any, stored: Any) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        if stored is None and NoneType in parts:
            return None
        return _restore(max(parts, key=lambda part: _fit(part, stored)), stored)
    if kind is float:
        return math.nan if stored is None else stored
    if kind is np.ndarray:
        values = np.array(stored)
        return values.astype(float) if values.dtype == object else values
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(**_restore_fields(kind, stored))
    if origin is dict:
        name_of = int if parts[0] is int else str
        return {name_of(name): _restore(parts[1], value) for name, value in stored.items()}
    if origin is tuple and parts[-1] is not Ellipsis:
        return tuple(_restore(part, value) for part, value in zip(parts, stored, strict=True))
    if origin in (list, tuple):
        return origin(_restore(parts[0], value) for value in stored)
    return stored


def _restore_fields(kind: type, stored: dict[str, Any]) -> dict[str, Any]:
    values = {}
    for field, hint in _typed_fields(kind):
        if field.metadata == INLINE:
            own = {field.name for field, _ in _typed_fields(kind) if field.metadata != INLINE}
            rest = {name: value for name, value in stored.items() if name not in own}
            is_absent = _allows_none(hint) and max(_fit(p, rest) for p in get_args(hint))[0] < 1
            values[field.name] = None if is_absent else _restore(hint, rest)
        elif field.name in stored:
            values[field.name] = _restore(hint, stored[field.name])
        elif not _has_default(field) and _allows_none(hint):
            values[field.name] = None
    return values


def _fit(kind: Any, stored: Any) -> tuple[int, int]:
    """How well one type of a union suits a value: whether it can, then how few keys differ."""
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(stored, dict):
        names = _keys(kind)
        is_whole = all(name in stored for name, is_needed in names.items() if is_needed)
        return int(is_whole), -len(names.keys() ^ stored.keys())
    shape = get_origin(kind) or kind
    shape = list if shape in (tuple, np.ndarray) else shape
    return int(shape is type(stored) or (shape is float and type(stored) is int)), 0


@cache
def _keys(kind: type) -> dict[str, bool]:
    """The keys under which a dataclass is stored, and whether each must be there."""
    keys = {}
    for field, hint in _typed_fields(kind):
        if field.metadata != INLINE:
            keys[field.name] = not _has_default(field) and not _allows_none(hint)
        elif isinstance(hint, type) and is_dataclass(hint):
            keys |= _keys(hint)
    return keys


@cache
def _typed_fields(kind: type) -> list[tuple[Field, Any]]:
    hints = get_type_hints(kind)
    return [(field, hints[field.name]) for field in fields(kind) if field.init]


def _has_default(field: Field) -> bool:
    return field.default is not MISSING or field.default_factory is not MISSING


def _allows_none(hint: Any) -> bool:
    return get_origin(hint) in (Union, UnionType) and NoneType in get_args(hint)
