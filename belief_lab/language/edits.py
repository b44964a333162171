"""The one kind of intervention: vectors added to the residual stream at some positions."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from belief_lab.language.sites import Site


@dataclass(frozen=True)
class Edit:
    site: Site
    vectors: np.ndarray
    """(texts, positions, width), or (texts, 1, width) for one vector at all of a text's."""
    positions: np.ndarray
    """(texts, positions): marks where they are added."""

    def __getitem__(self, texts: np.ndarray) -> Self:
        return replace(self, vectors=self.vectors[texts], positions=self.positions[texts])

    def shifts(self, positions: slice) -> np.ndarray:
        """What is added at some positions: (texts, positions, width)."""
        vectors = self.vectors if self.vectors.shape[1] == 1 else self.vectors[:, positions]
        return vectors * self.positions[:, positions, None]

    def matched(self, rng: np.random.Generator) -> Self:
        """Its control: for each text one random direction, of the same norm at each position."""
        noise = rng.normal(size=self.vectors[:, :1].shape)
        lengths = [np.linalg.norm(v, axis=2, keepdims=True) for v in (self.vectors, noise)]
        return replace(self, vectors=noise * (lengths[0] / lengths[1]))
