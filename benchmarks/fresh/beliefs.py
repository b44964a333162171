"""Exact posteriors, or their sufficient statistics, that the targets read."""

import numpy as np
from numpy.random import Generator
from scipy import stats

from benchmarks.fresh.readout import (
    SHAPE,
    Arrays,
    draw,
    hmm,
    machine,
    normalise,
    pack,
    sticky,
    zipf,
)


def bent_coin(rng: Generator) -> Arrays:
    """The posterior mean of a coin's bias, drawn once for each short, ragged document."""
    tokens = (rng.random((1000, 32)) < rng.beta(2, 2, (1000, 1))).astype(int)
    mean = (2 + tokens.cumsum(1)) / (4 + np.arange(1, 33))
    return pack(rng, tokens, mean[..., None], "split", 4, lengths=rng.integers(8, 33, 1000))


def card_counter(rng: Generator) -> Arrays:
    """The suits left in a shuffled deck: a belief under which each token makes itself rarer."""
    tokens = rng.permuted(np.tile(np.arange(40) % 4, (560, 1)), axis=1)[:, :36]
    left = 10 - np.eye(4)[tokens].cumsum(1)
    return pack(rng, tokens, left, "linear", 9, driver=normalise(left), share=0.3)


def zipf_topics(rng: Generator) -> Arrays:
    """Centred log posteriors of four switching topics over 30,000 Zipfian words."""
    tokens, belief = hmm(rng, sticky(4, 0.97), zipf(rng, 4, 30_000, 0.6), (320, 250))
    logs = np.log(belief) - np.log(belief).mean(-1, keepdims=True)
    lengths = np.clip(rng.lognormal(3.9, 0.7, 320).astype(int), 3, 250)
    return pack(rng, tokens, logs, "relu", 32, driver=belief, lengths=lengths)


def ring_robot(rng: Generator) -> Arrays:
    """A robot's place on a ring of 16 cells, from vague bearings, with one latent per cell."""
    eye, angle = np.eye(16), np.arange(16) * np.pi / 8
    moves = 0.15 * eye + 0.7 * np.roll(eye, 1, 1) + 0.15 * np.roll(eye, 2, 1)
    emission = normalise(np.exp(0.9 * np.cos(angle[:, None] - angle[::2])))
    return pack(rng, *hmm(rng, moves, emission), "native", noise=0.08)


def kalman_spring(rng: Generator) -> Arrays:
    """The Kalman mean of a damped oscillator, exact but for rounding readings to 200 tokens."""
    moves = 0.96 * np.array([[np.cos(0.4), -np.sin(0.4)], [np.sin(0.4), np.cos(0.4)]])
    kick, cov = 1 - 0.96**2, np.eye(2)
    hidden, mean = rng.normal(size=(400, 2)), np.zeros((400, 2))
    levels = np.linspace(-7, 7, 200)
    tokens, means = np.zeros(SHAPE, int), np.zeros((*SHAPE, 2))
    for t in range(SHAPE[1]):
        hidden = hidden @ moves.T + np.sqrt(kick) * rng.normal(size=hidden.shape)
        reading = hidden[:, :1] + rng.normal(size=(400, 1))
        tokens[:, t] = np.abs(reading - levels).argmin(1)
        mean, cov = mean @ moves.T, moves @ cov @ moves.T + kick * np.eye(2)
        gain = cov[0] / (cov[0, 0] + 1)
        means[:, t] = mean = mean + np.outer(levels[tokens[:, t]] - mean[:, 0], gain)
        cov = cov - np.outer(gain, cov[0])
    return pack(rng, rng.permutation(200)[tokens], means, "linear", 8, nuisance=0.05)


def shell_game(rng: Generator) -> Arrays:
    """Which of three cups hides a ball, where tokens are slippery swaps or unreliable peeks."""
    edges = np.zeros((3, 6, 3))
    for cup, order in enumerate([[0, 2, 1], [2, 1, 0], [1, 0, 2]]):
        edges[:, cup] = 0.1 * sticky(3, 0.93)[order]
        edges[:, 3 + cup] = 0.7 * sticky(3, 0.6)[:, [cup]] * sticky(3, 0.98)
    return pack(rng, *machine(rng, edges), "relu", 20, share=0.25)


def qubit(rng: Generator) -> Arrays:
    """The Bloch vector of a precessing qubit, weakly measured along one of three random axes."""
    strength, bloch = 0.45, np.zeros((400, 3))
    axes = np.vstack([np.eye(3), -np.eye(3)])
    turn = np.array([[0.96, -0.28, 0], [0.28, 0.96, 0], [0, 0, 1]])
    tokens, states = np.zeros(SHAPE, int), np.zeros((*SHAPE, 3))
    for t in range(SHAPE[1]):
        bloch = 0.98 * bloch @ turn
        tokens[:, t] = draw(rng, 1 + strength * bloch @ axes.T)
        axis = axes[tokens[:, t]]
        along = (bloch * axis).sum(1, keepdims=True)
        across = np.sqrt(1 - strength**2) * (bloch - along * axis)
        states[:, t] = bloch = (across + (along + strength) * axis) / (1 + strength * along)
    return pack(rng, tokens, states, "split", 12, noise=0.1)


