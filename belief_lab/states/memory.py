"""How long a state lasts."""

from dataclasses import dataclass

import numpy as np

from belief_lab.states.timeline import Timeline

LEAST_PAIRS = 30


@dataclass(frozen=True)
class Memory:
    """How long a state lasts, and how it spreads out as a text goes on."""

    dimensions: int
    lags: list[int]
    autocorrelation: list[float]
    half_life: int | None
    """The first lag at which that is under half of its value at lag 1, if any is."""
    positions: list[int]
    spread: list[float]
    """The state's root mean square from each position up to the next, over that on all rows."""


def describe(timeline: Timeline, z: np.ndarray) -> Memory:
    """From a centred state (rows, r)."""
    squares, found = np.square(z).sum(1) + 1e-12, {}
    for lag in _ladder(int(np.ptp(timeline.positions))):
        if len(rows := timeline.ahead(lag)) >= LEAST_PAIRS:
            size = np.sqrt(squares[rows].sum() * squares[rows + lag].sum())
            found[lag] = float((z[rows] * z[rows + lag]).sum() / size)
    half_life = next((lag for lag, r in found.items() if abs(r) < abs(found[1]) / 2), None)
    starts = np.array([0, *_ladder(int(timeline.positions.max()))])
    place = starts[np.searchsorted(starts, timeline.positions, "right") - 1]
    seen = np.unique(place).tolist()
    spread = [float(np.sqrt(squares[place == p].mean() / squares.mean())) for p in seen]
    return Memory(z.shape[1], list(found), list(found.values()), half_life, seen, spread)


def _ladder(last: int) -> list[int]:
    """1, 2, 3, 4, 6, 8, 11, 16, …"""
    return sorted({round(2 ** (n / 2)) for n in range(int(2 * np.log2(max(last, 1))) + 1)})
