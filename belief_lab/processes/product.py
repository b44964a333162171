"""Independent HMMs that emit one token together."""

from dataclasses import dataclass
from math import prod

import numpy as np

from belief_lab.processes.filtering import Hmm


@dataclass(frozen=True)
class Process:
    """A token is the tuple of the components' emissions, the first being the most significant."""

    components: dict[str, Hmm]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(hmm.vocabulary for hmm in self.components.values())

    @property
    def vocabulary(self) -> int:
        return prod(self.shape)

    @property
    def informative(self) -> dict[str, Hmm]:
        """The components whose belief depends on the tokens. No other has an R²."""
        return {name: hmm for name, hmm in self.components.items() if hmm.is_informative}

    @property
    def unscored(self) -> dict[str, str]:
        """The others, each with the reason."""
        reason = "no token changes its belief, so it has no R²"
        return dict.fromkeys(sorted(self.components.keys() - self.informative.keys()), reason)

    def sample(self, sequences: int, length: int, rng: np.random.Generator) -> np.ndarray:
        """Tokens: (sequences, length)."""
        return self.emit(rng.random((len(self.components), length, sequences)))

    def emit(self, uniforms: np.ndarray) -> np.ndarray:
        """The tokens that uniform draws of (components, length, sequences) stand for."""
        parts = tuple(map(Hmm.emit, self.components.values(), uniforms))
        return np.asarray(np.ravel_multi_index(parts, self.shape))

    def emissions(self, tokens: np.ndarray) -> dict[str, np.ndarray]:
        """Each component's own token."""
        return dict(zip(self.components, np.unravel_index(tokens, self.shape), strict=True))

    def beliefs(self, tokens: np.ndarray) -> dict[str, np.ndarray]:
        """Each component's belief after each token: (sequences, positions, states)."""
        return {n: self.components[n].beliefs(own) for n, own in self.emissions(tokens).items()}

    def predict(self, beliefs: dict[str, np.ndarray]) -> np.ndarray:
        """The exact distribution of the next token: (..., vocabulary)."""
        joint = np.ones(1)
        for name, hmm in reversed(self.components.items()):  # a long last axis is the faster
            outer = hmm.predict(beliefs[name]).clip(0)[..., :, None] * joint[..., None, :]
            joint = outer.reshape(*outer.shape[:-2], -1)
        return joint

    def marginals(self, joint: np.ndarray) -> dict[str, np.ndarray]:
        """Each component's share of distributions (rows, vocabulary)."""
        table = joint.reshape(len(joint), *self.shape)
        axes = set(range(1, table.ndim))
        return {n: table.sum(tuple(axes - {i})) for i, n in enumerate(self.components, start=1)}
