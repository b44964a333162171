"""Batches for a bank of AANets, each of which learns one cloud of points."""

from collections.abc import Sequence

import numpy as np
import torch

from belief_lab.datamodules.stepped import SteppedData
from belief_lab.runs.stages import derive_seed


def stack_padded(arrays: Sequence[np.ndarray]) -> torch.Tensor:
    """Arrays of one rank but different shapes, padded with zeros along a new first axis."""
    stacked = np.zeros((len(arrays), *np.max([a.shape for a in arrays], axis=0)), np.float32)
    for target, array in zip(stacked, arrays, strict=True):
        target[tuple(map(slice, array.shape))] = array
    return torch.from_numpy(stacked)


class CloudData(SteppedData):
    """A network's batch depends on the seed, the step and its cloud, not on the rest of the bank.

    clouds: each (rows, width). owners: the cloud of each network. The clouds stay on the
    device, since a large bank's batch takes longer to copy there than to learn from.
    """

    def __init__(
        self,
        clouds: Sequence[np.ndarray],
        owners: Sequence[int],
        bottleneck: int,
        batch_size: int,
        seed: int,
        device: str = "cpu",
    ) -> None:
        super().__init__()
        self.points = stack_padded(clouds).to(device)
        self.owners = torch.tensor(owners, device=device)[:, None]
        self.rows = torch.tensor([len(clouds[owner]) for owner in owners], device=device)[:, None]
        self.bottleneck, self.batch_size, self.seed = bottleneck, batch_size, seed

    def batch(self, step: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Points (networks, batch, width) and unit noise (batch, bottleneck)."""
        rng = np.random.default_rng(derive_seed(self.seed, "aanet batch", step))
        shares = torch.from_numpy(rng.random(self.batch_size)).to(self.rows.device)
        places = (shares * self.rows).long()
        noise = rng.standard_normal((self.bottleneck, self.batch_size), np.float32).T
        flat = (self.owners * self.points.shape[1] + places).flatten()
        points = self.points.flatten(0, 1).index_select(0, flat)
        return points.unflatten(0, places.shape), torch.from_numpy(noise)
