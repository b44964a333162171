"""The processes that torch's launcher starts for one stage, and what each of them does."""

import json
import logging
import os
import socket
import sys
import threading
import time
import traceback
from contextlib import suppress
from importlib import import_module
from typing import Any, get_type_hints

import torch
from torch.distributed import DistError, TCPStore
from torch.distributed.elastic.multiprocessing import DefaultLogsSpecs
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
from torch.distributed.launcher import LaunchConfig, elastic_launch

from belief_lab.errors import UserError
from belief_lab.runs.devices import THREADS, collect_seldom, threads_for, use_threads
from belief_lab.runs.files import adapter
from belief_lab.runs.stages import Recipe
from belief_lab.settings.common import TrainerSettings

LAUNCHERS = ("TORCHELASTIC_", "SLURM_", "GROUP_", "ROLE_", "LOCAL_", "NODE_RANK", "RANK", "WORLD_")
"""Variables that would make Lightning take an independent shard for a rank of a group."""


def task_for(recipe: Recipe, given: dict[str, Any], trainer: TrainerSettings) -> dict[str, Any]:
    hints = get_type_hints(recipe.build)
    host = socket.gethostname() if trainer.num_nodes > 1 else "127.0.0.1"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return {
            "recipe": [recipe.build.__module__, recipe.build.__name__],
            "given": {n: adapter(hints[n]).dump_python(v, mode="json") for n, v in given.items()},
            "shape": [trainer.num_nodes, trainer.devices],
            "master": {"MASTER_ADDR": host, "MASTER_PORT": str(probe.getsockname()[1])},
        }


def start_workers(store: TCPStore, task: str, first_rank: int, count: int) -> None:
    """Return when all have ended. The first failure stops the rest, and is put in the store."""
    log = logging.getLogger("torch.distributed.elastic")
    log.handlers, log.propagate = [logging.NullHandler()], False
    config = LaunchConfig(
        min_nodes=1,
        max_nodes=1,
        nproc_per_node=count,
        logs_specs=DefaultLogsSpecs(os.devnull),
        run_id="stage",
        rdzv_backend="static",
        rdzv_endpoint="127.0.0.1:0",
        rdzv_configs={"rank": 0},
        max_restarts=0,
        signals_to_handle="",  # it would keep the caller's Ctrl-C for good
    )
    place = map(str, (store.host, store.port, task, first_rank))
    try:
        elastic_launch(config, sys.executable)("-m", __name__, *place)
    except ChildFailedError as error:
        rank, end = next(iter(error.failures.items()))
        _fail(store, first_rank + rank, f"it ended with code {end.exitcode}")


def _fail(store: TCPStore, rank: int, cause: object) -> None:
    by_user = isinstance(cause, UserError)
    message = str(cause) if by_user else f"Rank {rank} failed: {cause}."
    store.compare_set("failure", "", json.dumps([by_user, message]))


def _work(task: dict[str, Any], rank: int) -> None:
    devices = task["shape"][1]
    node, local = divmod(rank, devices)
    threads = threads_for(devices)
    os.environ.setdefault(THREADS, str(threads))
    use_threads(threads)
    for name in [name for name in os.environ if name.startswith(LAUNCHERS)]:
        del os.environ[name]
    os.environ["BELIEF_LAB_RANK"] = str(rank)
    if recipe_of(task).parallel == "ddp":
        os.environ.update(task["master"], NODE_RANK=str(node), LOCAL_RANK=str(local))
    build_share(task, rank)


def recipe_of(task: dict[str, Any]) -> Recipe[..., Any]:
    return getattr(import_module(task["recipe"][0]), task["recipe"][1])


def build_share(task: dict[str, Any], rank: int) -> None:
    recipe, given, (nodes, devices) = recipe_of(task), task["given"], task["shape"]
    place = {"rank": rank, "local_rank": rank % devices}
    given["job"].update(place, world_size=nodes * devices, num_nodes=nodes)
    hints = get_type_hints(recipe.build)
    arguments = {name: adapter(hints[name]).validate_python(v) for name, v in given.items()}
    job = arguments.pop("job")
    if job.accelerator == "cuda":  # else a library that names no device would take the first
        torch.cuda.set_device(job.device)
    recipe.build(job, arguments.pop("out"), **arguments)


def _end_with_the_run(store: TCPStore, rank: int, parent: int, done: threading.Event) -> None:
    with suppress(DistError):
        while not store.check(["failure"]) and os.getppid() == parent:
            if done.wait(0.2):
                return
        _fail(store, rank, "its command was stopped")
    os._exit(1)


def main(host: str, port: str, task: str, first_rank: str) -> None:
    store, rank = TCPStore(host, int(port)), int(first_rank) + int(os.environ["LOCAL_RANK"])
    done = threading.Event()
    threading.Thread(target=_end_with_the_run, args=(store, rank, os.getppid(), done)).start()
    try:
        _work(json.loads(store.get(task)), rank)
    except (UserError, OSError) as error:
        _fail(store, rank, error)
        os._exit(1)
    except Exception as error:
        time.sleep(1)  # a broken link to a killed rank must not be taken for the cause
        traceback.print_exc()
        _fail(store, rank, error)
        os._exit(1)  # a process group would wait for its other ranks
    finally:
        done.set()  # a thread that is inside the store when Python exits would abort it


if __name__ == "__main__":
    collect_seldom()
    main(*sys.argv[1:])
