"""A stage that takes no time, and `python -m tests.ranks FOLDER FATE...` to run it on two ranks."""

import os
import signal
import sys
import time
from pathlib import Path

from belief_lab.errors import UserError, require
from belief_lab.runs.files import as_json
from belief_lab.runs.folder import Run, open_folder
from belief_lab.runs.launch import follow, is_follower
from belief_lab.runs.stages import Job, Stage, stage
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
        if fate == "orphaned":
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(100)
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


def study(folder, *fates):
    if is_follower():
        return follow(folder)
    with open_folder(folder) as launcher:
        run = Run(Config(output_dir=str(folder), trainer=TrainerSettings("cpu", 2)), launcher)
        return [run.stage(meet, fate=fate) for fate in fates]


if __name__ == "__main__":
    from tests import ranks  # a worker finds a stage by its module's name

    try:
        ranks.study(Path(sys.argv[1]), *sys.argv[2:])
    except (UserError, OSError) as error:
        sys.exit(str(error))
