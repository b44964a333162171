"""What a run will read and need, known before any model loads."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from belief_lab.errors import require
from belief_lab.runs import console
from belief_lab.runs.durations import Work

GB = 1e9
MARGIN = 1.3
"""How far an estimate may be too high, so how far above a limit it must be to refuse a run."""
OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Plan:
    lines: list[str]
    """What was read. No file name and no time, so that equal data gives equal text."""
    memory: float
    """Estimated peak bytes of a node's main memory, over all its processes, without GPUs."""
    disk: float
    """Estimated bytes of stages."""
    gpu_memory: float | None = None
    """Estimated peak bytes on each GPU, where that is worth stating."""
    host_memory: float | None = None
    """`memory` for a run on GPUs, where that differs."""
    tokens: int = 0
    """How many the run reads, where a later part of the plan needs that."""
    work: dict[str, Work] = field(default_factory=dict)
    """Of each stage that takes time."""

    def then(self, later: "Plan") -> "Plan":
        """Stages run one after another, so memory is that of the largest, and disk adds up."""
        both = self, later
        return Plan(
            lines=self.lines + later.lines,
            memory=max(plan.memory for plan in both),
            disk=self.disk + later.disk,
            gpu_memory=self.gpu_memory and max(plan.gpu_memory or 0 for plan in both),
            host_memory=self.host_memory and max(plan.main_memory("cuda") for plan in both),
            tokens=max(plan.tokens for plan in both),
            work=self.work | later.work,
        )

    def main_memory(self, accelerator: str) -> float:
        return self.host_memory if accelerator == "cuda" and self.host_memory else self.memory

    def spare_memory(self, accelerator: str) -> float:
        """The bytes on a model's device that no stage needs."""
        if accelerator == "cuda":
            return _card_memory() - (self.gpu_memory or 0)
        return min(memory_limits())[0] - self.memory

    def estimates(self) -> list[str]:
        memory, disk = f"{self.memory / GB:.1f} GB of memory", f"{self.disk / GB:.1f} GB of disk"
        if self.gpu_memory is None:
            return [f"Estimate: {memory}, {disk}."]
        return [
            f"Estimate: {memory} on CPUs, or {self.gpu_memory / GB:.1f} GB on a GPU with"
            f" {self.main_memory('cuda') / GB:.1f} GB beside it; {disk}."
        ]

    def check_memory(self, accelerator: str) -> None:
        _check(
            self.main_memory(accelerator),
            *min(memory_limits()),
            "Use less data, fewer trainer.devices or a smaller model, or ask for more memory.",
        )
        if accelerator == "cuda" and self.gpu_memory:
            _check(
                self.gpu_memory,
                _card_memory(),
                "the GPU has",
                "Raise the model's `gpus`, lower any batch size, or halve the weights with"
                " --trainer.precision bf16-mixed.",
            )

    def check_fits(self, cache: Path, accelerator: str = "cpu") -> None:
        """Refuse a run that this machine cannot hold. Stages already stored count as room."""
        self.check_memory(accelerator)
        stored = sum(path.stat().st_size for path in cache.glob("*/*/*") if path.is_file())
        room = shutil.disk_usage(cache).free + stored
        require(
            self.disk <= room,
            f"This run needs about {self.disk / GB:,.1f} GB of disk and {cache} has room for"
            f" {room / GB:,.1f} GB. Use less data, or put --cache_dir on a larger disk.",
        )


def _card_memory() -> int:
    import torch

    cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    return max(card.total_memory for card in cards)


def _check(needed: float, limit: float, whose: str, fix: str) -> None:
    said = f"This run needs about {needed / GB:,.1f} GB of memory and {whose} {limit / GB:,.1f} GB."
    require(needed <= MARGIN * limit, f"{said} {fix} --dry_run gives estimates.")
    if needed > limit:
        console.say(f"Warning: {said} If it runs out: {fix}")


def memory_limits() -> Iterator[tuple[float, str]]:
    """Each bound on this process's main memory, with whose it is."""
    yield psutil.virtual_memory().total, "the machine has"
    node, core, cores = (
        int(value) if (value := os.environ.get(f"SLURM_{name}", "")).isdecimal() else 0
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    if megabytes := node or core * cores:
        yield megabytes * 2**20, "the SLURM job has"
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else []:
        _, controllers, own = line.split(":", 2)
        name = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controllers)
        for group in [Path(own), *Path(own).parents] if name else []:
            file = GROUPS / controllers / str(group).lstrip("/") / str(name)
            if os.access(file, os.R_OK) and (limit := file.read_text().strip()).isdecimal():
                yield int(limit), "the container or job has"
