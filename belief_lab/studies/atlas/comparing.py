"""Pair the states of two atlases by how their values move together along the same texts."""

from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
from pandas import DataFrame

from belief_lab.errors import require
from belief_lab.language.whole_texts import FramedText
from belief_lab.states.state import State
from belief_lab.states.timeline import Timeline
from belief_lab.states.windows import Windows
from belief_lab.stats.groups import number_keys, place_in_group
from belief_lab.studies.atlas.atlas import Atlas

LEAST_TOKENS = 2000
SAME = 0.7
"""The least r, at which two states share half of their variance."""
RANDOM_DIRECTIONS, ABOVE_CHANCE = 48, 1.5
"""artanh r must also be this many times the highest that random directions reach."""
STRETCH = 500
"""A longer text goes to the two halves in turn, by so many tokens."""
CENTRINGS = 4


@dataclass(frozen=True)
class Pair:
    a: str
    b: str
    r: float
    """The root mean square of the canonical correlations, one for each of the smaller's axes."""
    same: bool
    """If they differ in their dimensions: whether the smaller lies within the larger."""
    chance: float
    """The highest r with random directions, at the same site, in place of either."""
    leading_r: float
    """The first canonical correlation."""
    overlap: bool
    """They share at least that axis. Two searches often gather the same corners differently."""


@dataclass(frozen=True)
class Comparison:
    pairs: list[Pair]
    """Each state of either atlas with its closest in the other, the closest pair first."""
    only_a: list[str]
    """The ids of the first atlas's states that overlap none of the second's."""
    only_b: list[str]
    tokens: int
    """The places at which a token of each model ends, and at which they were compared."""

    @property
    def table(self) -> DataFrame:
        return DataFrame(self.pairs)


@dataclass(frozen=True)
class _Series:
    """A state along the compared rows, and random directions of its site."""

    id: str
    values: np.ndarray
    random: np.ndarray

    @property
    def controls(self) -> np.ndarray:
        """(draws, r): which of the random directions stand in for the state in each draw."""
        count = self.random.shape[1]
        return (np.arange(count)[:, None] + np.arange(self.values.shape[1])) % count


def compare_states(a: Atlas, b: Atlas, texts: Any, *, random_state: int = 0) -> Comparison:
    """Pair the states that passed in two atlases, of one model or of two.

    Args:
        a: An atlas that is bound to its model.
        b: Another. Its model may have another size and another tokenizer.
        texts: Strings or chats, of 2,000 tokens or more in all.
        random_state: Seeds the random directions.
    """
    require(
        isinstance(a, Atlas) and isinstance(b, Atlas),
        "Give two atlases, from find_states or open_atlas.",
    )
    listed = texts if isinstance(texts, str | PathLike) or hasattr(texts, "__len__") else [*texts]
    windows = [
        Windows.of_sample(own.reader, listed, own.header.overview.data.context, LEAST_TOKENS)
        for own in (a, b)
    ]
    if not (a.states and b.states):
        return Comparison([], [own.id for own in a.states], [own.id for own in b.states], 0)
    rng = np.random.default_rng(random_state)
    first, second, half = _aligned_series([a.states, b.states], windows, rng)
    closeness = np.array(
        [[_closeness(one.values, other.values, half) for other in second] for one in first]
    )
    closest: set[tuple[Any, Any]] = set()
    for measure in closeness.transpose(2, 0, 1):
        closest.update(enumerate(measure.argmax(1)))
        closest.update((i, j) for j, i in enumerate(measure.argmax(0)))
    pairs = [_pair(first[i], second[j], closeness[i, j], half) for i, j in sorted(closest)]
    shared = [pair for pair in pairs if pair.overlap]
    return Comparison(
        pairs=sorted(pairs, key=lambda pair: -pair.r),
        only_a=[own.id for own in first if all(pair.a != own.id for pair in shared)],
        only_b=[own.id for own in second if all(pair.b != own.id for pair in shared)],
        tokens=len(half),
    )


