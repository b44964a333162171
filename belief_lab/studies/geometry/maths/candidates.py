"""A candidate: a few features read from the residual stream, and a matrix that writes them back."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array


@dataclass(frozen=True)
class Cluster:
    """SAE latents. It is active where any of them fires."""

    write: np.ndarray
    """(features, width)."""
    latents: np.ndarray

    def active_rows(self, latents: csc_array) -> np.ndarray:
        return np.unique(latents[:, self.latents].indices)

    def features(self, latents: csc_array, rows: np.ndarray) -> np.ndarray:
        return latents[:, self.latents].tocsr()[rows].toarray()


@dataclass(frozen=True)
class Subspace:
    """Linear read-outs of the residual stream, centred by position. It is active on every row."""

    write: np.ndarray
    """(features, width)."""
    read: np.ndarray
    """(width, features)."""
    offsets: np.ndarray
    """(positions, features). Later positions share the last."""

    def features(self, activations: np.ndarray, positions: np.ndarray) -> np.ndarray:
        offsets = self.offsets[positions.clip(max=len(self.offsets) - 1)]
        return (activations @ self.read - offsets).astype(np.float32)


Candidate = Cluster | Subspace


def candidate_of(arrays: dict[str, np.ndarray]) -> Candidate:
    """The inverse of `vars(candidate)`; other arrays are ignored."""
    if "latents" in arrays:
        return Cluster(arrays["write"], arrays["latents"])
    return Subspace(arrays["write"], arrays["read"], arrays["offsets"])
