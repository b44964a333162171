"""Both permutation tests at 636 × 1024, 200 shuffles × 20 splits, against scikit-learn.

It fits all of a split's shuffles as one multi-output Ridge, and the logistic probes one by one.
"""

import time

import numpy as np
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score, r2_score

from belief_lab.studies.spectrum.maths.batched_logistic import logistic_logits
from belief_lab.studies.spectrum.maths.design import Design
from belief_lab.studies.spectrum.maths.holdouts import Holdout, Ratings
from belief_lab.studies.spectrum.maths.permutation import shuffles
from belief_lab.studies.spectrum.maths.probing import run_permutations
from benchmarks.rated_vectors import planted

ROUNDING = 1e-5
TOLERANCE = 0.005
"""For F1, either way: scikit-learn stops short of the minimum, which flips near ties."""


def plain_loop(
    x: np.ndarray, labels: Ratings, holdouts: list[Holdout], sources: np.ndarray
) -> np.ndarray:
    """Mean Ridge R² and mean weighted F1 for each shuffle: (2, draws)."""
    statistics = np.zeros((2, sources.shape[1]))
    for holdout in holdouts:
        train, test = x[holdout.train], x[holdout.test]
        scores = labels.score[sources]
        predicted = Ridge().fit(train, scores[holdout.train]).predict(test)
        statistics[0] += r2_score(scores[holdout.test], predicted, multioutput="raw_values")
        for draw, tier in enumerate(labels.tier[sources].T):
            predicted = (
                LogisticRegression(max_iter=2000).fit(train, tier[holdout.train]).predict(test)
            )
            statistics[1, draw] += f1_score(tier[holdout.test], predicted, average="weighted")
    return statistics / len(holdouts)


def excess_loss(x: np.ndarray, tiers: np.ndarray) -> float:
    """The most by which our logistic objective, per row, exceeds scikit-learn's over labellings."""
    corners = np.eye(x.shape[1] + 1, x.shape[1])  # the last is the origin, whose logits are biases
    logits = logistic_logits(Design(x), corners, tiers, int(tiers.max()) + 1, 1).astype(float)

    def objective(weights: np.ndarray, bias: np.ndarray, tier: np.ndarray) -> float:
        chances = log_softmax(x.astype(float) @ weights + bias, axis=1)[np.arange(len(x)), tier]
        return (np.square(weights, dtype=float).sum() / 2 - chances.sum()) / len(x)

    excess = []
    for ours, tier in zip(logits.transpose(2, 0, 1), tiers.T, strict=True):
        theirs = LogisticRegression(max_iter=2000).fit(x, tier)
        loss = objective(theirs.coef_.T, theirs.intercept_, tier)
        excess.append(objective(ours[:-1] - ours[-1], ours[-1], tier) - loss)
    return max(excess)


def measure(permutations: int = 200, splits: int = 20) -> dict[str, float]:
    x, labels, holdouts = planted(splits=splits)
    sources = shuffles(labels.group, permutations, np.random.default_rng(0))
    start = time.process_time()
    ours = run_permutations(lambda _: x, labels, holdouts, sources, alpha=1, c=1)
    middle = time.process_time()
    expected = plain_loop(x, labels, holdouts, sources)
    seconds, baseline = middle - start, time.process_time() - middle
    r2, f1 = np.abs(expected - [ours.score_null, ours.tier_null]).max(axis=1)
    excess = excess_loss(x[holdouts[0].train], labels.tier[sources[holdouts[0].train]])
    checks = {"largest_r2_difference": r2, "largest_f1_difference": f1, "excess_loss": excess}
    if not (r2 <= ROUNDING and f1 <= TOLERANCE and excess <= 0):
        raise AssertionError(f"The nulls differ from scikit-learn's: {checks}.")
    return {"ratio": baseline / seconds, "seconds": seconds, "baseline_seconds": baseline} | checks
