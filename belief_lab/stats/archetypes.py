"""A fitted AANet as plain arrays, so that a stored one is used without torch."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from belief_lab.stats.regression import principal_axes
from belief_lab.stats.simplex import regular_simplex

Layer = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Frame:
    """Orthonormal coordinates for x = features @ write, centred and of mean squared norm 1.

    x lies in the span of the rows of `write`, so these few coordinates keep every distance,
    however wide the residual stream. They are x's principal axes, largest first.
    """

    mean: np.ndarray
    """Of the features: (features,)."""
    into: np.ndarray
    """(features, coordinates)."""
    back: np.ndarray
    """To features that write the same x: (coordinates, features)."""

    @classmethod
    def fit(cls, features: np.ndarray, write: np.ndarray) -> Self:
        squares, basis = np.linalg.eigh(write.astype(float) @ write.T.astype(float))
        in_span = basis * np.sqrt(squares.clip(0))
        variances, axes = principal_axes(features @ in_span)
        kept = variances > 1e-10 * variances[0]
        into = in_span @ axes[:, kept] / np.sqrt(variances.sum() or 1)
        return cls(features.mean(0, dtype=float), into, np.linalg.pinv(into))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return (features - self.mean) @ self.into

    def features(self, coordinates: np.ndarray) -> np.ndarray:
        return coordinates @ self.back + self.mean


@dataclass(frozen=True)
class Network:
    """A ReLU encoder to K − 1 dimensions, and its mirror. A layer is (weights, bias)."""

    encoder: list[Layer]
    decoder: list[Layer]

    @classmethod
    def initial(cls, width: int, hidden: list[int], k: int, rng: np.random.Generator) -> Self:
        def layers(sizes: list[int]) -> list[Layer]:
            return [
                (
                    rng.uniform(-1, 1, (inputs, outputs)).astype(np.float32) * (3 / inputs) ** 0.5,
                    rng.uniform(-0.1, 0.1, outputs).astype(np.float32),
                )
                for inputs, outputs in pairwise(sizes)
            ]

        sizes = [width, *hidden, k - 1]
        return cls(layers(sizes), layers(sizes[::-1]))

    @property
    def k(self) -> int:
        return len(self.decoder[0][0]) + 1

    def encode(self, points: np.ndarray) -> np.ndarray:
        """Barycentric weights (rows, k). They sum to 1, and are negative outside the simplex."""
        return _forward(self.encoder, points) @ to_weights(self.k) + 1 / self.k

    def decode(self, weights: np.ndarray) -> np.ndarray:
        return _forward(self.decoder, weights @ regular_simplex(self.k))

    def vertices(self) -> np.ndarray:
        return self.decode(np.eye(self.k))

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            f"{half}.{depth}.{part}": values
            for half, layers in vars(self).items()
            for depth, layer in enumerate(layers)
            for part, values in zip(("weights", "bias"), layer, strict=True)
        }

    @classmethod
    def of(cls, arrays: dict[str, np.ndarray], prefix: str = "") -> Self:
        def layers(half: str) -> list[Layer]:
            depth = sum(name.startswith(half) for name in arrays) // 2
            return [(arrays[f"{half}{i}.weights"], arrays[f"{half}{i}.bias"]) for i in range(depth)]

        return cls(layers(f"{prefix}encoder."), layers(f"{prefix}decoder."))


def to_weights(k: int) -> np.ndarray:
    """The matrix (k − 1, k) that takes a bottleneck z to b − 1/k."""
    return regular_simplex(k).T * (k - 1) / k


def _forward(layers: list[Layer], values: np.ndarray) -> np.ndarray:
    for weights, bias in layers[:-1]:
        values = np.maximum(values @ weights + bias, 0)
    return values @ layers[-1][0] + layers[-1][1]
