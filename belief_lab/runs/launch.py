"""Run a stage in this process, or in one fresh process for each device.

Lightning cannot safely run several fits in one DDP process, so torch's launcher starts new
workers for each stage, which read their task from a store that rank 0 holds. Under torchrun or
SLURM every rank starts the command: rank 0 runs the study and posts tasks, and the others follow.
"""

import gc
import json
import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, Literal, Self

from belief_lab.errors import UserError, require
from belief_lab.runs import console
from belief_lab.runs.stages import Job, Recipe, Stage
from belief_lab.runs.store import read_json, write_json
from belief_lab.settings.common import TrainerSettings

PATIENCE, BRIEFLY = timedelta(minutes=10), timedelta(seconds=5)


def outer_ranks() -> tuple[int, int]:
    """This process's rank and the number of ranks, as torchrun or srun set them."""
    for rank, size in (("RANK", "WORLD_SIZE"), ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")):
        if rank in os.environ and size in os.environ:
            return int(os.environ[rank]), int(os.environ[size])
    return 0, 1


def collect_seldom() -> None:
    """For a process of our own. At Python's default, collecting is a fifth of the imports' time."""
    gc.set_threshold(50_000)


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
            started == 1 or not 0 < gpus < trainer.devices,
            f"Each rank must see all {trainer.devices} GPUs of its node, and this one sees {gpus}."
            f" With srun, use --gpus-per-node {trainer.devices}, not --gpus-per-task.",
        )
        require(
            gpus >= trainer.devices or (gpus == 0 and trainer.accelerator == "auto"),
            f"trainer.devices is {trainer.devices}, but {gpus} GPU(s) are visible."
            " Lower it, or set --trainer.accelerator cpu.",
        )
    halved = has_bf16 if trainer.precision == "auto" else trainer.precision == "bf16-mixed"
    precision: Literal["32-true", "bf16-mixed"] = "bf16-mixed" if halved else "32-true"
    return Job(seed, accelerator="cuda" if gpus else "cpu", precision=precision)


def _describe(trainer: TrainerSettings) -> str:
    job, processes = hardware(trainer), trainer.devices * trainer.num_nodes
    if job.accelerator == "cuda":
        return f"Running on {processes} GPU(s); models run in {job.precision}."
    why = "" if trainer.accelerator == "cpu" else "No GPU is visible. "
    return f"{why}Running on the CPU in {processes} process(es); models run in {job.precision}."


def _address_file(folder: Path) -> Path:
    """It tells the followers where rank 0 is, which srun does not."""
    names = ("TORCHELASTIC_RUN_ID", "SLURM_JOB_ID", "SLURM_STEP_ID")
    return folder / "-".join([".rank0", *(os.getenv(n, "").replace("/", "_") for n in names)])


class Launcher:
    """Rank 0's side: runs stages, and tells the followers when the run is over."""

    def __init__(self, folder: Path) -> None:
        self.file, self.followers = _address_file(folder), range(1, outer_ranks()[1])
        self.numbers = count()
        self.described: TrainerSettings | None = None
        console.quiet_tensorboard()

    @cached_property
    def store(self) -> Any:
        from torch.distributed import TCPStore

        here = os.getenv("LOCAL_WORLD_SIZE") or os.getenv("SLURM_STEP_TASKS_PER_NODE")
        local = not self.followers or here == str(outer_ranks()[1])
        listener = socket.create_server(("127.0.0.1" if local else "", 0))
        address = "127.0.0.1" if local else socket.gethostname(), listener.getsockname()[1]
        return TCPStore(*address, is_master=True, master_listen_fd=listener.detach())

    def __enter__(self) -> Self:
        if self.followers:
            write_json(self.file, [self.store.host, self.store.port])
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self.followers:
            self._post({"end": error and (str(error) or repr(error))})
            self.file.unlink(missing_ok=True)

    def run(
        self, recipe: Recipe, job: Job, out: Stage, given: dict[str, Any], trainer: TrainerSettings
    ) -> None:
        if trainer != self.described:
            console.say(_describe(trainer))
            self.described = trainer
        world_size = trainer.devices * trainer.num_nodes
        if world_size == 1 or recipe.parallel == "no":
            recipe.build(job, out, **given)
            return
        from belief_lab.runs.worker import start_workers, task_for

        self.store.delete_key("failure")
        name = self._post(task_for(recipe, given | {"job": job, "out": out}, trainer))
        start_workers(self.store, name, 0, world_size - len(self.followers))
        done = [f"{name} done {rank}" for rank in self.followers]
        while not self.store.check(done) and not self.store.check(["failure"]):
            time.sleep(0.1)
        if self.store.check(["failure"]):
            by_user, message = json.loads(self.store.get("failure"))
            raise (UserError if by_user else ChildProcessError)(message)

    def _post(self, task: dict[str, Any]) -> str:
        """The task's name, once every follower has taken it."""
        self.store.set(name := f"task {next(self.numbers)}", json.dumps(task))
        taken = [f"{name} taken {rank}" for rank in self.followers]
        with suppress(RuntimeError):
            self.store.wait(taken, BRIEFLY if self.store.check(["failure"]) else PATIENCE)
        if not self.store.check(taken):
            self.store.compare_set("failure", "", json.dumps([False, "A rank does not answer."]))
        return name


@contextmanager
def planning(folder: Path) -> Iterator[None]:
    """Rank 0's work before it holds the folder. If that fails, the followers are told."""
    try:
        yield
    except Exception:
        with Launcher(folder):
            raise


def follow(folder: Path) -> None:
    """The other ranks' side: run each task that rank 0 posts, until it ends the run."""
    from torch.distributed import DistError, TCPStore

    from belief_lab.runs.worker import start_workers

    rank, store, deadline = outer_ranks()[0], None, time.time() + PATIENCE.total_seconds()
    while not store:
        if time.time() > deadline:
            raise ChildProcessError("Rank 0 has not answered for ten minutes.")
        time.sleep(0.1)
        with suppress(FileNotFoundError, DistError):  # not yet written, or left by a killed run
            host, port = read_json(_address_file(folder))
            store = TCPStore(host, port, timeout=BRIEFLY)
    store.set_timeout(timedelta(weeks=3))
    try:
        for name in (f"task {number}" for number in count()):
            task = json.loads(store.get(name))
            store.set(f"{name} taken {rank}", "")
            if "end" in task:
                break
            start_workers(store, name, rank, 1)
            store.set(f"{name} done {rank}", "")
    except DistError:
        raise ChildProcessError("Rank 0 is gone.") from None
    if task["end"]:
        raise ChildProcessError(f"Rank 0 ended the run: {task['end']}")
