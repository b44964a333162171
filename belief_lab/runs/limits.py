"""What a run will read and need, known before any model loads."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import psutil

from belief_lab.errors import require

GB = 1e9


@dataclass(frozen=True)
class Plan:
    lines: list[str]
    """What was read. No file name and no time, so that equal data gives equal text."""
    memory: float
    """Estimated peak bytes of main memory."""
    disk: float
    """Estimated bytes of stages."""
    gpu_memory: float | None = None
    """Estimated peak bytes on each GPU, where that is worth stating."""

    def estimates(self) -> list[str]:
        gpu = "" if self.gpu_memory is None else f", {self.gpu_memory / GB:.1f} GB on a GPU"
        return [
            f"Estimate: {self.memory / GB:.1f} GB of memory{gpu}, {self.disk / GB:.1f} GB of disk."
        ]

    def check_fits(self, cache: Path) -> None:
        """Refuse a run that this machine cannot hold. Stages already stored count as room."""
        memory = psutil.virtual_memory().total
        require(
            self.memory <= memory,
            f"This run needs about {self.memory / GB:,.1f} GB of memory and the machine has"
            f" {memory / GB:,.1f} GB. Use less data or a smaller model; --dry_run gives estimates.",
        )
        stored = sum(path.stat().st_size for path in cache.glob("*/*/*") if path.is_file())
        room = shutil.disk_usage(cache).free + stored
        require(
            self.disk <= room,
            f"This run needs about {self.disk / GB:,.1f} GB of disk and {cache} has room for"
            f" {room / GB:,.1f} GB. Use less data, or put --cache_dir on a larger disk.",
        )
