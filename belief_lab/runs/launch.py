"""Run a stage in this process, or in one fresh process for each device.

Lightning cannot safely run several fits in one DDP process, so each stage gets processes of
its own, which read their task from a JSON file. Under torchrun or SLURM every rank starts the
command: rank 0 runs the study and posts tasks, and the others follow.
"""

import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import TracebackType
from typing import Any, Literal, Self, get_type_hints

from pydantic import TypeAdapter

from belief_lab.errors import UserError, require
from belief_lab.runs.stages import Job, Recipe, Stage
from belief_lab.runs.store import read_json, write_json, write_text
from belief_lab.settings.common import TrainerSettings

POLL_SECONDS = 0.1
SILENCE_SECONDS = 600
"""How long a rank may leave its heartbeat file untouched before it counts as lost."""
LAUNCHER_VARIABLES = (
    "TORCHELASTIC_",
    "SLURM_",
    "MASTER_",
    "GROUP_",
    "ROLE_",
    "LOCAL_",
    "NODE_RANK",
)


def outer_ranks() -> tuple[int, int]:
    """This process's rank and the number of ranks, as torchrun or srun set them."""
    for rank, size in (("RANK", "WORLD_SIZE"), ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")):
        if rank in os.environ and size in os.environ:
            return int(os.environ[rank]), int(os.environ[size])
    return 0, 1


def is_follower() -> bool:
    return outer_ranks()[0] > 0


def hardware(trainer: TrainerSettings, seed: int = 0) -> Job:
    """A job with the accelerator and precision that `auto` stands for here."""
    wanted, started = trainer.devices * trainer.num_nodes, outer_ranks()[1]
    require(
        started == wanted or (started == 1 and trainer.num_nodes == 1),
        f"trainer.devices × trainer.num_nodes is {wanted}, but {started} rank(s) started."
        " Start one for each device with torchrun or srun.",
    )
    gpus, has_bf16 = 0, False
    if trainer.accelerator != "cpu":
        import torch

        gpus = torch.cuda.device_count()
        has_bf16 = gpus > 0 and torch.cuda.is_bf16_supported(including_emulation=False)
        require(
            gpus >= trainer.devices or (gpus == 0 and trainer.accelerator == "auto"),
            f"trainer.devices is {trainer.devices}, but {gpus} GPU(s) are visible."
            " Lower it, or set --trainer.accelerator cpu.",
        )
    halved = has_bf16 if trainer.precision == "auto" else trainer.precision == "bf16-mixed"
    precision: Literal["32-true", "bf16-mixed"] = "bf16-mixed" if halved else "32-true"
    return Job(seed, accelerator="cuda" if gpus else "cpu", precision=precision)


def _board(folder: Path) -> Path:
    """Where tasks are posted; one for each launch, so that a stale task is never followed."""
    names = ("TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "SLURM_JOB_ID", "SLURM_STEP_ID")
    launch = "-".join(os.environ[name] for name in names if name in os.environ)
    return folder.resolve() / ".tasks" / (launch.replace("/", "_") or "local")


class _Heartbeat(threading.Thread):
    def __init__(self, board: Path, rank: int) -> None:
        super().__init__(daemon=True)
        self.file = board / f"alive-{rank}"
        self.stopped = threading.Event()

    def run(self) -> None:
        while not self.stopped.wait(0.5):
            try:
                self.file.write_text(str(time.time()))
            except OSError:
                continue  # the board is not there yet, or the disk is full


class _Pulse:
    """Watches another rank's heartbeat, by this machine's clock."""

    def __init__(self, board: Path, rank: int) -> None:
        self.file, self.rank = board / f"alive-{rank}", rank
        self.last, self.since = self._read(), time.monotonic()

    def _read(self) -> str:
        try:
            return self.file.read_text()
        except FileNotFoundError:
            return ""

    def changed(self) -> bool:
        if (now := self._read()) != self.last and now:
            self.last, self.since = now, time.monotonic()
            return True
        if time.monotonic() - self.since > SILENCE_SECONDS:
            raise ChildProcessError(f"Rank {self.rank} has been silent for {SILENCE_SECONDS} s.")
        return False


class Launcher:
    """Rank 0's side: runs stages, and tells the followers when the run is over."""

    def __init__(self, folder: Path) -> None:
        self.board = _board(folder)
        self.outer = outer_ranks()[1]
        self.heartbeat = _Heartbeat(self.board, 0)
        self.posted = 0

    def __enter__(self) -> Self:
        shutil.rmtree(self.board.parent, ignore_errors=True)
        if self.outer > 1:
            self.board.mkdir(parents=True)
            self.heartbeat.start()
            for rank in range(1, self.outer):
                pulse = _Pulse(self.board, rank)
                while not pulse.changed():
                    time.sleep(POLL_SECONDS)
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self.heartbeat.stopped.set()
        if self.outer > 1:
            write_text(self.board / "end", "failed" if error else "done")
        else:
            shutil.rmtree(self.board.parent, ignore_errors=True)

    def run(
        self, recipe: Recipe, job: Job, out: Stage, given: dict[str, Any], trainer: TrainerSettings
    ) -> None:
        world_size = trainer.devices * trainer.num_nodes
        if world_size == 1 or recipe.parallel == "no":
            recipe.build(job, out, **given)
            return
        task = self._post(recipe, job, given | {"out": out}, trainer)
        own = range(1 if self.outer > 1 else world_size)
        others = [_Pulse(self.board, rank) for rank in range(1, self.outer)]
        _supervise(task, own, world_size, others)

    def _post(
        self, recipe: Recipe, job: Job, arguments: dict[str, Any], trainer: TrainerSettings
    ) -> Path:
        hints = get_type_hints(recipe.build)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        task = self.board / f"task-{self.posted}.json"
        self.posted += 1
        content = {
            "recipe": [recipe.build.__module__, recipe.build.__name__],
            "job": TypeAdapter(Job).dump_python(job, mode="json"),
            "arguments": {
                name: TypeAdapter(hints[name]).dump_python(value, mode="json")
                for name, value in arguments.items()
            },
            "devices": trainer.devices,
            "num_nodes": trainer.num_nodes,
            "host": socket.gethostname() if trainer.num_nodes > 1 else "127.0.0.1",
            "port": port,
        }
        write_json(task, content)
        return task


def follow(folder: Path) -> None:
    """The other ranks' side: run each task that rank 0 posts, until it ends the run."""
    board, (rank, world_size) = _board(folder), outer_ranks()
    leader = _Pulse(board, 0)
    while not leader.changed():
        time.sleep(POLL_SECONDS)
    heartbeat = _Heartbeat(board, rank)
    heartbeat.start()
    done = 0
    try:
        while not (board / "end").exists():
            if (task := board / f"task-{done}.json").exists():
                _supervise(task, range(rank, rank + 1), world_size, [leader])
                done += 1
            leader.changed()
            time.sleep(POLL_SECONDS)
    finally:
        heartbeat.stopped.set()
    if (board / "end").read_text() != "done":
        raise ChildProcessError("Rank 0 failed.")


def outcome_file(task: Path, rank: int) -> Path:
    return task.with_name(f"{task.stem}-rank-{rank}.json")


def _supervise(task: Path, own: range, world_size: int, others: list[_Pulse]) -> None:
    """Start this machine's workers and wait for every rank; the first failure stops them all."""
    workers = {rank: _start(task, rank) for rank in own}
    try:
        waiting = set(range(world_size))
        while waiting:
            time.sleep(POLL_SECONDS)
            for pulse in others:
                pulse.changed()
            for rank in sorted(waiting):
                code = workers[rank].poll() if rank in workers else None
                if not (file := outcome_file(task, rank)).exists():
                    if code is None:
                        continue
                    write_json(file, {"error": f"it ended with code {code}", "by_user": False})
                outcome = read_json(file)
                if outcome.get("by_user"):
                    raise UserError(outcome["error"])
                if outcome:
                    raise ChildProcessError(f"Rank {rank} failed: {outcome['error']}.")
                waiting.remove(rank)
    finally:
        for worker in workers.values():
            worker.kill()
            worker.communicate()


def _start(task: Path, rank: int) -> subprocess.Popen[bytes]:
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(LAUNCHER_VARIABLES) and name not in ("RANK", "WORLD_SIZE")
    }
    devices = read_json(task)["devices"]
    environment.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // devices)))
    environment["BELIEF_LAB_RANK"] = str(rank)
    # The worker ends when this pipe closes, so it cannot outlive a killed parent.
    command = [sys.executable, "-m", "belief_lab.runs.worker", str(task), str(rank)]
    return subprocess.Popen(command, env=environment, stdin=subprocess.PIPE)
