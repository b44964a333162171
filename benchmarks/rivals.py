"""A belief, and for each claim a rival that it rejects: `python -m benchmarks.rivals FOLDER`.

The command draws each pair, with the claim's measured effect, for the manual.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from numpy.random import Generator
from scipy.special import softmax

from belief_lab.processes.hmm import mess3
from belief_lab.report.paper import STYLE, panels
from belief_lab.report.style import COLOURS, GREY
from belief_lab.states.assessment import observed_gains
from belief_lab.states.codes import Coder
from belief_lab.states.forecasting import expressed
from belief_lab.states.series import StateSeries
from belief_lab.states.timeline import Timeline
from belief_lab.states.verdict import ClaimSettings
from belief_lab.stats.claims import Claim
from belief_lab.stats.simplex import belief_plane
from belief_lab.studies.geometry.maths.coordinates import StateMap

SHAPE = 900, 20
DOCUMENTS, POSITIONS = np.indices(SHAPE).reshape(2, -1)
PROCESS = mess3(0.05, 0.7)
SETTINGS = ClaimSettings(resamples=200)
World = tuple[np.ndarray, np.ndarray]
"""States (documents, positions, width) and tokens (documents, positions)."""
Family = Callable[[Generator], World]


def recur(step: Callable[[np.ndarray, int], np.ndarray], start: np.ndarray) -> np.ndarray:
    states = [start]
    for t in range(SHAPE[1]):
        states.append(step(states[-1], t))
    return np.stack(states[1:], 1)


def emitted(rng: Generator, chances: np.ndarray) -> np.ndarray:
    return (rng.random((*chances.shape[:-1], 1)) > chances.cumsum(-1)[..., :-1]).sum(-1)


def belief(rng: Generator) -> World:
    tokens = PROCESS.sample(*SHAPE, rng)
    return PROCESS.beliefs(tokens), tokens


def two_tokens(rng: Generator) -> World:
    tokens = belief(rng)[1]
    earlier = np.eye(3)[np.roll(tokens, 1, 1)] * rng.random((*SHAPE, 1)) ** 4
    return np.eye(3)[tokens] + earlier, tokens


def walk(rng: Generator) -> World:
    place = recur(lambda z, _: 0.95 * z + 0.5 * rng.normal(size=z.shape), np.zeros((SHAPE[0], 3)))
    return place, emitted(rng, softmax(np.roll(place, 1, 1), -1))


def constant_and_table(rng: Generator) -> World:
    constant = rng.dirichlet(np.ones(3), SHAPE[0])[:, None].repeat(SHAPE[1], 1)
    tokens = emitted(rng, constant)
    return constant + 0.15 * np.eye(3)[tokens], tokens


def idle_average(rng: Generator) -> World:
    tokens = rng.integers(3, size=SHAPE)
    return recur(lambda z, t: 0.7 * z + np.eye(3)[tokens[:, t]], np.zeros((SHAPE[0], 3))), tokens


def automaton(rng: Generator) -> World:
    """The last token but 3, which is a pause."""
    tokens = np.where(rng.random(SHAPE) < 0.6, 3, belief(rng)[1])
    last = recur(lambda s, t: np.where(tokens[:, t] < 3, tokens[:, t], s), np.zeros(SHAPE[0], int))
    return np.eye(3)[last] + 0.2 * np.eye(4, 3)[(tokens + 1) % 4], tokens


RIVALS: dict[str, tuple[str, Family]] = {
    "carried": ("a trace of the previous token", two_tokens),
    "updated": ("a random walk", walk),
    "lasting": ("a constant plus the token", constant_and_table),
    "forecasts": ("an average of random tokens", idle_average),
    "expressed": ("a belief that is ignored", belief),
    "graded": ("an automaton", automaton),
}


def claims_of(
    family: Family, is_read: bool = True, synonyms: int = 1, embeddings: bool = False
) -> dict[str, Claim]:
    """Each token is split at random into so many synonyms."""
    rng = np.random.default_rng(0)
    state, plain = (values.reshape(len(DOCUMENTS), -1) for values in family(rng))
    state = state + 0.02 * state.std() * rng.normal(size=state.shape)
    tokens = (plain * synonyms + rng.integers(synonyms, size=plain.shape))[:, 0]
    timeline = Timeline(DOCUMENTS, POSITIONS, tokens, DOCUMENTS % 3 > 0)
    vectors = np.eye(4, dtype=np.float32)[np.unique(tokens) // synonyms] if embeddings else None
    z = StateMap.fit(timeline.covariance(state), np.eye(state.shape[1]))(state)
    series = StateSeries(Coder(timeline, vectors), z)
    targets = (
        is_read * state @ rng.normal(size=(state.shape[1], 10))
        + rng.normal(size=(len(z), 10))
        + plain
    )
    gains = observed_gains(series, expressed(timeline, z, targets), rng)
    return {name: SETTINGS.claim(name, gain, rng) for name, gain in gains.items()}


def pair(claim: str, true: Claim) -> Figure:
    """The state's first entry along two texts, with a mark at each token A."""
    (name, family), (figure, [row]) = RIVALS[claim], panels(1, 2, height=1.5)
    rival = claims_of(family, claim != "expressed")[claim]
    for axes, title, own, found in zip(
        row, ("a belief", name), (belief, family), (true, rival), strict=True
    ):
        states, tokens = own(np.random.default_rng(0))
        for text, colour in enumerate(COLOURS[:2]):
            axes.plot(states[text, :, 0], color=colour, lw=1)
            marked = np.flatnonzero(tokens[text] == 0)
            axes.plot(marked, states[text, marked, 0], "o", color=colour, ms=3)
        axes.set(title=f"{title}: {round(found.effect or 0, 2) + 0.0:.2f}", xticks=[], yticks=[])
        axes.set(xlabel="position", ylabel="state")
    return figure


def simplex() -> Figure:
    figure, [[axes]] = panels(height=2.8)
    points = belief_plane(belief(np.random.default_rng(0))[0].reshape(-1, 3), True)
    path = belief_plane(np.r_[[PROCESS.start], PROCESS.beliefs(np.array([[0, 0, 1]]))[0]], True)
    corners = belief_plane(np.eye(3), True)
    axes.fill(*corners.T, fill=False, color=GREY, lw=0.5)
    axes.scatter(*points.T, s=0.6, color=GREY, linewidths=0)
    axes.plot(*path.T, "o-", color=COLOURS[1], ms=4, lw=1)
    names = ["start", "A", "A A", "A A B", *(f"sure of {state}" for state in "abc")]
    for name, place in zip(names, [*path, *corners], strict=True):
        shift, side = (-5, "right") if place[0] < -0.1 else (5, "left")
        axes.annotate(name, place, (shift, 3), textcoords="offset points", ha=side)
    axes.set(aspect="equal")
    axes.set_axis_off()
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder, true = parser.parse_args().folder, claims_of(belief)
    with matplotlib.rc_context(STYLE):
        figures = {claim: pair(claim, true[claim]) for claim in RIVALS} | {"simplex": simplex()}
        for name, figure in figures.items():
            figure.savefig(folder / f"{name}.png", dpi=130)


if __name__ == "__main__":
    main()
