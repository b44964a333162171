"""The learning-rate schedule that the modules share."""

import math
from typing import Any

import torch


def warmup_cosine(optimizer: torch.optim.Optimizer, warmup: int, steps: int | None) -> Any:
    """A linear warm-up, then a cosine to zero at `steps`, or a constant if that is None."""

    def factor(step: int) -> float:
        if step < warmup:
            return (step + 1) / warmup
        if steps is None:
            return 1.0
        return (1 + math.cos(math.pi * (step - warmup) / max(1, steps - warmup))) / 2

    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
    return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}
