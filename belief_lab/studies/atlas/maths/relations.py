"""How two-valued candidates stand to each other."""

from dataclasses import dataclass

import numpy as np

from belief_lab.states.timeline import Timeline
from belief_lab.stats.correlations import correlations
from belief_lab.studies.atlas.maths.sharpening import Candidates

RELATED = 0.25
"""The least correlation of two posteriors, or of their changes, that relates them."""
NEARLY_EMPTY = 0.25
"""A cell of two candidates' table is, if it holds under this share of what chance would give."""
VARIANT = 0.45
"""Candidates whose series correlate more than this are compatible, as variants of one thing."""
PACE = 4
"""Members of one state switch about as often as each other: within this factor."""


@dataclass(frozen=True)
class Relations:
    """Each is (candidates, candidates)."""

    correlation: np.ndarray
    """Of their series."""
    related: np.ndarray
    compatible: np.ndarray
    """They are variants; or they keep one pace, and exclude or include each other."""


def relations_of(candidates: Candidates, timeline: Timeline) -> Relations:
    on, series = candidates.on.numpy(), candidates.series.numpy()
    rows = timeline.ahead(2)
    relatedness = np.maximum(abs(correlations(on)), abs(correlations(on[rows + 2] - on[rows])))
    share, both = on.mean(0), on.T @ on / len(on)
    first, second = share[:, None], share[None, :]
    cells = np.stack([both, first - both, second - both, 1 - first - second + both])
    by_chance = np.stack(
        [first * second, first * (1 - second), (1 - first) * second, (1 - first) * (1 - second)]
    )
    has_empty_cell = (cells < NEARLY_EMPTY * by_chance).any(0)
    pace = np.log(candidates.switches.numpy() + 1e-6)
    is_like_paced = abs(pace[:, None] - pace) < np.log(PACE)
    correlation = correlations(series)
    compatible = (has_empty_cell & is_like_paced) | (abs(correlation) > VARIANT)
    return Relations(correlation, relatedness > RELATED, compatible)
