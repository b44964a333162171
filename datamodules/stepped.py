"""Batches that depend on the step alone, so that runs resume exactly and ranks never overlap."""

from collections.abc import Iterator
from typing import Any, TypeVar

import lightning
import numpy as np
import torch

Sliceable = TypeVar("Sliceable", np.ndarray, torch.Tensor)


class SteppedData(lightning.LightningDataModule):
    """Subclasses give `batch(step)`; under DDP they return `self.my_share` of a global batch."""

    def batch(self, step: int) -> Any:
        raise NotImplementedError

    def my_share(self, whole: Sliceable) -> Sliceable:
        if self.trainer is None:
            return whole
        return whole[self.trainer.global_rank :: self.trainer.world_size]

    def train_dataloader(self) -> "_Steps":
        return _Steps(self)


class _Steps:
    def __init__(self, data: SteppedData) -> None:
        self.data = data

    def __iter__(self) -> Iterator[Any]:
        trainer = self.data.trainer
        if trainer is None:
            raise RuntimeError("Stepped batches need a Trainer, which says where to start.")
        return map(self.data.batch, range(trainer.global_step, trainer.max_steps))
