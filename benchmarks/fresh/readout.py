"""Shared processes, filters and readouts. Sequences are documents x positions (x coordinates)."""

from typing import Any, Literal

import numpy as np
from numpy import ndarray
from numpy.random import Generator

Arrays = dict[str, ndarray]
Shape = tuple[int, int]
Style = Literal["linear", "split", "relu", "native"]
SHAPE = (400, 50)
WIDTH = 48


def normalise(weights: ndarray) -> ndarray:
    """Make the last axis sum to one."""
    return weights / weights.sum(-1, keepdims=True)


def sticky(size: int, stay: float) -> ndarray:
    """A stochastic matrix with `stay` on the diagonal and the rest spread evenly."""
    return np.where(np.eye(size, dtype=bool), stay, (1 - stay) / (size - 1))


def zipf(rng: Generator, topics: int, words: int, tilt: float) -> ndarray:
    """Zipfian word frequencies, tilted at random for each topic, with shuffled word ids."""
    weights = np.exp(tilt * rng.normal(size=(topics, words))) / np.arange(2, words + 2) ** 1.2
    return normalise(weights[:, rng.permutation(words)])


def draw(rng: Generator, weights: ndarray) -> ndarray:
    """Sample an index along the last axis, in proportion to the weights."""
    edges = normalise(weights).cumsum(-1)[..., :-1]
    return (rng.random((*weights.shape[:-1], 1)) > edges).sum(-1)


def chain(rng: Generator, moves: ndarray, shape: Shape = SHAPE) -> ndarray:
    """Sample a Markov chain whose state before the first position is uniform."""
    states = [rng.integers(len(moves), size=shape[0])]
    for _ in range(shape[1]):
        states.append(draw(rng, moves[states[-1]]))
    return np.stack(states[1:], 1)


def emit(rng: Generator, emission: ndarray, states: ndarray) -> ndarray:
    """Sample a token from each state's row of the emission matrix."""
    tokens = np.zeros_like(states)
    for state, row in enumerate(emission):
        here = states == state
        tokens[here] = rng.choice(len(row), size=here.sum(), p=row)
    return tokens


def hmm(
    rng: Generator, moves: ndarray, emission: ndarray, shape: Shape = SHAPE
) -> tuple[ndarray, ndarray]:
    """Tokens of a hidden Markov model, and the exact posterior after each."""
    tokens = emit(rng, emission, chain(rng, moves, shape))
    beliefs = [normalise(np.ones((shape[0], len(moves))))]
    for column in tokens.T:
        beliefs.append(normalise(beliefs[-1] @ moves * emission.T[column]))
    return tokens, np.stack(beliefs[1:], 1)


def machine(rng: Generator, edges: ndarray, shape: Shape = SHAPE) -> tuple[ndarray, ndarray]:
    """Tokens and exact posteriors where edges[i, x, j] = P(token x, next state j | state i)."""
    size = len(edges)
    state = rng.integers(size, size=shape[0])
    tokens, beliefs = [], [normalise(np.ones((shape[0], size)))]
    for _ in range(shape[1]):
        token, state = np.divmod(draw(rng, edges.reshape(size, -1)[state]), size)
        tokens.append(token)
        beliefs.append(normalise(np.einsum("di,idj->dj", beliefs[-1], edges[:, token])))
    return np.stack(tokens, 1), np.stack(beliefs[1:], 1)


def leaky(inputs: ndarray, keep: float | ndarray) -> ndarray:
    """Sum the inputs along each document, keeping a share of the total at each step."""
    total = inputs.astype(float)
    for t in range(1, total.shape[1]):
        total[:, t] += keep * total[:, t - 1]
    return total


def embed(rng: Generator, ids: ndarray, size: int) -> ndarray:
    """Give each id a fixed random vector."""
    return rng.normal(size=(ids.max() + 1, size))[ids]


def standard(rows: ndarray) -> ndarray:
    """Centre the rows and scale them to unit total variance."""
    return (rows - rows.mean(0)) / np.sqrt(rows.var(0).sum())


def frame(rng: Generator, count: int, size: int) -> ndarray:
    """A random count x size matrix, orthonormal along its shorter side."""
    left, _, right = np.linalg.svd(rng.normal(size=(count, size)), full_matrices=False)
    return left @ right


def encode(rng: Generator, rows: ndarray, m: int, style: Style) -> tuple[ndarray, ndarray]:
    """Read states into m latents (one per coordinate if native), with a map back to the state."""
    size, state = rows.shape[1], standard(rows)
    if style == "native":
        return rows / np.sqrt(rows.var(0).sum()), np.eye(size)
    if style == "linear":
        mixing = frame(rng, m, size)
        return state @ mixing.T, mixing
    if style == "split":
        half = frame(rng, m // 2, size)
        mixing = np.vstack([half, -half])
        return np.maximum(state @ mixing.T, 0), mixing
    drive = state @ frame(rng, m, size).T
    latents = np.maximum(drive + rng.uniform(-0.5, 1, m) * drive.std(0), 0)
    centred = latents - latents.mean(0)
    return latents, np.linalg.lstsq(centred, state, rcond=0.02)[0]


def pack(
    rng: Generator,
    tokens: ndarray,
    state: ndarray,
    style: Style,
    m: int = 0,
    *,
    noise: float = 0.03,
    nuisance: float = 0.0,
    share: float = 0.5,
    driver: ndarray | None = None,
    active: ndarray | None = None,
    lengths: ndarray | None = None,
) -> Arrays:
    """Flatten documents into rows of latents and targets.

    `noise` is each latent's relative jitter, `nuisance` the variance of three unrelated latents
    relative to the state's, and `share` the part of the targets' variance that comes from
    `driver` (by default the state) on active rows. The rest is the current token and noise.
    """
    grid: Any = np.indices(tokens.shape)
    groups, positions = grid
    kept = positions < (tokens.shape[1] if lengths is None else lengths[:, None])
    on = kept if active is None else kept & active
    live, mixing = encode(rng, state[on], m, style)
    live = live + noise * live.std(0) * rng.normal(size=live.shape) * (live != 0)
    basis = frame(rng, state.shape[-1] + 3, WIDTH)
    decoder = mixing @ basis[:-3]
    if nuisance:
        extra = rng.exponential(np.sqrt(nuisance / 3), size=(len(live), 3))
        live, decoder = np.hstack([live, extra]), np.vstack([decoder, basis[-3:]])
    latents = np.zeros((kept.sum(), live.shape[1]))
    latents[on[kept]] = live

    width = int(rng.integers(10, 51))
    rest = embed(rng, tokens[kept], width) + rng.normal(size=(kept.sum(), width))
    targets = np.sqrt(1 - share) * standard(rest)
    source = (state if driver is None else driver)[on]
    targets[on[kept]] += np.sqrt(share) * standard(source @ frame(rng, source.shape[1], width))
    ids = {"groups": groups[kept], "tokens": tokens[kept], "positions": positions[kept]}
    return {"latents": latents, "decoder": decoder, "targets": targets, **ids}
