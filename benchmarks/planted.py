"""Clusters of latents whose true nature is known, in the layout that the `arrays` config reads.

A family draws a hidden state for each row and says what the output depends on. Only the
mixtures are belief-like; each other family breaks one of the verdict's claims.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from belief_lab.processes.hmm import Hmm, bloch_walk, mess3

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
    whitened: bool = True
    """Whether each of the state's axes is stretched to the same length."""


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


def _fractal(corpus: Corpus) -> Hidden:
    """The exact beliefs of a Mess3: clumps within clumps, most of them near an edge."""
    return Hidden(_beliefs(corpus, mess3(0.08, 0.75))[0])


def _walk(corpus: Corpus) -> Hidden:
    """A Bloch Walk's disc, lifted by the axis that was last measured: four tokens' corners."""
    beliefs, tokens = _beliefs(corpus, bloch_walk(1.2, 2.8))
    return Hidden(np.c_[beliefs[:, 1:], tokens // 2], beliefs[:, 1:])


def _beliefs(corpus: Corpus, hmm: Hmm) -> tuple[np.ndarray, np.ndarray]:
    documents = corpus.groups[-1] + 1
    tokens = hmm.sample(documents, len(corpus) // documents, corpus.rng)
    return hmm.beliefs(tokens).reshape(len(corpus), -1), tokens.ravel()


def _beads(corpus: Corpus) -> Hidden:
    """Nine ordered levels along two sides of a triangle, with the ends and the bend commonest."""
    odds = np.array([6, 1, 1, 1, 6, 1, 1, 1, 6])
    level = corpus.rng.choice(np.linspace(-1, 1, 9), len(corpus), p=odds / odds.sum())
    return Hidden(np.stack(_arch(level), axis=1))


def _blend(corpus: Corpus) -> Hidden:
    """A few latents from each of three unrelated triangles, which fire near a corner."""
    corners = np.concatenate([corpus.simplex(3, 0.3) for _ in range(3)], axis=1)
    latents = (corners - 0.6).clip(0) * corpus.rng.uniform(0.6, 1.4, 9)
    return Hidden(latents, corners, own_latents=True)


def _curve(corpus: Corpus, shape: Callable[[np.ndarray], list[np.ndarray]]) -> Hidden:
    return Hidden(np.stack(shape(corpus.rng.uniform(-1, 1, len(corpus))), axis=1))


def _thick_arch(corpus: Corpus) -> Hidden:
    cause = _curve(corpus, _arch).state
    return Hidden(cause + 0.12 * corpus.normal(2), cause)


def _arch(t: np.ndarray) -> list[np.ndarray]:
    return [t, 1.7 * abs(t)]


def _outline(corpus: Corpus, sides: float = 3) -> Hidden:
    edge, along = np.divmod(corpus.rng.uniform(0, sides, (len(corpus), 1)), 1)
    start = edge[:, 0].astype(int)
    return Hidden((1 - along) * np.eye(3)[start] + along * np.eye(3)[(start + 1) % 3])


def _bent_triangle(corpus: Corpus, shape: Callable[[np.ndarray], np.ndarray]) -> Hidden:
    cause = corpus.simplex(3)
    return Hidden(shape(cause), cause, whitened=False)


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


def _one_contrast(corpus: Corpus) -> Hidden:
    state = corpus.simplex(3)
    contrast = state[:, 0] - state[:, 1]
    return Hidden(state, np.c_[np.tanh(3 * contrast), contrast**2])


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
    "fractal": (3, _fractal),
    "skewed_triangle": (3, lambda c: Hidden(c.rng.dirichlet([1, 0.5, 0.25], len(c)))),
    "domed_triangle": (3, lambda c: _bent_triangle(c, lambda w: np.c_[w, 0.7 * (w**2).sum(1)])),
    "rounded_triangle": (3, lambda c: _bent_triangle(c, np.sqrt)),
    "tetrahedron": (4, lambda c: Hidden(c.simplex(4))),
    "five_states": (5, lambda c: Hidden(c.simplex(5))),
}
LOOK_ALIKES: dict[str, Callable[[Corpus], Hidden]] = {
    "intensity": lambda c: Hidden(c.rng.gamma(2, size=(len(c), 1))),
    "arch": lambda c: _curve(c, _arch),
    "twisted_curve": lambda c: _curve(c, lambda t: [t, t**2, np.sin(4 * t) / 2]),
    "thick_arch": _thick_arch,
    "hook": lambda c: _outline(c, 2.5),
    "beads": _beads,
    "tripod": _tripod,
    "one_axis": _one_axis,
    "one_contrast": _one_contrast,
    "hard_states": lambda c: _hard_states(c, 4, 0.08),
    "blurred_states": lambda c: _hard_states(c, 3, 0.25),
    "square": lambda c: Hidden(c.rng.random((len(c), 2))),
    "gaussian": lambda c: Hidden(c.normal(3)),
    "heavy_tails": lambda c: Hidden(c.normal(2) / np.sqrt(c.rng.chisquare(3, (len(c), 1)))),
    "bloch_walk": _walk,
    "blend": _blend,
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
    state = hidden.state
    if not hidden.own_latents:
        state = _whiten(state) if hidden.whitened else (state - state.mean(0)) / state.std()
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
