"""The named processes. Entry (i, j) of token k's matrix is P(k and state j | state i)."""

import numpy as np

from belief_lab.errors import require
from belief_lab.processes.filtering import Hmm, from_matrices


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


def wing(a: float = 0.98, x: float = 0.4) -> Hmm:
    """Three states that stay with probability a. While it stays, only the middle one emits 0."""
    _check("wing", a=a, x=x)
    b = (1 - a) / 2
    zero = [[0, b, 0], [0, x * a, b / 2], [b, 0, 0]]
    return from_matrices([zero, [[a, 0, b], [b, (1 - x) * a, b / 2], [0, b, a]]])


def strata(a: float = 0.97, t0: float = 0.38, t1: float = 0.54) -> Hmm:
    """Three states that stay with probability a, and then emit 0 at the rates t0, t1 and never."""
    _check("strata", a=a, t0=t0, t1=t1)
    zero = a * np.diag([t0, t1, 0])
    return from_matrices([zero.tolist(), (_sticky(3, a) - zero).tolist()])


def arch(a: float = 0.99) -> Hmm:
    """Four states that stay with probability a, and three tokens."""
    _check("arch", a=a)
    zero, one = a * np.diag([0.8, 0.2, 0.4, 0.6]), a * np.diag([0, 0.4, 0.3, 0.16])
    one[1, 3] = 0.4 * (1 - a) / 3
    return from_matrices(np.stack([zero, one, _sticky(4, a) - zero - one]).tolist())


def rrxor(p1: float = 0.5, p2: float = 0.5) -> Hmm:
    """Two random bits, which are 1 with probabilities p1 and p2, and then their XOR."""
    _check("rrxor", p1=p1, p2=p2)
    first = {(0, 0, 1): 1 - p1, (0, 1, 2): p1}
    second = {(1, 0, 4): 1 - p2, (1, 1, 3): p2, (2, 0, 3): 1 - p2, (2, 1, 4): p2}
    return _machine(first | second | {(3, 1, 0): 1, (4, 0, 0): 1})


def zero_one_random(p: float = 0.5) -> Hmm:
    """A 0, a 1, and then a bit that is 1 with probability p."""
    _check("zero_one_random", p=p)
    return _machine({(0, 0, 1): 1, (1, 1, 2): 1, (2, 0, 0): 1 - p, (2, 1, 0): p})


def even(p: float = 0.5) -> Hmm:
    """Ones come in pairs, and a pair starts with probability p."""
    _check("even", p=p)
    return _machine({(0, 0, 0): 1 - p, (0, 1, 1): p, (1, 1, 0): 1})


def golden_mean(p: float = 0.5) -> Hmm:
    """A 1 follows a 0 with probability p, and never follows a 1."""
    _check("golden_mean", p=p)
    return _machine({(0, 0, 0): 1 - p, (0, 1, 1): p, (1, 0, 0): 1})


def simple_nonunifilar_source(p: float = 0.5, q: float = 0.5) -> Hmm:
    """It leaves state 0 unseen with probability p, and returns with probability q, emitting 1."""
    _check("sns", p=p, q=q)
    return _machine({(0, 0, 0): 1 - p, (0, 0, 1): p, (1, 0, 1): 1 - q, (1, 1, 0): q})


def coin(p: float = 0.5) -> Hmm:
    """Independent bits that are 1 with probability p. With one state, it is for mixtures."""
    _check("coin", p=p)
    return _machine({(0, 0, 0): 1 - p, (0, 1, 0): p})


def _machine(edges: dict[tuple[int, int, int], float]) -> Hmm:
    """From the probability of each (state, bit, next state)."""
    states = 1 + max(edges)[0]
    matrices = np.zeros((2, states, states))
    for (state, bit, following), probability in edges.items():
        matrices[bit, state, following] = probability
    return from_matrices(matrices.tolist())


def _check(kind: str, **probabilities: float) -> None:
    for name, value in probabilities.items():
        require(0 <= value <= 1, f"{kind} has {name} = {value}; set it from 0 to 1.")


def _sticky(size: int, diagonal: float) -> np.ndarray:
    return np.where(np.eye(size, dtype=bool), diagonal, (1 - diagonal) / (size - 1))
