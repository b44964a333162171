"""Generalised hidden Markov models, and the named ones."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from belief_lab.errors import UserError, require
from belief_lab.stats.arrays import Array


@dataclass(frozen=True)
class Hmm:
    """P(k) = η T[k] u, after which η ← η T[k] / P(k)."""

    matrices: Array
    """T: (tokens, states, states)."""
    start: Array
    """The first η: (states,)."""
    readout: Array
    """u: (states,). All ones for an ordinary HMM."""

    @property
    def vocabulary(self) -> int:
        return len(self.matrices)

    @property
    def is_simplex(self) -> bool:
        """Whether beliefs are probability vectors. A Bloch Walk's are not."""
        return bool((self.readout == 1).all() and (self.matrices >= 0).all())

    def predict(self, beliefs: np.ndarray) -> np.ndarray:
        """The next token's distribution: (..., states) → (..., tokens)."""
        return beliefs @ (self.matrices @ self.readout).T

    def update(self, beliefs: np.ndarray, tokens: np.ndarray) -> np.ndarray:
        """Beliefs (sequences, states) after each sequence's token."""
        moved = np.einsum("si,sij->sj", beliefs, self.matrices[tokens])
        return moved / (moved @ self.readout)[:, None]

    def beliefs(self, tokens: np.ndarray) -> np.ndarray:
        """The belief after each token: (sequences, positions) → (sequences, positions, states)."""
        belief = np.tile(self.start, (len(tokens), 1))
        history = []
        for column in tokens.T:
            belief = self.update(belief, column)
            history.append(belief)
        return np.stack(history, axis=1)

    def probability(self, tokens: np.ndarray) -> float:
        """The probability of one sequence."""
        weight = self.start
        for token in tokens:
            weight = weight @ self.matrices[token]
        return float(weight @ self.readout)

    def sample(self, sequences: int, length: int, rng: np.random.Generator) -> np.ndarray:
        """Tokens: (sequences, length)."""
        belief = np.tile(self.start, (sequences, 1))
        tokens = np.empty((sequences, length), np.int64)
        for position in range(length):
            cumulative = self.predict(belief).cumsum(1)
            draws = rng.random((sequences, 1)) * cumulative[:, -1:]
            tokens[:, position] = (draws >= cumulative[:, :-1]).sum(1)
            belief = self.update(belief, tokens[:, position])
        return tokens


def mess3(x: float, a: float) -> Hmm:
    """Three states that switch with probability 2x and emit their own token with probability a."""
    require(0 <= x <= 0.5, f"mess3 has x = {x}; set it from 0 to 0.5.")
    require(0 <= a <= 1, f"mess3 has a = {a}; set it from 0 to 1.")
    transitions, emissions = _sticky(3, 1 - 2 * x), _sticky(3, a)
    return Hmm(np.einsum("ij,jk->kij", transitions, emissions), np.full(3, 1 / 3), np.ones(3))


def bloch_walk(alpha: float, beta: float) -> Hmm:
    """A walk on the unit disc. Its belief is (1, y, z), which is not a probability vector."""
    require(0 < alpha**2 + beta**2 < np.inf, "bloch needs a finite alpha and beta, not both zero.")
    g = 1 / (4 * (alpha**2 + beta**2))
    d, o = (alpha**2 - beta**2) * g, 2 * alpha * beta * g
    matrices = [[[0.25, 0, s], [0, d, 0], [s, 0, 0.25]] for s in (o, -o)]
    matrices += [[[0.25, s, 0], [s, 0.25, 0], [0, 0, d]] for s in (o, -o)]
    return Hmm(np.array(matrices), np.eye(3)[0], np.eye(3)[0])


def markov_chain(states: int, stay: float) -> Hmm:
    """A chain whose token is its state, so that nothing is hidden."""
    require(2 <= states <= 64, f"markov has {states} states; set 2 to 64.")
    require(0 <= stay <= 1, f"markov has stay = {stay}; set it from 0 to 1.")
    matrices = np.einsum("ij,jk->kij", _sticky(states, stay), np.eye(states))
    return Hmm(matrices, np.full(states, 1 / states), np.ones(states))


def from_matrices(matrices: list[list[list[float]]], start: list[float] | None = None) -> Hmm:
    """An HMM from T[k][i][j] = P(token k and state j | state i); it starts stationary if unset."""
    try:
        table = np.array(matrices, float)
    except ValueError:
        raise UserError("An HMM's matrices must all be square and of one size.") from None
    require(
        table.ndim == 3 and table.shape[1] == table.shape[2] and len(table) > 1,
        f"An HMM needs a square matrix for each of two or more tokens, not shape {table.shape}.",
    )
    require((table >= 0).all(), "An HMM's matrices hold probabilities; one is negative or missing.")
    totals = table.sum((0, 2))
    worst = int(np.abs(totals - 1).argmax())
    require(
        abs(totals[worst] - 1) < 1e-6,
        f"Row {worst} of the HMM's matrices sums to {totals[worst]:.7g} over tokens; make it 1.",
    )
    n = table.shape[1]
    if start is None:
        balance = np.r_[table.sum(0).T - np.eye(n), np.ones((1, n))]
        start = np.linalg.lstsq(balance, np.eye(n + 1)[-1])[0].clip(0).tolist()
    first = np.array(start, float)
    require(
        first.shape == (n,) and (first >= 0).all() and abs(first.sum() - 1) < 1e-6,
        f"An HMM's start must be {n} probabilities that sum to 1.",
    )
    return Hmm(table, first, np.ones(n))


def _sticky(size: int, diagonal: float) -> np.ndarray:
    return np.where(np.eye(size, dtype=bool), diagonal, (1 - diagonal) / (size - 1))


KINDS: dict[str, Callable[..., Hmm]] = {
    "mess3": mess3,
    "bloch": bloch_walk,
    "markov": markov_chain,
    "hmm": from_matrices,
}
"""What a config can name. A function's signature gives the kind's parameters and their types."""
