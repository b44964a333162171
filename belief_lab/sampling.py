"""Sample a known process in a notebook, with its exact beliefs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from belief_lab.errors import require
from belief_lab.settings.parse import as_arguments
from belief_lab.studies import load_config
from belief_lab.studies.geometry.settings import GeometryConfig


@dataclass(frozen=True)
class Sequences:
    tokens: np.ndarray
    """(sequences, length)."""
    beliefs: dict[str, np.ndarray]
    """By component, the exact belief after each token: (sequences, length, states)."""
    next_token: np.ndarray
    """The exact distribution of the token that follows: (sequences, length, vocabulary)."""


def sample_process(
    components: Sequence[Mapping[str, Any]], n_sequences: int, length: int, *, random_state: int = 0
) -> Sequences:
    """Sample a product of independent processes, given as in a config's `process.components`."""
    require(
        len(components), "components is empty; give one like {'kind': 'mess3', 'x': …, 'a': …}."
    )
    require(min(n_sequences, length) > 0, "Set n_sequences and length to 1 or more.")
    config = load_config("arrays", as_arguments({"process.components": components}))
    assert isinstance(config, GeometryConfig)
    process = config.process.build()
    tokens = process.sample(n_sequences, length, np.random.default_rng(random_state))
    beliefs = process.beliefs(tokens)
    return Sequences(tokens, beliefs, process.predict(beliefs))
