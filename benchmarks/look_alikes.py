"""Counters, sums of rivals and tables, beside beliefs: `python -m benchmarks.look_alikes`.

All were used in design. The command prints the claims that rule each one out.
"""

import argparse
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.special import softmax

from belief_lab.processes.hmm import Hmm, mess3, rrxor
from belief_lab.states.verdict import decide_belief, ruled_out
from benchmarks.rivals import SETTINGS, SHAPE, Family, World, claims_of, emitted, recur

TEXTS = SHAPE[0]


def _driven(
    rng: Generator, chances: Callable[[np.ndarray], np.ndarray], step: Callable, start: np.ndarray
) -> World:
    """Each token is drawn from the state before it, so the state truly forecasts."""
    states, tokens = [start], []
    for _ in range(SHAPE[1]):
        weights = chances(states[-1])
        tokens.append(emitted(rng, weights / weights.sum(1, keepdims=True)))
        states.append(step(states[-1], tokens[-1]))
    return np.stack(states[1:], 1).astype(float), np.stack(tokens, 1)


def brackets(rng: Generator, kinds: int = 2) -> World:
    """The depth of each kind of bracket."""
    moves = np.r_[np.eye(kinds), -np.eye(kinds), np.zeros((4, kinds))]
    return _driven(
        rng,
        lambda depth: np.c_[np.full((TEXTS, kinds), 2.0), depth, np.full((TEXTS, 4), 0.5)],
        lambda depth, token: depth + moves[token],
        np.zeros((TEXTS, kinds)),
    )


def noisy_brackets(rng: Generator) -> World:
    """The noise is too strong for the depths to show as separate clusters."""
    depths, tokens = brackets(rng)
    return (depths + 0.35 * rng.normal(size=depths.shape)) @ rng.normal(size=(2, 5)), tokens


def brackets_and_table(rng: Generator) -> World:
    depths, tokens = brackets(rng)
    return depths + 0.5 * rng.normal(size=(8, 2))[tokens], tokens


def bent_brackets(rng: Generator) -> World:
    depths, tokens = brackets(rng, 1)
    return np.dstack([np.cos(0.5 * depths), np.sin(0.5 * depths)]), tokens


def clipped_count(rng: Generator) -> World:
    """A count that stays from 0 to 6."""
    return _driven(
        rng,
        lambda count: np.c_[8 - count, 2 + count, np.full((TEXTS, 2), 2)],
        lambda count, token: (count + np.array([1, -1, 0, 0])[token, None]).clip(0, 6),
        np.full((TEXTS, 1), 3),
    )


def words_in_line(rng: Generator) -> World:
    """Token 0 ends a line, token 1 is a word, and token 2 is neither."""
    return _driven(
        rng,
        lambda count: np.c_[0.1 * count, np.ones((TEXTS, 2))],
        lambda count, token: np.where(token[:, None] == 0, 0, count + (token[:, None] == 1)),
        np.zeros((TEXTS, 1)),
    )


def dial(rng: Generator) -> World:
    """A count modulo 12, on a circle."""
    angle, tokens = _driven(
        rng,
        lambda angle: np.exp(np.c_[np.cos(angle), np.sin(angle), -np.cos(angle)]),
        lambda angle, token: angle + np.array([1, 2, -1])[token, None] * np.pi / 6,
        np.zeros((TEXTS, 1)),
    )
    return np.dstack([np.cos(angle), np.sin(angle)]), tokens


def _constant(rng: Generator) -> World:
    topic = rng.dirichlet(np.full(3, 0.5), (TEXTS, 1)).repeat(SHAPE[1], 1)
    return 0.4 * topic, emitted(rng, topic)


def _drift(rng: Generator) -> World:
    start = rng.normal(size=(TEXTS, 3))
    place = recur(lambda z, _: 0.95 * z + 0.31 * rng.normal(size=z.shape), start)
    return 0.12 * place, emitted(rng, softmax(1.5 * place, -1))


def _switch(rng: Generator) -> World:
    """Three hard states. Each of the first three tokens sets one, and the others follow it."""
    state, tokens = _driven(
        rng,
        lambda state: np.c_[np.full((TEXTS, 3), 0.1), state + 0.1],
        lambda state, token: np.where(token[:, None] < 3, np.eye(6, 3)[token], state),
        np.eye(3)[np.zeros(TEXTS, int)],
    )
    return 0.4 * state, tokens


