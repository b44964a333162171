"""A probe beside its rivals, on the test rows of each turn of a chat, and for each label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from belief_lab.stats.regression import r2
from belief_lab.studies.tracking.maths.claims import Estimate, share
from belief_lab.studies.tracking.maths.documents import ProbedRows
from belief_lab.studies.tracking.maths.states import as_probabilities

FEWEST_GROUPS = 3
"""A turn that fewer test groups reach has no interval, and is left out."""


@dataclass(frozen=True)
class TurnAccuracy:
    """The share of a turn's test rows at which the likeliest label is the right one."""

    turn: int
    role: str
    texts: int
    probe: Estimate
    rivals: dict[str, float]
    commonest: float
    """That of always giving the commonest label of these rows, which is chance."""


@dataclass(frozen=True)
class LabelR2:
    label: str
    rows: int
    """The test rows that have it."""
    probe: float
    rivals: dict[str, float]


def by_turn(
    read: np.ndarray,
    rivals: Mapping[str, np.ndarray],
    rows: ProbedRows,
    roles: Mapping[int, str],
    rng: np.random.Generator,
) -> list[TurnAccuracy]:
    def is_right(values: np.ndarray) -> np.ndarray:
        return as_probabilities(values, rows).argmax(1) == rows.state

    probe, others = is_right(read), {name: is_right(values) for name, values in rivals.items()}
    found = []
    for turn, role in sorted(roles.items()):
        at = rows.is_test & (rows.turn == turn)
        if len(np.unique(rows.group[at])) < FEWEST_GROUPS:
            continue
        accuracy = TurnAccuracy(
            turn=turn,
            role=role,
            texts=len(np.unique(rows.document[at])),
            probe=share(probe[at].astype(float), np.ones(at.sum()), rows.group[at], rng),
            rivals={name: float(right[at].mean()) for name, right in others.items()},
            commonest=float(rows.belief[at].mean(0).max()),
        )
        found.append(accuracy)
    return found


def by_label(
    read: np.ndarray, rivals: Mapping[str, np.ndarray], rows: ProbedRows, names: Sequence[str]
) -> list[LabelR2]:
    truth = rows.belief[rows.is_test]

    def score(values: np.ndarray, label: int) -> float:
        return r2(truth[:, label], values[rows.is_test, label])

    return [
        LabelR2(
            label=name,
            rows=int(truth[:, label].sum()),
            probe=score(read, label),
            rivals={rival: score(values, label) for rival, values in rivals.items()},
        )
        for label, name in enumerate(names)
    ]
