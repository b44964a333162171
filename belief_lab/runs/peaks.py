"""Run a command and watch how much memory it takes."""

import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Peaks:
    code: int
    seconds: float
    memory: int
    """Resident bytes, over the command and all that it starts."""
    gpu_memory: int
    """The largest rise on any card, so other users' work counts too."""


def watch(command: Sequence[str], log: Path, on_gpus: bool) -> Peaks:
    """The command runs in its log's folder."""
    start, before, memory, gpu_memory = time.perf_counter(), _cards() if on_gpus else [], 0, 0
    with (
        log.open("wb") as file,
        psutil.Popen(command, cwd=log.parent, stdout=file, stderr=subprocess.STDOUT) as process,
    ):
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                memory = max(memory, sum(each.memory_info().rss for each in family))
            if before:
                rises = (now - then for now, then in zip(_cards(), before, strict=True))
                gpu_memory = max(gpu_memory, *rises)
            time.sleep(POLL_SECONDS)
    return Peaks(process.returncode, time.perf_counter() - start, memory, gpu_memory)


def _cards() -> list[int]:
    """The bytes in use on each. Asking torch would itself take room there."""
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    used = subprocess.run(query, capture_output=True, text=True).stdout.splitlines()
    return [int(megabytes) * 2**20 for megabytes in used if megabytes.strip().isdecimal()]
