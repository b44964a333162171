"""How a study's frozen results become the plain content of `results.json`."""

from dataclasses import fields
from typing import Any

from pydantic import SerializerFunctionWrapHandler, model_serializer

from belief_lab.runs.files import adapter
from belief_lab.runs.store import plain

INLINE = {"inline": True}
"""Marks a field of a `Joined` whose own keys take its place."""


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
