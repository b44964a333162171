"""A fitted simplex, and the held-out rows that it is tested on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from belief_lab.stats.archetypes import Frame, Network
from belief_lab.studies.geometry.maths.hulls import Hulls


@dataclass(frozen=True)
class Simplex:
    """All that was fitted to a candidate's features."""

    frame: Frame
    network: Network
    hulls: Hulls

    def weights(self, features: np.ndarray) -> np.ndarray:
        """Barycentric weights: (rows, features) → (rows, k)."""
        return self.network.encode(self.frame(features))

    def features(self, weights: np.ndarray) -> np.ndarray:
        """The features that stand for each mixture: (rows, k) → (rows, features)."""
        return self.frame.features(self.network.decode(weights))

    def arrays(self) -> dict[str, np.ndarray]:
        parts = {
            "frame": vars(self.frame),
            "network": self.network.arrays(),
            "hulls": vars(self.hulls),
        }
        return {f"{part}.{name}": a for part, held in parts.items() for name, a in held.items()}

    @classmethod
    def of(cls, arrays: dict[str, np.ndarray]) -> Self:
        def part(prefix: str) -> dict[str, np.ndarray]:
            return {n.removeprefix(prefix): a for n, a in arrays.items() if n.startswith(prefix)}

        return cls(Frame(**part("frame.")), Network.of(part("network.")), Hulls(**part("hulls.")))


@dataclass(frozen=True)
class Evidence:
    """A candidate's active rows from documents that did not fit its simplex."""

    simplex: Simplex
    features: np.ndarray
    """(rows, features)."""
    targets: np.ndarray
    """(rows, targets)."""
    documents: np.ndarray
    train: np.ndarray
    """Marks the select rows, on which regressions are fitted. The others are the test rows."""
    tokens: np.ndarray | None
    active_share: float
    """Of all rows, the share on which the candidate is active."""

    @property
    def k(self) -> int:
        return self.simplex.network.k

    @cached_property
    def points(self) -> np.ndarray:
        return self.simplex.frame(self.features)

    @cached_property
    def weights(self) -> np.ndarray:
        return self.simplex.network.encode(self.points)
