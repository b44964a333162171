"""Clusters of latents whose true nature is known, in the layout that the `arrays` config reads.

A family draws a hidden state for each row and says what the output depends on. Only the
mixtures are belief-like; each other family breaks one of the verdict's claims.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

WIDTH, TARGETS, VOCABULARY = 48, 50, 5000


@dataclass(frozen=True)
class Corpus:
    rng: np.random.Generator
    groups: np.ndarray
    tokens: np.ndarray

    def __len__(self) -> int:
        return len(self.groups)

    def simplex(self, k: int, concentration: float = 0.5) -> np.ndarray:
        return self.rng.dirichlet(np.full(k, concentration), len(self))

    def normal(self, width: int) -> np.ndarray:
        return self.rng.normal(size=(len(self), width))


@dataclass(frozen=True)
class Hidden:
    state: np.ndarray
    cause: np.ndarray | None = None
    """What the output depends on, if not the state."""
    own_latents: bool = False
    """The state's columns are the latents themselves."""


def _filtered(corpus: Corpus) -> Hidden:
    """A real posterior: a sticky three-state chain in each document, seen through noise."""
    beliefs, state, belief = np.empty((len(corpus), 3)), 0, np.full(3, 1 / 3)
    for row, noise in enumerate(corpus.normal(3)):
        if row == 0 or corpus.groups[row] != corpus.groups[row - 1]:
            state, belief = int(corpus.rng.integers(3)), np.full(3, 1 / 3)
        elif corpus.rng.random() < 0.3:
            state = int(corpus.rng.integers(3))
        belief = (0.7 * belief + 0.1) * np.exp(np.eye(3)[state] + noise)
        beliefs[row] = belief = belief / belief.sum()
    return Hidden(beliefs)


def _curve(corpus: Corpus, shape: Callable[[np.ndarray], list[np.ndarray]]) -> Hidden:
    return Hidden(np.stack(shape(corpus.rng.uniform(-1, 1, len(corpus))), axis=1))


def _outline(corpus: Corpus) -> Hidden:
    along, edge = corpus.rng.random((len(corpus), 1)), corpus.rng.integers(3, size=len(corpus))
    return Hidden(along * np.eye(3)[edge] + (1 - along) * np.eye(3)[edge - 1])


def _tripod(corpus: Corpus) -> Hidden:
    arm = np.eye(3)[corpus.rng.integers(3, size=len(corpus))]
    return Hidden(1 / 3 + corpus.rng.random((len(corpus), 1)) * (arm - 1 / 3))


def _hard_states(corpus: Corpus, k: int, blur: float) -> Hidden:
    cause = np.eye(k)[corpus.rng.integers(k, size=len(corpus))]
    noise = corpus.normal(k)
    return Hidden(cause + blur * (noise - noise.mean(1, keepdims=True)), cause)


def _one_axis(corpus: Corpus) -> Hidden:
    state = corpus.simplex(3)
    return Hidden(state, np.c_[state[:, 0], np.sin(4 * state[:, 0])])


def _by_document(corpus: Corpus) -> Hidden:
    """State and output both vary by document, and have nothing else in common."""
    state, cause = (corpus.simplex(3)[corpus.groups] for _ in range(2))
    return Hidden(0.85 * state + 0.15 * corpus.simplex(3), cause)


def _sparse(corpus: Corpus) -> Hidden:
    fires = corpus.rng.random((len(corpus), 3)) < 0.2
    return Hidden(fires * corpus.rng.gamma(3, size=fires.shape), own_latents=True)


MIXTURES: dict[str, tuple[int, Callable[[Corpus], Hidden]]] = {
    "triangle": (3, lambda c: Hidden(c.simplex(3))),
    "flat_triangle": (3, lambda c: Hidden(c.simplex(3, 1.0))),
    "posterior": (3, _filtered),
    "pairs_only": (3, _outline),
    "tetrahedron": (4, lambda c: Hidden(c.simplex(4))),
    "five_states": (5, lambda c: Hidden(c.simplex(5))),
}
LOOK_ALIKES: dict[str, Callable[[Corpus], Hidden]] = {
    "intensity": lambda c: Hidden(c.rng.gamma(2, size=(len(c), 1))),
    "arch": lambda c: _curve(c, lambda t: [t, abs(t) * 1.7]),
    "twisted_curve": lambda c: _curve(c, lambda t: [t, t**2, np.sin(4 * t) / 2]),
    "tripod": _tripod,
    "one_axis": _one_axis,
    "hard_states": lambda c: _hard_states(c, 4, 0.08),
    "blurred_states": lambda c: _hard_states(c, 3, 0.25),
    "square": lambda c: Hidden(c.rng.random((len(c), 2))),
    "gaussian": lambda c: Hidden(c.normal(3)),
    "heavy_tails": lambda c: Hidden(c.normal(2) / np.sqrt(c.rng.chisquare(3, (len(c), 1)))),
    "cone": lambda c: Hidden(c.rng.exponential(size=(len(c), 2))),
    "sparse_features": _sparse,
    "token_table": lambda c: Hidden(c.rng.dirichlet(np.full(3, 0.5), VOCABULARY)[c.tokens]),
    "by_document": _by_document,
    "unused": lambda c: Hidden(c.simplex(3), c.normal(2)),
}
FAMILIES = {name: draw for name, (_, draw) in MIXTURES.items()} | LOOK_ALIKES


def plant(
    family: str, seed: int, documents: int = 200, length: int = 20, noise: float = 1.0
) -> dict[str, np.ndarray]:
    """`noise` is the targets' noise as a multiple of their signal, in standard deviations."""
    rng = np.random.default_rng([seed, *family.encode()])
    groups = np.repeat(np.arange(documents), length)
    corpus = Corpus(rng, groups, (rng.zipf(1.2, len(groups)) - 1) % VOCABULARY)
    hidden = FAMILIES[family](corpus)
    latents, decoder = _dictionary(hidden, rng)
    cause = _whiten(hidden.state if hidden.cause is None else hidden.cause)
    signal = cause @ rng.normal(size=(cause.shape[1], TARGETS))
    common = (corpus.normal(2) + rng.normal(size=(documents, 2))[groups]) / 2
    errors = corpus.normal(TARGETS) + common @ rng.normal(size=(2, TARGETS))
    return {
        "latents": latents.astype(np.float32),
        "decoder": decoder.astype(np.float32),
        "targets": (signal / signal.std() + noise * errors / errors.std()).astype(np.float32),
        "groups": groups,
        "tokens": corpus.tokens,
    }


def _whiten(values: np.ndarray) -> np.ndarray:
    left, singular, _ = np.linalg.svd(values - values.mean(0), full_matrices=False)
    return left[:, singular > 1e-8 * singular[0]] * np.sqrt(len(values))


def _dictionary(hidden: Hidden, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of opposed, rectified, noisy read-outs of the state, and rows that write it back."""
    state = hidden.state if hidden.own_latents else _whiten(hidden.state)
    embedding = np.linalg.qr(rng.normal(size=(WIDTH, state.shape[1])))[0].T
    if hidden.own_latents:
        return state, embedding
    directions = rng.normal(size=(state.shape[1], 2 * state.shape[1] + 2))
    directions /= np.linalg.norm(directions, axis=0)
    read = state @ np.c_[directions, -directions]
    read += rng.normal(0, 0.1, read.shape)
    latents = (read - rng.uniform(-0.3, 0.3, read.shape[1])).clip(0)
    centred = latents - latents.mean(0)
    decoder = np.linalg.lstsq(centred, state @ embedding)[0]
    return latents, decoder + rng.normal(0, 0.15 * decoder.std(), decoder.shape)
