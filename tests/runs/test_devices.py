import os
from functools import partial
from types import SimpleNamespace

import pytest
import torch

from belief_lab.errors import UserError
from belief_lab.runs import devices
from belief_lab.runs.devices import describe, hardware, threads_for
from belief_lab.settings.common import TrainerSettings


@pytest.fixture
def card(monkeypatch):
    """What torch says of one working GPU. A test changes an entry to spoil it."""
    answers = {
        "device_count": 1,
        "get_device_capability": (9, 0),
        "get_arch_list": ["sm_75", "sm_90", "sm_120", "compute_120"],
    }

    def answer(name, *_):
        if isinstance(answers[name], Exception):
            raise answers[name]
        return answers[name]

    for name in answers:
        monkeypatch.setattr(torch.cuda, name, partial(answer, name))
    return answers


def test_a_gpu_runs_in_float32_unless_asked_otherwise(card):
    job = hardware(TrainerSettings())
    assert (job.device, job.precision) == ("cuda:0", "32-true")
    assert hardware(TrainerSettings(precision="bf16-mixed")).precision == "bf16-mixed"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (
            {"get_device_capability": RuntimeError("The driver is too old. See a page.")},
            "driver is",
        ),
        ({"get_device_capability": (6, 1)}, "GPU is too old"),
        ({"device_count": 0}, "No CUDA GPU"),
    ],
)
def test_a_card_that_torch_cannot_run_on_is_no_gpu(card, fault, cause):
    card.update(fault)
    job = hardware(TrainerSettings())
    assert job.device == "cpu" and cause in describe(job, TrainerSettings())
    with pytest.raises(UserError, match=cause):
        hardware(TrainerSettings("cuda"))


def test_one_gpu_for_each_task_gets_one_message(card, monkeypatch):
    monkeypatch.setenv("SLURM_PROCID", "0")
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    with pytest.raises(UserError, match="--gpus-per-node 4, not --gpus-per-task"):
        hardware(TrainerSettings(devices=4))


def with_cores(monkeypatch, cores, environment):
    monkeypatch.setattr(os, "cpu_count", lambda: 128)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cores)))
    monkeypatch.setattr(os, "environ", dict(environment))


@pytest.mark.parametrize(
    ("cores", "given", "threads"),
    [
        (8, {}, 4),
        (1, {}, 1),
        (8, {"OMP_NUM_THREADS": "3"}, 3),
        (8, {"SLURM_STEP_NUM_TASKS": "2", "SLURM_CPUS_PER_TASK": "8"}, 8),
        (64, {"SLURM_STEP_NUM_TASKS": "4", "SLURM_CPUS_ON_NODE": "16"}, 8),
    ],
)
def test_two_workers_share_the_cores_that_the_job_may_use(monkeypatch, cores, given, threads):
    with_cores(monkeypatch, cores, given)
    assert threads_for(processes=2) == threads


@pytest.mark.parametrize(
    ("by_user", "own", "workers"), [({}, [8], 4), ({"OMP_NUM_THREADS": "1"}, [], 1)]
)
def test_one_thread_under_torchrun_holds_only_if_the_user_chose_it(
    monkeypatch, by_user, own, workers
):
    with_cores(monkeypatch, 8, {"TORCHELASTIC_RUN_ID": "none", "OMP_NUM_THREADS": "1"})
    torchrun, used = SimpleNamespace(environ=lambda: by_user), []
    monkeypatch.setattr("psutil.Process", lambda _: torchrun)
    monkeypatch.setattr(devices, "use_threads", used.append)
    devices.lift_torchruns_limit()
    assert used == own and threads_for(processes=2) == workers