def _aligned_series(
    states: list[list[State]], windows: list[Windows], rng: np.random.Generator
) -> tuple[list[_Series], list[_Series], np.ndarray]:
    """Each atlas's series at the rows that both have, and the mark of one half of those rows."""
    read = [
        own.values([*found, *_random_states(found, rng)])
        for found, own in zip(states, windows, strict=True)
    ]
    rows = _aligned_rows(*windows)
    rows = rows[:, ~(read[0][1][rows[0]] | read[1][1][rows[1]])]
    require(
        rows.shape[1] >= LEAST_TOKENS // 2,
        f"The two models' tokens end together at only {rows.shape[1]:,} places; give more text.",
    )
    owners = windows[0].owners[rows[0]]
    tokens = number_keys(zip(windows[0].tokens[rows[0]], windows[1].tokens[rows[1]], strict=True))
    series = []
    for found, own, (values, _), kept in zip(states, windows, read, rows, strict=True):
        timeline = Timeline(owners, own.positions[kept], tokens, np.ones(len(kept), bool))
        left = {name: _from_context(timeline, each[kept]) for name, each in values.items()}
        series.append([_Series(state.id, left[state.id], left[state.site]) for state in found])
    stretches = number_keys(zip(owners, place_in_group(owners) // STRETCH, strict=True))
    return series[0], series[1], stretches % 2 == 0


def _random_states(states: list[State], rng: np.random.Generator) -> list[State]:
    """One for each site, whose id is the site's name."""
    shape = RANDOM_DIRECTIONS, states[0].read_directions.shape[1]
    return [
        replace(
            states[0],
            id=site,
            site=site,
            read_directions=rng.standard_normal(shape, np.float32),
            offset=np.zeros(RANDOM_DIRECTIONS, np.float32),
        )
        for site in dict.fromkeys(state.site for state in states)
    ]


def _aligned_rows(first: Windows, second: Windows) -> np.ndarray:
    """(2, rows): each model's row at every character where a token of both ends."""
    pairs, starts = [], np.zeros(2, int)
    for texts in zip(first.texts, second.texts, strict=True):
        by_message = texts[0].text != texts[1].text  # a chat, under two templates
        one, other = (_rows_by_end(text, by_message) for text in texts)
        pairs += [starts + np.array([row, other[end]]) for end, row in one.items() if end in other]
        starts = starts + [len(text.tokens) - 1 for text in texts]
    return np.array(pairs, int).reshape(-1, 2).T


def _rows_by_end(text: FramedText, by_message: bool) -> dict[tuple[int, int], int]:
    """Of the tokens that spell one character, the last counts."""
    ends = text.offsets[1:, 1].tolist()
    if not by_message:
        return {(0, end): row for row, end in enumerate(ends)}
    # A template may add a system message before the others, so they are counted from the last.
    return {
        (turn - len(text.messages), end - text.messages[turn].start): row
        for row, (turn, end) in enumerate(zip(text.turns[1:].tolist(), ends, strict=True))
        if turn >= 0
    }


def _from_context(timeline: Timeline, values: np.ndarray) -> np.ndarray:
    """Less the part that position and the current token give, which any two directions share."""
    for _ in range(CENTRINGS):
        values = timeline.within_token(timeline.centred(values))
    return values


def _pair(first: _Series, second: _Series, closeness: np.ndarray, half: np.ndarray) -> Pair:
    chance = np.maximum(
        _closeness(first.random, second.values, half, first.controls),
        _closeness(second.random, first.values, half, second.controls),
    )
    least = np.tanh(ABOVE_CHANCE * np.arctanh(chance.clip(max=1 - 1e-9))).clip(min=SAME)
    r, leading_r = closeness.tolist()
    same, shares_an_axis = (closeness >= least).tolist()
    return Pair(first.id, second.id, r, same, float(chance[0]), leading_r, same or shares_an_axis)


def _closeness(
    x: np.ndarray, y: np.ndarray, half: np.ndarray, columns: np.ndarray | None = None
) -> np.ndarray:
    """(2,): the root mean square of the canonical correlations, and the first of them.

    The axes are fitted on each half of the rows, and correlated on the other half.
    With `columns`, (draws, r), each is the highest that any of those sets of x's columns reaches.
    """
    xs = np.arange(x.shape[1])[None] if columns is None else columns
    ys, both = x.shape[1] + np.arange(y.shape[1])[None], np.c_[x, y]
    halves = []
    for rows in (both[half], both[~half]):
        products = rows.T @ rows
        blocks = ((xs, xs), (xs, ys), (ys, ys))
        halves.append([products[one[:, :, None], other[:, None, :]] for one, other in blocks])
    correlations = [_held_out(*order).clip(0, 1) for order in (halves, halves[::-1])]
    squares = np.square(correlations).mean(0)
    return np.sqrt([squares.mean(1).max(), squares[:, 0].max()])


def _held_out(fitted: list[np.ndarray], scored: list[np.ndarray]) -> np.ndarray:
    """From the products xᵀx, xᵀy and yᵀy of two halves to correlations: (draws, axes)."""
    left, right = _whitening(fitted[0]), _whitening(fitted[2])
    u, _, vt = np.linalg.svd(left.mT @ fitted[1] @ right, full_matrices=False)
    a, b = left @ u, right @ vt.mT
    xx, xy, yy = (
        (one * (products @ other)).sum(1)
        for (one, other), products in zip(((a, a), (a, b), (b, b)), scored, strict=True)
    )
    return xy / np.sqrt(xx * yy).clip(1e-12)


def _whitening(products: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(products)
    floor = 1e-9 * variances[:, -1:] + 1e-12
    return axes / np.sqrt(np.maximum(variances, floor))[:, None, :]
