"""Generalised hidden Markov models: their exact beliefs, and ways to make one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse.csgraph import connected_components

from belief_lab.errors import UserError, require
from belief_lab.stats.arrays import Array

ROUNDING = 1e-9
CHECKED_WORDS = 4096
MOST_MIXED_STATES = 1024
Matrices = list[list[list[float]]]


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
        return bool((self.readout == 1).all() and min(self.matrices.min(), self.start.min()) >= 0)

    @property
    def is_informative(self) -> bool:
        """Whether the tokens ever matter to the belief. If not, there is nothing to track."""
        belief = self.start
        for _ in range(len(belief) ** 2 + 1):
            moved = (belief @ self.matrices)[self.predict(belief) > ROUNDING]
            moved /= (moved @ self.readout)[:, None]
            if np.ptp(moved, axis=0).max() > ROUNDING:
                return True
            belief = moved[0]
        return False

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
        with np.errstate(invalid="ignore", divide="ignore"):
            for column in tokens.T:
                belief = self.update(belief, column)
                history.append(belief)
        beliefs = np.stack(history, axis=1)
        for sequence, position in np.argwhere(~np.isfinite(beliefs).all(2))[:1]:
            raise UserError(
                f"Token {tokens[sequence, position]} at position {position} of sequence {sequence}"
                " is impossible under this process, so no belief follows it."
            )
        return beliefs

    def probability(self, tokens: np.ndarray) -> float:
        """The probability of one sequence."""
        weight = self.start
        for token in tokens:
            weight = weight @ self.matrices[token]
        return float(weight @ self.readout)

    def sample(self, sequences: int, length: int, rng: np.random.Generator) -> np.ndarray:
        """Tokens: (sequences, length)."""
        return self.emit(rng.random((length, sequences)))

    def emit(self, uniforms: np.ndarray) -> np.ndarray:
        """The tokens (sequences, length) that uniform draws of (length, sequences) stand for."""
        belief, tokens = np.tile(self.start, (uniforms.shape[1], 1)), []
        for own in uniforms:
            chances = self.predict(belief)
            _check_chances(chances)
            tokens.append(_pick(chances, own))
            belief = self.update(belief, tokens[-1])
        return np.stack(tokens, 1)

    def sample_states(self, tokens: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The hidden state after each token, drawn backwards given all the tokens."""
        beliefs, states = self.beliefs(tokens), np.empty_like(tokens)
        onward = np.ones(len(self.start))
        for position in reversed(range(tokens.shape[1])):
            states[:, position] = draw(beliefs[:, position] * onward, rng)
            onward = self.matrices[tokens[:, position], :, states[:, position]]
        return states


def draw(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One column for each row, in proportion to its weight."""
    return _pick(weights, rng.random(len(weights)))


def _pick(weights: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    cumulative = weights.cumsum(1)
    return (uniforms[:, None] * cumulative[:, -1:] >= cumulative[:, :-1]).sum(1)


def from_matrices(matrices: Matrices, start: list[float] | None = None) -> Hmm:
    """An HMM from T[k][i][j] = P(token k and state j | state i); it starts stationary if unset."""
    table = _table(matrices)
    require((table >= 0).all(), "An HMM's matrices hold probabilities; one is negative or missing.")
    totals = table.sum((0, 2))
    worst = int(np.abs(totals - 1).argmax())
    require(
        abs(totals[worst] - 1) < 1e-6,
        f"Row {worst} of the HMM's matrices sums to {totals[worst]:.7g} over tokens; make it 1.",
    )
    n = table.shape[1]
    if start is None:
        closed = _closed_classes(table.sum(0))
        require(
            len(closed) == 1,
            f"This HMM has {len(closed)} sets of states that it never leaves, such as {closed[0]}"
            f" and {closed[-1]}, so it has no one stationary distribution. Give it as an hmm with"
            " `start`, the probability of each first state.",
        )
        balance = np.r_[table.sum(0).T - np.eye(n), np.ones((1, n))]
        steady = np.linalg.lstsq(balance, np.eye(n + 1)[-1])[0]
        start = (steady * (steady > 1e-12)).tolist()  # evidence would magnify a rounding error
    first = np.array(start, float)
    require(
        first.shape == (n,) and (first >= 0).all() and abs(first.sum() - 1) < 1e-6,
        f"An HMM's start must be {n} probabilities that sum to 1.",
    )
    return Hmm(table, first, np.ones(n))


def _closed_classes(transitions: np.ndarray) -> list[list[int]]:
    """The sets of states that reach each other and no other state."""
    moves = transitions > 0
    count, labels = connected_components(moves, connection="strong")
    classes = [labels == label for label in range(count)]
    return sorted(np.flatnonzero(own).tolist() for own in classes if not moves[own][:, ~own].any())


def generalised(matrices: Matrices, start: list[float], readout: list[float]) -> Hmm:
    """Matrices that may be negative, so long as every sequence gets a probability."""
    hmm = Hmm(_table(matrices), np.array(start, float), np.array(readout, float))
    n = hmm.matrices.shape[1]
    require(len(start) == len(readout) == n, f"A ghmm's start and readout each need {n} numbers.")
    require(abs(hmm.start @ hmm.readout - 1) < 1e-6, "A ghmm's start · readout must be 1.")
    require(
        np.allclose(hmm.matrices.sum(0) @ hmm.readout, hmm.readout, rtol=0, atol=1e-6),
        "The sum of a ghmm's matrices must map its readout to itself, for chances to sum to 1.",
    )
    words = hmm.start[None]
    while len(words) * hmm.vocabulary <= CHECKED_WORDS:
        words = (words @ hmm.matrices).reshape(-1, n)
        _check_chances(words @ hmm.readout)
    return hmm


def mix(parts: Sequence[Hmm], weights: Sequence[float] | None = None) -> Hmm:
    """One part is drawn for each sequence. The states are those of the parts, in order."""
    require(len(parts) > 1, "A mixture needs two or more components.")
    shares = np.full(len(parts), 1 / len(parts)) if weights is None else np.array(weights)
    require(
        len(shares) == len(parts) and (shares > 0).all() and abs(shares.sum() - 1) < 1e-6,
        f"A mixture's weights must be {len(parts)} positive numbers that sum to 1.",
    )
    states = sum(len(part.start) for part in parts)
    require(
        states <= MOST_MIXED_STATES,
        f"A mixture has {states:,} states in all; the limit is {MOST_MIXED_STATES:,}.",
    )
    size = max(part.vocabulary for part in parts)
    padded = [np.pad(p.matrices, [(0, size - p.vocabulary), (0, 0), (0, 0)]) for p in parts]
    return Hmm(
        np.stack([block_diag(*blocks) for blocks in zip(*padded, strict=True)]),
        np.concatenate([share * part.start for share, part in zip(shares, parts, strict=True)]),
        np.concatenate([part.readout for part in parts]),
    )


def _table(matrices: Matrices) -> np.ndarray:
    try:
        table = np.array(matrices, float)
    except ValueError:
        raise UserError("An HMM's matrices must all be square and of one size.") from None
    require(
        table.ndim == 3 and table.shape[1] == table.shape[2] and len(table) > 1,
        f"An HMM needs a square matrix for each of two or more tokens, not shape {table.shape}.",
    )
    return table


def _check_chances(chances: np.ndarray) -> None:
    require(chances.min() > -1e-6, "A ghmm's matrices give some sequence a negative probability.")
