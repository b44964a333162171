"""A blind benchmark of 14 beliefs and 14 rivals.

A model wrote these families from the test's claims alone, without seeing or running the test.
They must not be used to tune the test: once they have been, they no longer measure it.
"""

import zlib

import numpy as np

from benchmarks.fresh.beliefs import BELIEFS
from benchmarks.fresh.rivals import RIVALS

__all__ = ["BELIEFS", "RIVALS", "arrays"]


def arrays(name: str, seed: int) -> dict[str, np.ndarray]:
    """Draw one family's latents, decoder, targets, groups, tokens and positions."""
    family = (BELIEFS | RIVALS)[name]
    return family(np.random.default_rng([seed, zlib.crc32(name.encode())]))