def _two_tokens(rng: Generator) -> World:
    """The last two tokens, the older of which tends to come again."""
    state, tokens = _driven(
        rng,
        lambda state: state[:, 3:] + 0.3,
        lambda state, token: np.c_[np.eye(3)[token], state[:, :3]],
        np.zeros((TEXTS, 6)),
    )
    return 0.1 * (state[..., :3] + state[..., 3:] * rng.random((*SHAPE, 1))), tokens


def pair_table(rng: Generator, noisy: bool = False) -> World:
    """Any function of the last two tokens, which are all that the next depends on."""
    chances, table = rng.dirichlet(np.ones(4), (4, 4)), rng.normal(size=(4, 4, 2))
    pairs, tokens = _driven(
        rng,
        lambda pair: chances[*pair.T],
        lambda pair, token: np.c_[pair[:, 1], token],
        rng.integers(4, size=(TEXTS, 2)),
    )
    older, newer = np.moveaxis(pairs.astype(int), -1, 0)
    state = table[0, newer] + 0.6 * table[1, older] + 0.2 * table[older, newer]
    return state + (0.15 if noisy else 0) * rng.normal(size=state.shape), tokens


def plus_average(family: Family, apart: bool = False, fading: bool = True) -> Family:
    """Add an average of coin flips, in the same directions or in others. A token is both parts."""

    def summed(rng: Generator) -> World:
        (state, words), flips = family(rng), rng.integers(3, size=SHAPE)
        rates = np.full(SHAPE[1], 0.3) if fading else 1 / np.arange(2, SHAPE[1] + 2)
        start = np.full((TEXTS, 3), 1 / 3)
        average = recur(lambda z, t: z + rates[t] * (np.eye(3)[flips[:, t]] - z), start)
        return np.dstack([state, average]) if apart else state + average, 3 * words + flips

    return summed


def _exact(process: Hmm, rng: Generator) -> World:
    tokens = process.sample(*SHAPE, rng)
    return process.beliefs(tokens), tokens


def log_odds(rng: Generator) -> World:
    """Which of three dice of twelve sides is being thrown."""
    dice = rng.dirichlet(np.full(12, 8), 3)
    tokens = emitted(rng, dice[rng.integers(3, size=(TEXTS, 1))].repeat(SHAPE[1], 1))
    evidence = np.log(dice).T[tokens].cumsum(1)
    return evidence - evidence.mean(-1, keepdims=True), tokens


COUNTERS: dict[str, Family] = {
    "one bracket": lambda rng: brackets(rng, 1),
    "two brackets": brackets,
    "three brackets": lambda rng: brackets(rng, 3),
    "noisy, rotated brackets": noisy_brackets,
    "brackets plus the token": brackets_and_table,
    "bent brackets": bent_brackets,
    "a clipped count": clipped_count,
    "words in a line": words_in_line,
    "a dial": dial,
}
SUMS: dict[str, Family] = {
    "a constant plus an average": plus_average(_constant),
    "a constant plus a mean": plus_average(_constant, fading=False),
    "a constant beside an average": plus_average(_constant, apart=True),
    "a drift plus an average": plus_average(_drift),
    "a drift beside an average": plus_average(_drift, apart=True),
    "a switch beside an average": plus_average(_switch, apart=True),
    "a switch plus an average": plus_average(_switch),
    "two tokens plus an average": plus_average(_two_tokens),
    "two tokens beside an average": plus_average(_two_tokens, apart=True),
}
TABLES: dict[str, Family] = {
    "a table of two tokens": pair_table,
    "a noisy table of two tokens": lambda rng: pair_table(rng, noisy=True),
}
BELIEFS: dict[str, Family] = {
    "a belief that forgets at once": lambda rng: _exact(mess3(0.1, 0.95), rng),
    "a belief that becomes certain": lambda rng: _exact(rrxor(), rng),
    "log-odds, which tokens add to": log_odds,
}
"""Each rests on a few dozen values, or is a sum of its tokens' steps, as a counter is."""


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print("| Family | Belief-like | Claims ruled out |")
    for name, family in (COUNTERS | SUMS | TABLES | BELIEFS).items():
        claims = claims_of(family)
        verdict, denied = decide_belief(claims, SETTINGS), ruled_out(claims, SETTINGS.margins)
        print(f"| {name} | {verdict.holds} | {', '.join(denied)} |", flush=True)


if __name__ == "__main__":
    main()
