"""Scores against the hidden state or label of natural text."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import entr, log_softmax

from belief_lab.stats.regression import lookup
from belief_lab.stats.splits import Split
from belief_lab.studies.tracking.maths.claims import Estimate, share
from belief_lab.studies.tracking.maths.documents import ProbedRows

BINS = 10
INTERIOR = 0.9
"""A belief is interior while no state has this much."""
SHARPNESS_SD, OFFSET_SD = 10.0, 0.5
"""Of the softmax's priors. They decide only what the select groups cannot."""


@dataclass(frozen=True)
class Bin:
    """Of all (row, state) pairs given about `stated`, the share whose state it truly was."""

    stated: float
    observed: float
    pairs: int


@dataclass(frozen=True)
class Accuracy:
    position: float
    """Tokens read, on average."""
    rows: int
    accuracy: float
    log_loss: float
    entropy: float
    true_state: float
    """The mean probability given to the true state or label."""


@dataclass(frozen=True)
class ClassifierScores:
    """One source of probabilities over the states or labels."""

    overall: Accuracy
    by_position: list[Accuracy]
    rise: Estimate | None
    """Accuracy in each text's last quarter, less that in its first."""
    interior: float
    calibration: list[Bin]
    calibration_error: float
    """The mean gap between stated and observed, over pairs."""


def as_probabilities(values: np.ndarray, rows: ProbedRows) -> np.ndarray:
    """A softmax of a linear reading, with one sharpness and an offset for each state.

    They are fitted on select rows, which weigh only as much as their groups. A free softmax would
    magnify a faint reading, and with it the shift that refitting gives the test rows' probe.
    """
    select, shares = rows.split == Split.SELECT, rows.belief[~rows.is_test].mean(0).clip(1e-6)
    evidence, truth = values / shares - 1, rows.belief[select]
    own, weight = evidence[select], len(np.unique(rows.group[select])) / select.sum()
    sds = np.r_[SHARPNESS_SD, np.full(len(shares), OFFSET_SD)]

    def logs(terms: np.ndarray, evidence: np.ndarray) -> np.ndarray:
        return log_softmax(np.log(shares) + terms[0] * evidence + terms[1:], axis=1)

    def loss(terms: np.ndarray) -> tuple[float, np.ndarray]:
        given = logs(terms, own)
        excess = np.exp(given) - truth
        slope = weight * np.r_[(excess * own).sum(), excess.sum(0)] + terms / sds**2
        return np.square(terms / sds).sum() / 2 - weight * (truth * given).sum(), slope

    bounds = [(0, None)] + [(None, None)] * len(shares)
    return np.exp(logs(minimize(loss, np.eye(len(sds))[0], jac=True, bounds=bounds).x, evidence))


def score_classifier(
    chances: np.ndarray, rows: ProbedRows, rng: np.random.Generator
) -> ClassifierScores:
    truth = np.arange(chances.shape[1]) == np.asarray(rows.state)[:, None]
    given, right = chances[truth], truth[np.arange(len(rows)), chances.argmax(1)]
    table = np.c_[right, -np.log(given.clip(1e-12)), entr(chances).sum(1), given]

    def guesses(at: np.ndarray) -> Accuracy:
        return Accuracy(rows.position[at].mean() + 1, int(at.sum()), *table[at].mean(0))

    place = (chances * BINS).astype(int).clip(0, BINS - 1)
    masks = [place == each for each in np.unique(place)]
    bins = [Bin(chances[m].mean(), truth[m].mean(), int(m.sum())) for m in masks]
    return ClassifierScores(
        guesses(np.ones(len(rows), bool)),
        [guesses(at) for at in rows.by_position()],
        _rise(right, rows, rng),
        float(np.mean(chances.max(1) < INTERIOR)),
        bins,
        sum(abs(b.stated - b.observed) * b.pairs for b in bins) / chances.size,
    )


def graded_r(values: np.ndarray, rows: ProbedRows) -> float | None:
    """The correlation of a reading with the belief, among test rows of one state and position.

    A probe that knows only the state, and how long the text has gone on, gets 0.
    """
    test = rows[rows.is_test]
    cells = test.position * values.shape[1] + np.asarray(test.state)
    everywhere = np.ones(len(test), bool)
    read, true = (v - lookup(cells, v, everywhere) for v in (values[rows.is_test], test.belief))
    scale = np.linalg.norm(read) * np.linalg.norm(true)
    return float((read * true).sum() / scale) if scale > 1e-9 else None


def _rise(right: np.ndarray, rows: ProbedRows, rng: np.random.Generator) -> Estimate | None:
    starts = np.unique(rows.document, return_index=True)[1]
    texts = np.split(right, starts[1:])
    long = np.array([len(text) >= 4 for text in texts])
    if len(np.unique(groups := rows.group[starts][long])) < 2:
        return None
    rises = [t[-(len(t) // 4) :].mean() - t[: len(t) // 4].mean() for t in texts if len(t) >= 4]
    return share(np.array(rises), np.ones(len(rises)), groups, rng)
