"""The removal of one direction from vectors."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Erasure:
    """The map x ← x − (x·read) write, with both vectors of (width,)."""

    read: np.ndarray
    write: np.ndarray

    def __call__(self, x: np.ndarray, dtype: np.dtype | type = float) -> np.ndarray:
        return x - np.outer(x @ self.read.astype(dtype), self.write.astype(dtype))
