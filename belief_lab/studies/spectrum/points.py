"""The rows that a report draws, which `points.json` holds."""

from dataclasses import dataclass

from belief_lab.stats.arrays import Array

FILE = "points.json"


@dataclass(frozen=True)
class Points:
    """A sample of the rows in a mixed order, so that no tier is drawn on top."""

    text: list[str]
    score: Array
    tier: Array
    predicted: dict[str, Array]
    """By representation, Ridge's mean held-out prediction; NaN if no split held the row out."""
    maps: dict[str, dict[str, Array]]
    """By representation and then by "2d" or "3d": (dimensions, rows)."""
