"""Sample a known process in a notebook, with its exact beliefs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from belief_lab.errors import require
from belief_lab.processes.kinds import build_process

MAX_VALUES = 500_000_000
"""In all the arrays of one sample, which then takes 4 GB."""


@dataclass(frozen=True)
class ProcessSample:
    tokens: np.ndarray
    """(sequences, length)."""
    beliefs: dict[str, np.ndarray]
    """By component, the exact belief after each token: (sequences, length, states)."""
    next_token: np.ndarray
    """The exact distribution of the token that follows: (sequences, length, vocabulary)."""
    states: dict[str, np.ndarray] = field(default_factory=dict)
    """By component, the hidden state after each token: (sequences, length). A component whose
    beliefs are not probabilities has none."""


def sample_process(
    components: Sequence[Mapping[str, Any]], n_sequences: int, length: int, *, random_state: int = 0
) -> ProcessSample:
    """Sample a product of independent processes, given as in a config's `process.components`."""
    require(
        len(components), "components is empty; give one like {'kind': 'mess3', 'x': …, 'a': …}."
    )
    require(min(n_sequences, length) > 0, "Set n_sequences and length to 1 or more.")
    process, rng = build_process(components), np.random.default_rng(random_state)
    per_token = process.vocabulary + sum(len(h.start) + 2 for h in process.components.values())
    require(
        int(n_sequences) * int(length) * per_token <= MAX_VALUES,
        f"{n_sequences:,} sequences of {length:,} tokens are too many to hold. For this process,"
        f" keep n_sequences × length to {MAX_VALUES // per_token:,}, and sample again with another"
        " random_state for more.",
    )
    tokens = process.sample(n_sequences, length, rng)
    beliefs, own = process.beliefs(tokens), process.emissions(tokens)
    states = {
        n: h.sample_states(own[n], rng) for n, h in process.components.items() if h.is_simplex
    }
    return ProcessSample(tokens, beliefs, process.predict(beliefs), states)
