"""Both permutation tests at 636 × 1024, 200 shuffles × 20 splits, against a scikit-learn loop."""

import time

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score, r2_score

from belief_lab.probing.holdouts import Holdout, Labels
from belief_lab.probing.permutation import shuffles
from belief_lab.probing.study import run_permutations
from benchmarks.rated_vectors import planted

TOLERANCE = 0.005


def plain_loop(
    x: np.ndarray, labels: Labels, holdouts: list[Holdout], sources: np.ndarray
) -> np.ndarray:
    """Mean Ridge R² and mean weighted F1 for each shuffle: (2, draws)."""
    statistics = np.zeros((2, sources.shape[1]))
    for holdout in holdouts:
        train, test = x[holdout.train], x[holdout.test]
        for draw, source in enumerate(sources.T):
            score, tier = labels.score[source], labels.tier[source]
            ridge = Ridge().fit(train, score[holdout.train])
            logistic = LogisticRegression(max_iter=2000).fit(train, tier[holdout.train])
            statistics[:, draw] += (
                r2_score(score[holdout.test], ridge.predict(test)),
                f1_score(tier[holdout.test], logistic.predict(test), average="weighted"),
            )
    return statistics / len(holdouts)


def measure(permutations: int = 200) -> dict[str, float]:
    x, labels, holdouts = planted()
    sources = shuffles(labels.block, permutations, np.random.default_rng(0))
    start = time.perf_counter()
    ours = run_permutations(lambda _: x, labels, holdouts, sources, alpha=1, c=1)
    middle = time.perf_counter()
    expected = plain_loop(x, labels, holdouts, sources)
    seconds, baseline = middle - start, time.perf_counter() - middle
    difference = float(np.abs(expected - [ours.score_null, ours.tier_null]).max())
    if not difference <= TOLERANCE:
        raise AssertionError(f"A null statistic differs from scikit-learn's by {difference:.4f}.")
    return {
        "ratio": baseline / seconds,
        "seconds": seconds,
        "baseline_seconds": baseline,
        "largest_difference": difference,
    }
