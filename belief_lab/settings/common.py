"""Settings that every study shares."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import field
from pathlib import Path
from typing import Any, Literal, TypeVar, cast, dataclass_transform

from pydantic import Field, ValidationError
from pydantic.dataclasses import dataclass

from belief_lab.errors import UserError, require

UNKEYED = {"keyed": False}
"""Marks a field that cannot change a result, and so stays out of a stage's key."""
FIXES = {
    "ge": "set it to {:,} or more",
    "gt": "set it above {:,}",
    "le": "the limit is {:,}",
    "lt": "set it below {:,}",
}
T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field, Field))
def section(kind: type[T]) -> type[T]:
    """A frozen dataclass of settings, whose bounds are checked whenever one is made."""
    return cast(type[T], dataclass(kind, frozen=True, config={"allow_inf_nan": False}))


@contextmanager
def explained() -> Iterator[None]:
    """Turn a refused setting into a message that names it, its value and the fix."""
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        name, bound = ".".join(map(str, first["loc"])), first.get("ctx", {})
        if isinstance(cause := bound.get("error"), UserError):
            raise cause from None
        fixes = [fix.format(bound[key]) for key, fix in FIXES.items() if key in bound]
        raise UserError(f"{name} is {first['input']!r:.80}; {[*fixes, first['msg']][0]}.") from None


def check_encoding(name: str | None) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), "utf-8" if name in (None, "auto") else name)
    except LookupError:
        raise UserError(f"data.encoding is {name!r}; name one like utf-8, cp1251 or gbk.") from None


@section
class TrainerSettings:
    """Where every stage runs."""

    accelerator: Literal["auto", "cpu", "gpu", "cuda"] = "auto"
    """`auto` takes a CUDA GPU where there is one."""
    devices: int = Field(default=1, ge=1)
    """Processes on each node, one for each GPU."""
    num_nodes: int = Field(default=1, ge=1)
    """Nodes, under torchrun or SLURM, on a shared file system."""
    precision: Literal["auto", "32-true", "bf16-mixed"] = "auto"
    """`auto` is float32. bf16 halves a model's memory, but its rounding can hide effects."""


@section
class Config:
    """What every config holds."""

    pipeline: str = "geometry"
    """Which study to run."""
    seed: int = Field(default=0, ge=0, le=2**31 - 1)
    """Every random choice derives from it."""
    output_dir: str | None = None
    """The run folder; checkpoints/<config name> if unset."""
    cache_dir: str | None = None
    """A folder of stages that several runs share; <output_dir>/stages if unset."""
    sweep: dict[str, list[Any]] = field(default_factory=dict)
    """Settings to vary, such as '{seed: [0, 1], sae.k: [8, 16]}'; every combination runs."""
    trainer: TrainerSettings = field(default_factory=TrainerSettings)

    def __post_init__(self) -> None:
        for name, values in self.sweep.items():
            require(values, f"sweep.{name} is empty; list the values to try.")

    @property
    def folder(self) -> Path:
        return Path(self.output_dir or ".").expanduser()
