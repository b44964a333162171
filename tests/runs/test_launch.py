"""Two ranks on a stage that takes no time."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from belief_lab.errors import UserError
from belief_lab.runs.launch import hardware
from belief_lab.runs.worker import threads_for
from belief_lab.settings.common import TrainerSettings
from tests import ranks

ROOT = Path(__file__).parents[2]


def test_each_rank_is_a_process_of_its_own(tmp_path):
    [seen] = ranks.study(tmp_path, "well")
    sizes, processes, _ = zip(*(seen.by(rank).read() for rank in (0, 1)), strict=True)
    assert sizes == (2, 2) and len({*processes, os.getpid()}) == 3


@pytest.mark.parametrize(
    ("fate", "kind", "message"),
    [("killed", ChildProcessError, "Rank 1 failed"), ("refused", UserError, "dislikes its data")],
)
def test_the_rank_that_failed_is_the_one_named(tmp_path, fate, kind, message):
    with pytest.raises(kind, match=message):
        ranks.study(tmp_path, fate)


def test_followers_are_told_when_rank_0_fails_while_planning(tmp_path):
    command = [sys.executable, "-m", "belief_lab.fit", "--config=arrays", "--data.path=none.npz"]
    command += ["--trainer.devices=2", f"--output_dir={tmp_path}"]
    started = [
        subprocess.Popen(
            command,
            env=os.environ | {"RANK": str(rank), "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"},
            cwd=ROOT,
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in (0, 1)
    ]
    said = [process.communicate(timeout=120)[1] for process in started]
    assert [process.returncode for process in started] == [2, 1]
    assert "Rank 0 ended the run" in said[1] and "none.npz" in said[1]


@pytest.mark.parametrize(
    ("cores", "given", "threads"),
    [
        (8, {}, 4),
        (1, {}, 1),
        (8, {"OMP_NUM_THREADS": "3"}, 3),
        (8, {"SLURM_STEP_NUM_TASKS": "2", "SLURM_CPUS_PER_TASK": "8"}, 8),
    ],
)
def test_two_workers_share_the_cores_that_the_job_may_use(monkeypatch, cores, given, threads):
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cores)))
    monkeypatch.setattr(os, "environ", given)
    assert threads_for(devices=2) == threads


def test_one_gpu_for_each_task_gets_one_message(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("torch.cuda.is_bf16_supported", lambda **_: True)
    monkeypatch.setenv("SLURM_PROCID", "0")
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    with pytest.raises(UserError, match="--gpus-per-node 4, not --gpus-per-task"):
        hardware(TrainerSettings(devices=4))
