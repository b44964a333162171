"""A run's findings in plain sentences: one text for the terminal, the page and `.summary`."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Point:
    topic: str
    """A word or two, such as a claim's name or "Next". The page sets it in bold."""
    text: str


@dataclass(frozen=True, kw_only=True)
class Findings:
    title: str
    """The page's heading."""
    studied: str
    """One sentence that names the model and the data. A sweep lists it for each run."""
    answer: str
    """The main finding, in a sentence or two."""
    points: Sequence[Point] = ()
    warnings: Sequence[str] = ()

    def lines(self) -> list[str]:
        return [
            self.studied,
            self.answer,
            *(f"{point.topic}: {point.text}" for point in self.points),
            *(f"Warning: {warning}" for warning in self.warnings),
        ]

    def __str__(self) -> str:
        return "\n".join(self.lines())
