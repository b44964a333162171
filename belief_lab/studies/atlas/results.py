"""What an atlas run finds. These are the keys of its `results.json`."""

from dataclasses import dataclass

from belief_lab.states.stored import Description
from belief_lab.stats.claims import Claim


@dataclass(frozen=True)
class Searched:
    proposed: int
    """Two-valued candidates, before variants were dropped and the rest were gathered."""
    tested: int
    passed: int


@dataclass(frozen=True)
class Data:
    name: str
    """The corpus, in a few words."""
    tokens: int
    test_tokens: int
    groups: int
    test_groups: int
    context: int
    notes: list[str]
    """What was read and left out, and what the groups are."""


@dataclass(frozen=True)
class Example:
    """A held-out passage."""

    tokens: list[str]
    values: dict[str, list[list[float]]]
    """For the id of each state that passed, (tokens, r)."""


@dataclass(frozen=True)
class EarlierVerdict:
    claims: dict[str, Claim]
    harm: float | None


@dataclass(frozen=True)
class Overview:
    """All that is known of an atlas but its states."""

    model: str | None
    sites: list[str]
    """Those that were searched."""
    data: Data
    searched: Searched
    coverage: float
    margins: dict[str, float]
    examples: list[Example]
    earlier: dict[str, EarlierVerdict] | None
    """In a confirmation: what the first run found of each state, by its id."""


@dataclass(frozen=True)
class Results(Overview):
    states: list[Description]
    """All that were tested. Those that passed come first, the most needed leading."""
