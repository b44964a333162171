"""Settings that both pipelines share."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

from belief_lab.errors import require


def at_least(section: str, settings: object, **bounds: float) -> None:
    """Refuse fields of `settings` that are below their bound, or not finite."""
    for name, bound in bounds.items():
        value = getattr(settings, name)
        require(
            value is None or bound <= value < math.inf,
            f"{section}{'.' if section else ''}{name} is {value}; set it to {bound} or more.",
        )


def share(section: str, settings: object, *names: str) -> None:
    """Refuse fields of `settings` that are not strictly between 0 and 1."""
    for name in names:
        value = getattr(settings, name)
        require(0 < value < 1, f"{section}.{name} is {value}; set it between 0 and 1.")


@dataclass(frozen=True)
class TrainerSettings:
    """Where every stage runs."""

    accelerator: Literal["auto", "cpu", "gpu", "cuda"] = "auto"
    """`auto` takes a CUDA GPU where there is one."""
    devices: int = 1
    """Processes on each node, one for each GPU."""
    num_nodes: int = 1
    """Nodes, under torchrun or SLURM, on a shared file system."""
    precision: Literal["auto", "32-true", "bf16-mixed"] = "auto"
    """`auto` is bf16 on GPUs that have it, and float32 elsewhere."""

    def __post_init__(self) -> None:
        at_least("trainer", self, devices=1, num_nodes=1)


@dataclass(frozen=True)
class Config:
    """What every config holds."""

    pipeline: Literal["geometry", "spectrum"] = "geometry"
    """Which study to run."""
    seed: int = 0
    """Every random choice derives from it."""
    output_dir: str | None = None
    """The run folder; checkpoints/<config name> if unset."""
    cache_dir: str | None = None
    """A folder of stages that several runs share; <output_dir>/stages if unset."""
    sweep: dict[str, list[Any]] = field(default_factory=dict)
    """Settings to vary, such as '{seed: [0, 1], sae.k: [8, 16]}'; every combination runs."""
    trainer: TrainerSettings = field(default_factory=TrainerSettings)

    def __post_init__(self) -> None:
        require(0 <= self.seed < 2**31, f"seed is {self.seed}; set it from 0 to {2**31 - 1}.")
        for name, values in self.sweep.items():
            require(values, f"sweep.{name} is empty; list the values to try.")
