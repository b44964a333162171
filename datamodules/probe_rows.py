"""What each network of a probe bank learns from, and in which order."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from belief_lab.datamodules.stepped import SteppedData
from belief_lab.stats.arrays import Matrix
from belief_lab.stats.erasure import Erasure


@dataclass(frozen=True)
class ProbeTask:
    """One network's rows. `x` is (rows, width) and `targets` (rows,); the rest index them."""

    x: Matrix
    targets: np.ndarray
    fit: np.ndarray
    stop: np.ndarray
    """Held out of the training rows, to say when to stop."""
    test: np.ndarray
    seed: int
    erasure: Erasure | None = None


class ProbeRows(SteppedData):
    """Every network passes over its own rows once in `steps_per_epoch`, shuffled by its seed."""

    def __init__(self, tasks: Sequence[ProbeTask], steps_per_epoch: int) -> None:
        super().__init__()
        self.tasks, self.steps_per_epoch = tasks, steps_per_epoch
        self._epoch = -1
        self._orders: list[np.ndarray] = []

    def batch(self, step: int) -> list[np.ndarray]:
        epoch, place = divmod(step, self.steps_per_epoch)
        if epoch != self._epoch:
            self._epoch = epoch
            self._orders = [
                np.random.default_rng([task.seed, epoch]).permutation(task.fit)
                for task in self.tasks
            ]
        return [order[place :: self.steps_per_epoch] for order in self._orders]