def quoted_speaker(rng: Generator) -> Arrays:
    """Which of three speakers is talking, active only in quotations, about a quarter of rows."""
    moves = np.zeros((4, 4))
    moves[0], moves[1:, 0] = [0.988, 0.004, 0.004, 0.004], 0.06
    moves[1:, 1:] = 0.94 * sticky(3, 0.98)
    emission = np.zeros((4, 509))
    emission[0, 9:], emission[1:, :9] = zipf(rng, 1, 500, 0), np.tile(sticky(3, 0.55), 3) / 3
    tokens, belief = hmm(rng, moves, emission, (300, 70))
    return pack(rng, tokens, belief[..., 1:], "relu", 14, active=tokens < 9)


def hidden_queue(rng: Generator) -> Arrays:
    """The posterior distribution function of a queue's length, seen through Poisson counts."""
    moves = 0.15 * (np.eye(10, k=1) + np.eye(10, k=-1))
    moves += np.diag(1 - moves.sum(1))
    emission = normalise(stats.poisson.pmf(np.arange(20), 1 + 0.6 * np.arange(10)[:, None]))
    tokens, belief = hmm(rng, moves, emission, (400, 90))
    lengths = rng.integers(10, 91, 400)
    return pack(rng, tokens, belief.cumsum(-1)[..., :-1], "native", share=0.8, lengths=lengths)


def faint_volatility(rng: Generator) -> Arrays:
    """Root posteriors of three volatility regimes, which drive only 3% of the targets."""
    cuts = np.r_[-np.inf, np.linspace(-4, 4, 39), np.inf]
    emission = np.diff(stats.norm.cdf(cuts / np.array([[0.6], [1.1], [2.0]])))
    tokens, belief = hmm(rng, sticky(3, 0.95), emission)
    return pack(rng, tokens, np.sqrt(belief), "linear", 6, nuisance=0.03, share=0.03)


def three_switches(rng: Generator) -> Arrays:
    """Log odds of a slow, a quick and an alternating bit, all seen through one noisy token."""
    parts = [hmm(rng, sticky(2, stay), sticky(2, 0.72)) for stay in (0.98, 0.9, 0.05)]
    tokens = np.sum([2**place * bits for place, (bits, _) in enumerate(parts)], axis=0)
    odds = np.stack([np.log(belief[..., 0] / belief[..., 1]) for _, belief in parts], -1)
    return pack(rng, tokens, odds, "split", 40, noise=0.1, share=0.2)


def dialects(rng: Generator) -> Arrays:
    """The joint posterior of the last bit and of whether the text now repeats or alternates."""
    repeat = np.stack([sticky(2, 0.75), sticky(2, 0.25)])
    edges = np.einsum("dpx,de,xq->dpxeq", repeat, sticky(2, 0.97), np.eye(2)).reshape(4, 2, 4)
    return pack(rng, *machine(rng, edges), "relu", 24)


def renewal(rng: Generator) -> Arrays:
    """The phase of a four-stage cycle that makes and breaks a signal, read out with nuisance."""
    moves = 0.8 * np.eye(4) + 0.2 * np.roll(np.eye(4), 1, 1)
    emission = np.array([[0.7, 0.2, 0.1], [0.5, 0.4, 0.1], [0.1, 0.4, 0.5], [0.1, 0.2, 0.7]])
    tokens, belief = hmm(rng, moves, emission, (1700, 12))
    return pack(rng, tokens, belief, "linear", 12, nuisance=0.03, share=0.15)


def rare_genre(rng: Generator) -> Arrays:
    """A changing rate's posterior over 12 values, active in one document in six (one genre)."""
    rate = np.linspace(0.08, 0.92, 12)[:, None]
    words = zipf(rng, 1, 15, 0)
    emission = np.hstack([rate * words, (1 - rate) * words])
    tokens, belief = hmm(rng, sticky(12, 0.96), emission)
    genre = rng.random((400, 1)) < 1 / 6
    tokens = np.where(genre, tokens, 30 + rng.choice(5000, SHAPE, p=zipf(rng, 1, 5000, 0)[0]))
    return pack(rng, tokens, belief, "split", 28, active=tokens < 30, share=0.4)


FAMILIES = [bent_coin, card_counter, zipf_topics, ring_robot, kalman_spring, shell_game, qubit]
FAMILIES += [quoted_speaker, hidden_queue, faint_volatility, three_switches, dialects]
FAMILIES += [renewal, rare_genre]
BELIEFS = {family.__name__: family for family in FAMILIES}
