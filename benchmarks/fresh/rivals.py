"""States that are not beliefs: each plainly fails the claim that its docstring names."""

import numpy as np
from numpy.random import Generator

from benchmarks.fresh.readout import (
    SHAPE,
    Arrays,
    chain,
    draw,
    embed,
    emit,
    hmm,
    leaky,
    normalise,
    pack,
    sticky,
    zipf,
)


def word_senses(rng: Generator) -> Arrays:
    """Fails carried: topic posteriors from the current word alone, over 20,000 Zipfian words."""
    emission = zipf(rng, 4, 20_000, 1.0)
    tokens, belief = hmm(rng, sticky(4, 0.97), emission)
    return pack(rng, tokens, normalise(emission.T)[tokens], "relu", 24, noise=0.2, driver=belief)


def phrase_detectors(rng: Generator) -> Arrays:
    """Fails carried: a lookup of hashed token triples, active for a third of them."""
    text, _ = hmm(rng, sticky(3, 0.95), normalise(rng.gamma(2, size=(3, 30))), (400, 52))
    triple = 900 * text[:, :-2] + 30 * text[:, 1:-1] + text[:, 2:]
    active = (rng.random(27_000) < 1 / 3)[triple]
    return pack(rng, text[:, 2:], embed(rng, triple, 4), "split", 16, active=active)


def peeker(rng: Generator) -> Arrays:
    """Fails carried: an embedding of the next token, leaked from the future."""
    text, _ = hmm(rng, sticky(3, 0.9), normalise(rng.gamma(2, size=(3, 12))), (400, 51))
    return pack(rng, text[:, :-1], embed(rng, text[:, 1:], 3), "linear", 10, share=0.8)


def oracle_weather(rng: Generator) -> Arrays:
    """Fails updated: the drifting cause of the text itself, which no token moves."""
    weather = leaky(0.2 * rng.normal(size=(400, 150, 3)), 0.98)[:, 100:]
    tokens = draw(rng, np.exp(0.5 * weather @ rng.normal(size=(3, 25))))
    return pack(rng, tokens, weather, "relu", 18)


def metronome(rng: Generator) -> Arrays:
    """Fails updated: a free-running rhythm, of random phase and size, that the text follows."""
    phase = rng.uniform(0, 2 * np.pi, (500, 1)) + 0.7 * np.arange(70)
    beat = rng.uniform(0.5, 1.5, (500, 1, 1)) * np.stack([np.cos(phase), np.sin(phase)], -1)
    tokens = (rng.logistic(size=phase.shape) < 1.5 * beat[..., 0]).astype(int)
    return pack(rng, tokens, beat, "split", 8, lengths=rng.integers(10, 71, 500))


def second_stream(rng: Generator) -> Arrays:
    """Fails updated: a posterior from another, unseen text that shares this one's slow topic."""
    topic, emission = chain(rng, sticky(3, 0.98)), sticky(3, 0.5)
    beliefs = [np.full((400, 3), 1 / 3)]
    for column in emit(rng, emission, topic).T:
        beliefs.append(normalise(beliefs[-1] @ sticky(3, 0.98) * emission.T[column]))
    return pack(rng, emit(rng, emission, topic), np.stack(beliefs[1:], 1), "relu", 12)


def label_plus_word(rng: Generator) -> Arrays:
    """Fails lasting: a document's given topic mixture, beside a trace of the current word only."""
    mixture = np.repeat(rng.dirichlet(np.ones(3), (400, 1)), 80, 1)
    tokens = emit(rng, zipf(rng, 3, 2000, 1.0), draw(rng, mixture))
    state = np.concatenate([4 * mixture, 0.6 * embed(rng, tokens, 2)], -1)
    return pack(rng, tokens, state, "linear", 15, lengths=rng.integers(20, 81, 400))


