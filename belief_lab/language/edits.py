"""The one kind of intervention: vectors added to the residual stream at some positions."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from belief_lab.language.sites import Site
from belief_lab.stats.directions import random_axes


@dataclass(frozen=True)
class Edit:
    site: Site
    vectors: np.ndarray
    """(texts, positions, width), or (texts, 1, width) for one vector at all of a text's."""
    positions: np.ndarray
    """(texts, positions): marks where they are added."""

    @classmethod
    def constant(cls, site: Site, vector: np.ndarray, positions: np.ndarray) -> Self:
        """One vector (width,), added in every text."""
        return cls(site, np.tile(vector, (len(positions), 1, 1)), positions)

    def __getitem__(self, texts: np.ndarray) -> Self:
        return replace(self, vectors=self.vectors[texts], positions=self.positions[texts])

    def during(self, span: slice) -> Self:
        """The part at some positions, which then count from the first of them."""
        vectors = self.vectors if self.vectors.shape[1] == 1 else self.vectors[:, span]
        return replace(self, vectors=vectors, positions=self.positions[:, span])

    def shifts(self, span: slice = slice(None)) -> np.ndarray:
        """What is added at some positions: (texts, positions, width)."""
        part = self.during(span)
        return part.vectors * part.positions[..., None]

    def random_control(self, rng: np.random.Generator) -> Self:
        """For each text one random direction, with this edit's norm at each position."""
        norms = np.linalg.norm(self.vectors, axis=2, keepdims=True)
        return replace(self, vectors=norms * random_axes(self.vectors[:, :1].shape, rng))
