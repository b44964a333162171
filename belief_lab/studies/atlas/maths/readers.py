"""Read posteriors from the whole stream at one site, by ridge regression on sums that add up."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

PENALTIES = (0.003, 0.02, 0.15, 1.0)
"""They are added to the diagonal of the stream's correlation matrix."""
BLOCK_ROWS = 8192


@dataclass(frozen=True)
class Sums:
    """The products of the columns [stream, targets, 1], summed over rows, in float64.

    The stream should be roughly centred already, since each block is multiplied in float32.
    """

    products: Tensor
    width: int

    @classmethod
    def of(cls, stream: Tensor, targets: Tensor) -> Self:
        size = stream.shape[1] + targets.shape[1] + 1
        products = stream.new_zeros(size, size, dtype=torch.float64)
        for x, y in zip(stream.split(BLOCK_ROWS), targets.split(BLOCK_ROWS), strict=True):
            columns = torch.cat([x, y.to(x), x.new_ones(len(x), 1)], dim=1)
            products += columns.T @ columns
        return cls(products, stream.shape[1])

    def __add__(self, other: Self) -> Self:
        return type(self)(self.products + other.products, self.width)

    @property
    def means(self) -> Tensor:
        return self.products[-1, :-1] / self.products[-1, -1].clamp(min=1)

    @property
    def covariance(self) -> Tensor:
        rows = self.products[-1, -1].clamp(min=1)
        return self.products[:-1, :-1] / rows - torch.outer(self.means, self.means)

    def weights(self, penalty: float) -> Tensor:
        """(width, targets)."""
        covariance, width = self.covariance, self.width
        variances = covariance.diagonal()[:width]
        variances = variances.clamp(min=1e-8 * float(variances.mean()) + 1e-30)
        penalised = covariance[:width, :width] + torch.diag(penalty * variances)
        return torch.linalg.solve(penalised, covariance[:width, width:])

    def explained(self, weights: Tensor) -> Tensor:
        """The variance of each target that some weights explain on these rows."""
        covariance, width = self.covariance, self.width
        cross, within = covariance[:width, width:], covariance[:width, :width]
        return (weights * (2 * cross - within @ weights)).sum(0)


def validated_r2(stream: Tensor, targets: Tensor, in_first_half: Tensor) -> Tensor:
    """(penalties, targets): R² on each half of the rows from a fit to the other half."""
    halves = [
        Sums.of(stream[rows], targets[rows.cpu()]) for rows in (in_first_half, ~in_first_half)
    ]
    total = sum(half.covariance.diagonal()[half.width :] for half in halves) + 1e-12
    first, second = halves
    explained = [
        first.explained(second.weights(penalty)) + second.explained(first.weights(penalty))
        for penalty in PENALTIES
    ]
    return (torch.stack(explained) / total).float().cpu()