def gated_drift(rng: Generator) -> Arrays:
    """Fails lasting: a drifting cause that each token scales and shifts for one position only."""
    drift = leaky(0.14 * rng.normal(size=(400, 200, 2)), 0.99)[:, 150:]
    tokens = draw(rng, np.exp(0.5 * drift @ rng.normal(size=(2, 6))))
    gain = np.linspace(0.75, 1.25, 6)[tokens][..., None]
    return pack(rng, tokens, gain * drift + 0.3 * embed(rng, tokens, 2), "split", 10)


def superstition(rng: Generator) -> Arrays:
    """Fails forecasts: a Bayesian filter for hidden regimes, run on independent tokens."""
    tokens = rng.integers(3, size=SHAPE)
    beliefs = [np.full((400, 3), 1 / 3)]
    for column in tokens.T:
        beliefs.append(normalise(beliefs[-1] @ sticky(3, 0.93) * sticky(3, 0.6)[column]))
    return pack(rng, tokens, np.stack(beliefs[1:], 1), "relu", 16, share=0.7)


def markov_echo(rng: Generator) -> Arrays:
    """Fails forecasts: a fading memory of first-order Markov text, whose past adds nothing."""
    moves = 0.5 * np.eye(60) + 0.5 * rng.dirichlet(np.full(60, 0.1), 60)
    tokens = chain(rng, moves)
    state = leaky(embed(rng, tokens, 3), np.array([0.6, 0.75, 0.85]))
    return pack(rng, tokens, state, "linear", 7, nuisance=0.05)


def bystander(rng: Generator) -> Arrays:
    """Fails used: an exact posterior for half of each token, while the targets read the other."""
    ours, belief = hmm(rng, sticky(3, 0.95), sticky(3, 0.6))
    theirs, other = hmm(rng, sticky(4, 0.97), sticky(4, 0.5))
    return pack(rng, 4 * ours + theirs, belief, "relu", 36, driver=other, share=0.7)


def unigram_head(rng: Generator) -> Arrays:
    """Fails used: an exact topic posterior, while the targets guess from the current word only."""
    emission = zipf(rng, 3, 8000, 0.7)
    tokens, belief = hmm(rng, sticky(3, 0.95), emission, (400, 90))
    guess, lengths = normalise(emission.T)[tokens], rng.integers(10, 91, 400)
    return pack(rng, tokens, belief, "split", 10, driver=guess, share=0.7, lengths=lengths)


def mode_latch(rng: Generator) -> Arrays:
    """Fails graded: one of four hard modes, set by marker tokens, that governs the words."""
    emission = np.hstack([np.full((4, 4), 0.04), 0.84 * zipf(rng, 4, 40, 1.0)])
    mode = rng.integers(4, size=400)
    tokens, modes = np.zeros(SHAPE, int), np.zeros(SHAPE, int)
    for t in range(SHAPE[1]):
        tokens[:, t] = draw(rng, emission[mode])
        modes[:, t] = mode = np.where(tokens[:, t] < 4, tokens[:, t], mode)
    return pack(rng, tokens, np.eye(4)[modes], "relu", 20, noise=0.15)


def checksum(rng: Generator) -> Arrays:
    """Fails graded: a running sum modulo three, known for certain, that biases the next digit."""
    total = rng.integers(3, size=400)
    tokens, totals = np.zeros(SHAPE, int), np.zeros(SHAPE, int)
    odds = np.array([[0.7, 0.2, 0.1], [0.2, 0.6, 0.2], [0.3, 0.1, 0.6]])
    for t in range(SHAPE[1]):
        tokens[:, t] = draw(rng, odds[total])
        totals[:, t] = total = (total + tokens[:, t]) % 3
    return pack(rng, tokens, np.eye(3)[totals], "linear", 5, noise=0.1)


FAMILIES = [word_senses, phrase_detectors, peeker, oracle_weather, metronome, second_stream]
FAMILIES += [label_plus_word, gated_drift, superstition, markov_echo, bystander, unigram_head]
FAMILIES += [mode_latch, checksum]
RIVALS = {family.__name__: family for family in FAMILIES}
