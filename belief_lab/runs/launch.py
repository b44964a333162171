"""Run a stage in this process, or in one fresh process for each device.

Lightning cannot safely run several fits in one DDP process, so torch's launcher starts new
workers for each stage, which read their task from a store that rank 0 holds. Under torchrun or
SLURM every rank starts the command: rank 0 runs the study and posts tasks, and the others follow.
"""

import json
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, Self

from belief_lab.errors import UserError
from belief_lab.runs import console
from belief_lab.runs.devices import describe, hardware, outer_ranks
from belief_lab.runs.stages import Job, Recipe, Stage
from belief_lab.runs.store import read_json, write_json
from belief_lab.settings.common import TrainerSettings

PATIENCE, BRIEFLY = timedelta(minutes=10), timedelta(seconds=5)
PULSE_SECONDS, SILENCE_SECONDS = 1.0, 30.0
"""How often a follower shows that it is alive, and after how long it counts as dead."""


def is_follower() -> bool:
    return outer_ranks()[0] > 0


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
        self.ended = threading.Event()
        self.watcher = threading.Thread(target=self._watch_followers, daemon=True)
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
            self.watcher.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self.followers:
            self._post({"end": error and (str(error) or repr(error))})
            self.file.unlink(missing_ok=True)
            self.ended.set()
            self.watcher.join()

    def run(
        self, recipe: Recipe, job: Job, out: Stage, given: dict[str, Any], trainer: TrainerSettings
    ) -> None:
        if trainer != self.described:
            console.say(describe(hardware(trainer), trainer))
            self.described = trainer
        world_size = trainer.devices * trainer.num_nodes
        if world_size == 1 or (recipe.parallel == "no" and job.accelerator == "cpu"):
            recipe.build(job, out, **given)
            return
        from belief_lab.runs.worker import start_workers, task_for

        self.store.delete_key("failure")
        given = given | {"job": job, "out": out}
        if recipe.parallel == "no":  # built here, it would keep a context on the first worker's GPU
            self.store.set("alone", json.dumps(task_for(recipe, given, TrainerSettings())))
            start_workers(self.store, "alone", 0, 1)
        else:
            name = self._post(task_for(recipe, given, trainer))
            start_workers(self.store, name, 0, world_size - len(self.followers))
            while not self._all_report(f"{name} done") and not self._has_failed():
                time.sleep(0.1)
        if self._has_failed():
            by_user, message = json.loads(self.store.get("failure"))
            raise (UserError if by_user else ChildProcessError)(message)

    def _post(self, task: dict[str, Any]) -> str:
        """Return the task's name once every follower that still answers has taken it."""
        self.store.set(name := f"task {next(self.numbers)}", json.dumps(task))
        start = time.monotonic()
        while not self._all_report(f"{name} taken"):
            patience = BRIEFLY if self._has_failed() else PATIENCE
            if time.monotonic() - start > patience.total_seconds():
                self._fail("A rank does not answer.")
                break
            time.sleep(0.1)
        return name

    def _all_report(self, event: str) -> bool:
        return self.store.check([f"{event} {rank}" for rank in self.followers])

    def _has_failed(self) -> bool:
        return self.store.check(["failure"])

    def _watch_followers(self) -> None:
        """A rank that is killed with its worker, as when its node fails, reports nothing."""
        pulses = dict.fromkeys(self.followers, 0)
        heard: dict[int, float] = {}
        while not self.ended.wait(PULSE_SECONDS):
            for rank in self.followers:
                now, pulse = time.monotonic(), self.store.add(f"pulse {rank}", 0)
                if pulse > pulses[rank]:
                    pulses[rank], heard[rank] = pulse, now
                elif pulse and now - heard[rank] > SILENCE_SECONDS:
                    self._fail(f"Rank {rank} has been silent for {SILENCE_SECONDS:.0f} seconds.")

    def _fail(self, message: str) -> None:
        self.store.compare_set("failure", "", json.dumps([False, message]))


@contextmanager
def planning(folder: Path) -> Iterator[None]:
    """Rank 0's work before it holds the folder. If that fails, the followers are told."""
    try:
        yield
    except Exception:
        with Launcher(folder):
            raise


@contextmanager
def _pulsing(store: Any, rank: int) -> Iterator[None]:
    """Within this, rank 0 hears that this rank lives. The store must serve nothing else."""
    from torch.distributed import DistError

    def pulse() -> None:
        with suppress(DistError):
            while not stopped.wait(PULSE_SECONDS):
                store.add(f"pulse {rank}", 1)

    stopped, thread = threading.Event(), threading.Thread(target=pulse)
    store.add(f"pulse {rank}", 1)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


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
        with _pulsing(TCPStore(host, port), rank):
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
