"""A rough estimate of each stage's wall time, from a count of its work."""

from collections.abc import Mapping
from dataclasses import dataclass

from belief_lab.runs.devices import threads_for
from belief_lab.settings.common import TrainerSettings

CORE_OPERATIONS = 60e9
GPU_OPERATIONS = {"32-true": 40e12, "bf16-mixed": 350e12}
"""In a second, on an H100. A multiplication and an addition are two."""
BLOCK_SECONDS = 1e-3
"""What Python takes to send one block of a model to a GPU, however small the batch."""


@dataclass(frozen=True)
class Work:
    """What one stage does."""

    model: float = 0
    """Operations in a model, which runs on the device in the run's precision."""
    training: float = 0
    """Other operations on the device, in float32."""
    calls: float = 0
    """Passes through one block of a model, or through as many small layers."""
    host: float = 0
    """Seconds on one core of the CPU, whatever the device."""
    threads: int = 1
    """The most cores among which the host's work is shared."""

    def seconds(self, trainer: TrainerSettings, cores: int, on_gpus: bool) -> float:
        host = self.host / min(cores, self.threads)
        if not on_gpus:
            operations = (self.model + self.training) / (CORE_OPERATIONS * cores)
            return host + operations + self.calls * BLOCK_SECONDS
        precision = "32-true" if trainer.precision == "auto" else trainer.precision
        busy = self.model / GPU_OPERATIONS[precision] + self.training / GPU_OPERATIONS["32-true"]
        devices = trainer.devices * trainer.num_nodes
        return host + max(busy, self.calls * BLOCK_SECONDS) / devices


def timetable(stages: Mapping[str, Work], trainer: TrainerSettings) -> list[str]:
    """Lines that give each stage's time on this machine's cores, and on H100s beside them."""
    if not stages:
        return []
    cores, devices = threads_for(processes=1), trainer.devices * trainer.num_nodes
    times = {
        name: [work.seconds(trainer, cores, on_gpus) for on_gpus in (False, True)]
        for name, work in stages.items()
    }
    times["all"] = [sum(column) for column in zip(*times.values(), strict=True)]
    rows = [["stage", f"{cores} CPU core(s)", f"with {devices} × H100"]]
    rows += [[name, *map(_duration, own)] for name, own in times.items()]
    return [
        "Estimated wall time, from counts of operations; a stage may take a third or three times"
        " as long:",
        *(f"  {name:<24}{on_cpus:>16}{on_gpus:>16}" for name, on_cpus, on_gpus in rows),
    ]


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{max(seconds, 1):.0f} s"
