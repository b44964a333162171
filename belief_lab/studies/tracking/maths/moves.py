"""Swap one row's belief for another's, and ask whether the output moves as Bayes' does."""

from dataclasses import dataclass, replace

import numpy as np

from belief_lab.stats.claims import Claim
from belief_lab.stats.regression import lookup
from belief_lab.stats.ridge import least_squares
from belief_lab.studies.tracking.maths.claims import Estimate, share
from belief_lab.studies.tracking.maths.documents import Documents, ProbedRows

DONORS = 4
"""Drawn for each row; the one whose belief is farthest is used, as near ones show nothing."""
STILL = 1e-8
RANDOM_ENCODINGS, CONTROLS = 100, 5
"""Random encodings, and how many of them each trial takes, in turn."""


@dataclass(frozen=True)
class Window:
    """The output's move along Bayes' move, as a share of Bayes' own."""

    positions: int
    moved: Estimate
    random: Estimate
    closed: Estimate
    """The share of the squared gap, along Bayes' move, that is closed. Too far counts against."""
    right_sign: float
    """The share of trials that moved Bayes' way."""


@dataclass(frozen=True)
class Patching:
    site: str
    is_final: bool
    """Whether no block follows the site, so that only the unembedding reads the edit."""
    trials: int
    windows: list[Window]
    chance: float
    """What one random encoding in twenty closes, at the widest window."""

    def claim(self, groups: int, margin: float, *, beyond_rivals: Claim, predicts: Claim) -> Claim:
        """An edit that moves the output counts only if what it edits is the belief.

        Any network holds features of recent tokens that correlate with the belief, and all trials
        share one encoding, which can line up with the output by luck. An output that follows the
        belief unedited rules out both. Otherwise the stream must hold more than its rivals, and
        the edit must do more than `chance`.
        """
        claim = self.windows[-1].closed.claim(groups, margin)
        if not claim.passed or predicts.passed:
            return claim
        if not beyond_rivals.passed:
            reason = "what was edited is not shown to be more than the rivals hold"
            return replace(claim, passed=False, reason=reason)
        if self.windows[-1].closed.effect <= self.chance:
            reason = "one random direction in twenty moves the output as well"
            return replace(claim, passed=False, reason=reason)
        return claim


def encoding(x: np.ndarray, rows: ProbedRows) -> np.ndarray:
    """How the stream changes with the belief when the token is held fixed: (states, width)."""
    known = ~rows.is_test
    within = rows.belief - lookup(rows.symbol, rows.belief, known)
    return least_squares(within[known], x[known]).weights


def choose_pairs(
    rows: ProbedRows, count: int, rng: np.random.Generator
) -> tuple[ProbedRows, ProbedRows]:
    """Test rows in order, and for each a donor: one of another group with the same token."""
    test, pairs = rows[rows.is_test], {}
    for row in rng.permutation(len(test)):
        others = np.flatnonzero((test.symbol == test.symbol[row]) & (test.group != test.group[row]))
        if len(others):
            drawn = rng.choice(others, DONORS)
            pairs[row] = drawn[np.square(test.belief[drawn] - test.belief[row]).sum(1).argmax()]
        if len(pairs) == count:
            break
    own, donors = np.array(sorted(pairs.items()), int).reshape(-1, 2).T
    return test[own], test[donors]


def belief_moves(
    documents: Documents, own: ProbedRows, donors: ProbedRows, window: int
) -> np.ndarray:
    """At the positions that end at each row: (trials, window, states); 0 before a text starts."""
    assert documents.beliefs is not None
    back = np.arange(1 - window, 1)
    ours, theirs = (
        documents.beliefs[rows.document[:, None], (rows.position[:, None] + back).clip(0)]
        for rows in (own, donors)
    )
    real = np.minimum(own.position, donors.position)[:, None] + back >= 0
    return np.where(real[..., None], theirs - ours, 0)


def bayes_direction(before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What a change of probabilities (trials, tokens) is projected on, and Bayes' own projection.

    Each token counts by its relative change, so that likely tokens do not drown the rest.
    """
    direction = 2 * (after - before) / (after + before).clip(1e-30)
    return direction, ((after - before) * direction).sum(1)


def controls_of(trial: int) -> np.ndarray:
    """The numbers of the random encodings that a trial takes."""
    return (CONTROLS * trial + np.arange(CONTROLS)) % RANDOM_ENCODINGS


def score_moves(
    along: np.ndarray,
    whole: np.ndarray,
    groups: np.ndarray,
    windows: list[int],
    rng: np.random.Generator,
) -> tuple[list[Window], float]:
    """From projections (trials, edits): each window's edit and first control, then the others."""
    closed, found = 2 * along - along**2 / whole.clip(STILL)[:, None], []
    for n, size in enumerate(windows):
        columns = along[:, 2 * n], along[:, 2 * n + 1], closed[:, 2 * n]
        moved, random, gap = (share(column, whole, groups, rng) for column in columns)
        right_sign = float(np.mean(columns[0][whole > STILL] > 0))
        found.append(Window(size, moved, random, gap, right_sign))
    control = np.concatenate([controls_of(trial) for trial in range(len(whole))])
    gains = np.bincount(control, closed[:, -CONTROLS:].ravel())
    wholes = np.bincount(control, whole.repeat(CONTROLS))
    return found, float(np.quantile(gains / wholes.clip(STILL), 0.95, method="higher"))
