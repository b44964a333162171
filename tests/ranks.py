"""A stage that takes no time, for two ranks. A worker finds it by this module's name."""

import json
import os
import signal

from belief_lab.errors import require
from belief_lab.runs.files import as_json
from belief_lab.runs.folder import Run, open_folder
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.runs.worker import build_share, recipe_of, start_workers
from belief_lab.settings.common import Config, TrainerSettings


class Seen(Stage):
    by = as_json(list[int]).each()


@stage("seen", parallel="ddp")
def meet(job: Job, out: Seen, *, fate: str) -> None:
    import torch

    torch.distributed.init_process_group("gloo", rank=job.rank, world_size=job.world_size)
    out.by(job.rank).write([job.world_size, os.getpid(), torch.get_num_threads()])
    torch.distributed.barrier()
    if job.rank == 1:
        require(fate != "refused", "Rank 1 dislikes its data.")
        if fate == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


def study(folder, *fates):
    with open_folder(folder) as launcher:
        run = Run(Config(output_dir=str(folder), trainer=TrainerSettings("cpu", 2)), launcher)
        return [run.stage(meet, fate=fate) for fate in fates]


@stage("shares", parallel="shards")
def share(job: Job, out: Seen) -> None:
    for shard in job.to_do(range(2), out.by):
        out.by(shard).write([job.rank])


def count_in_shards(folder):
    with open_folder(folder) as launcher:
        run = Run(Config(output_dir=str(folder), trainer=TrainerSettings("cpu", 2)), launcher)
        return run.stage(share)


def shards_in_turn(store, name, first_rank, count):
    """In the place of `start_workers`: each process of a sharded stage would import for seconds."""
    if recipe_of(task := json.loads(store.get(name))).parallel == "ddp":
        start_workers(store, name, first_rank, count)
        return
    for rank in range(count):
        build_share(task, rank)
