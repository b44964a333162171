"""Processes that start at once, as forks of a server that has imported the libraries.

The server holds nothing of this package or of any test. `tests/runs/test_launch.py` and the test
under torchrun start their workers as a user's run does.
"""

import gc
import multiprocessing
import os
from dataclasses import replace

from torch.distributed.launcher import elastic_launch

from belief_lab import fit
from belief_lab.runs import worker

LIBRARIES = [
    "lightning",
    "sae_lens",
    "sklearn.linear_model",
    "statsmodels.stats.multitest",
    "torch.utils.tensorboard",
    "transformer_lens.model_bridge",
]
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(LIBRARIES)


def forking_launch(config, _python):
    """In the place of `elastic_launch`: the same launcher, with each worker a fork."""
    launch = elastic_launch(replace(config, start_method="forkserver"), _worker)
    return lambda _flag, _module, *place: launch(dict(os.environ), place)


def start_command(*arguments):
    """The running process of `python -m belief_lab.fit`."""
    process = FORKS.Process(target=_command, args=(dict(os.environ), list(map(str, arguments))))
    process.start()
    return process


def _worker(environment, place):
    _prepare(environment)
    worker.main(*place)


def _command(environment, arguments):
    _prepare(environment)
    raise SystemExit(fit.main(arguments))


def _prepare(environment):
    """A fork has the environment of the test that started the server."""
    os.environ.update(environment)
    gc.freeze()
