"""Which prompts are steered toward which vertex, and by what vector."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from belief_lab.stats.splits import Split

LEAST_PROMPTS = 2


@dataclass(frozen=True)
class Cell:
    """One way to steer."""

    move: str
    type: int
    scale: float

    def vectors(self, targets: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """δ for decoded target vertices and decoded positions, each (trials, width)."""
        if self.move == "published":
            return self.scale * targets - positions
        return self.scale * (targets - positions)

    def steps(self, sustain: int, tokens: int) -> int:
        """Steered positions: the trigger, and then so many of the new tokens."""
        return {1: 1, 2: 1 + sustain, 3: tokens}[self.type]


def grid(moves: list, types: list, scales: list[float]) -> list[Cell]:
    return [Cell(*values) for values in product(moves, types, scales)]


@dataclass(frozen=True)
class Prompts:
    """Texts that end near a vertex. All but `vertices` have an entry for each prompt."""

    vertices: np.ndarray
    """What each vertex writes to the residual stream: (k, width)."""
    position: np.ndarray
    """What the prompt's own weights write."""
    tokens: np.ndarray
    length: np.ndarray
    vertex: np.ndarray
    document: np.ndarray
    split: np.ndarray


@dataclass(frozen=True)
class PromptRoles:
    """Prompts by role, then by vertex. No document has prompts in two roles."""

    teach: dict[int, list[int]]
    """Their natural continuations teach the judge."""
    choose: dict[int, list[int]]
    """They are steered in every cell."""
    score: dict[int, list[int]]
    """They are steered in the chosen cell."""


def assign_roles(
    prompts: Prompts,
    examples: int,
    per_vertex: int,
    preferred_length: int | None,
    rng: np.random.Generator,
) -> PromptRoles:
    """Divide SELECT documents between teaching and choosing; TEST documents score.

    Vertices without `LEAST_PROMPTS` in every role are left out.
    """
    select = prompts.split == Split.SELECT
    documents = rng.permutation(np.unique(prompts.document[select]))
    teaches = np.isin(prompts.document, documents[: len(documents) // 2])
    order = np.arange(len(select))
    if preferred_length is not None:
        order = np.argsort(np.maximum(prompts.length, preferred_length), kind="stable")

    def pick(allowed: np.ndarray, vertex: int, most: int) -> list[int]:
        return order[(allowed & (prompts.vertex == vertex))[order]][:most].tolist()

    roles = PromptRoles({}, {}, {})
    for vertex in range(len(prompts.vertices)):
        picked = (
            pick(select & teaches, vertex, examples),
            pick(select & ~teaches, vertex, per_vertex),
            pick(prompts.split == Split.TEST, vertex, per_vertex),
        )
        if min(map(len, picked)) >= LEAST_PROMPTS:
            roles.teach[vertex], roles.choose[vertex], roles.score[vertex] = picked
    return roles


def trials(prompts: dict[int, list[int]], most: int | None) -> list[tuple[int, int]]:
    """(prompt, target) for every other vertex, ordered so that any first few are balanced."""
    vertices, pairs = list(prompts), []
    others = len(vertices) - 1
    for turn, rank in product(range(others), range(max(map(len, prompts.values())))):
        for place, vertex in enumerate(vertices):
            if rank < len(prompts[vertex]):
                target = vertices[(place + 1 + (rank + turn) % others) % len(vertices)]
                pairs.append((prompts[vertex][rank], target))
    return pairs[:most]
