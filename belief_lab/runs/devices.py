"""What this process may use: its rank, its GPUs and its cores."""

import gc
import os
import re
import sys

import psutil
from threadpoolctl import threadpool_limits

from belief_lab.errors import UserError, require
from belief_lab.runs.stages import Job
from belief_lab.settings.common import TrainerSettings

THREADS = "OMP_NUM_THREADS"


def outer_ranks() -> tuple[int, int]:
    """This process's rank and the number of ranks, as torchrun or srun set them."""
    for rank, size in (("RANK", "WORLD_SIZE"), ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")):
        if rank in os.environ and size in os.environ:
            return int(os.environ[rank]), int(os.environ[size])
    return 0, 1


def hardware(trainer: TrainerSettings, seed: int = 0) -> Job:
    """A job with the accelerator and precision that `auto` stands for here."""
    wanted, started = trainer.devices * trainer.num_nodes, outer_ranks()[1]
    require(
        started == wanted or (started == 1 and trainer.num_nodes == 1),
        f"trainer.devices × trainer.num_nodes is {wanted}, but {started} rank(s) started."
        " Start one for each device with torchrun or srun.",
    )
    gpus = 0 if trainer.accelerator == "cpu" else usable_gpus()
    if gpus:
        require(
            started == 1 or gpus >= trainer.devices,
            f"Each rank must see all {trainer.devices} GPUs of its node, and this one sees {gpus}."
            f" With srun, use --gpus-per-node {trainer.devices}, not --gpus-per-task.",
        )
        require(
            gpus >= trainer.devices,
            f"trainer.devices is {trainer.devices}, but {gpus} GPU(s) are visible."
            " Lower it, or set --trainer.accelerator cpu.",
        )
    elif trainer.accelerator not in ("auto", "cpu"):
        raise UserError(f"{why_no_gpu()} Set --trainer.accelerator cpu to run without one.")
    return Job(
        seed,
        accelerator="cuda" if gpus else "cpu",
        precision="32-true" if trainer.precision == "auto" else trainer.precision,
    )


def usable_gpus() -> int:
    import torch

    return 0 if why_no_gpu() else torch.cuda.device_count()


def why_no_gpu() -> str | None:
    """The cause, or None if there is a GPU. torch also counts cards that it cannot run on."""
    import torch

    if not torch.cuda.device_count():
        return "No CUDA GPU is visible."
    try:  # `is_available` will not do: once Lightning is imported, it too only counts the cards
        major, minor = torch.cuda.get_device_capability(0)
    except RuntimeError as error:
        return (
            f"The GPU cannot be started: {str(error).partition('. ')[0]}. Update its driver, or"
            " install a torch that is built for the driver's CUDA version."
        )
    built = re.findall(r"sm_(\d+)", " ".join(torch.cuda.get_arch_list()))
    if 10 * major + minor < min(map(int, built), default=0):
        return f"The GPU is too old for torch {torch.__version__}; install a build that runs on it."
    return None


def device_name(job: Job) -> str:
    if job.accelerator == "cpu":
        return "cpu"
    import torch

    return torch.cuda.get_device_name(job.device)


def free_memory(job: Job) -> None:
    """Free each model that is out of use. A bridge refers to itself, so it would linger."""
    gc.collect()
    if job.accelerator == "cuda":
        import torch

        if torch.cuda.memory_reserved(job.device):  # else this would open a context on the card
            torch.cuda.empty_cache()


def collect_seldom() -> None:
    """For a process of our own. At Python's default, collecting is a fifth of the imports' time."""
    gc.set_threshold(50_000)


def describe(job: Job, trainer: TrainerSettings) -> str:
    processes = trainer.devices * trainer.num_nodes
    if job.accelerator == "cuda":
        return f"Running on {processes} × {device_name(job)}; models run in {job.precision}."
    why = "" if trainer.accelerator == "cpu" else f"{why_no_gpu()} "
    return f"{why}Running on the CPU in {processes} process(es); models run in {job.precision}."


def threads_for(processes: int) -> int:
    """As many as the user says, or an equal share of the job's cores on this node."""
    if (given := os.getenv(THREADS, "")).isdecimal():
        return int(given)
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    if int(os.getenv("SLURM_STEP_NUM_TASKS", 1)) > 1 and "SLURM_CPUS_PER_TASK" in os.environ:
        return min(cores, int(os.environ["SLURM_CPUS_PER_TASK"]))
    return max(1, min(cores, int(os.getenv("SLURM_CPUS_ON_NODE", cores))) // processes)


def use_threads(count: int) -> None:
    import torch

    threadpool_limits(count)
    torch.set_num_threads(count)


def lift_torchruns_limit() -> None:
    """torchrun sets one thread where the user set none, though most ranks wait while one works."""
    if "TORCHELASTIC_RUN_ID" not in os.environ or THREADS not in os.environ:
        return
    if THREADS not in psutil.Process(os.getppid()).environ():  # as it was when torchrun started
        del os.environ[THREADS]
        use_threads(threads_for(processes=1))
