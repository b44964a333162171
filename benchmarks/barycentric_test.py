"""The published test on 500 rows, 24 latents and 50 targets, against scikit-learn.

It fits all targets as one multi-output `LinearRegression`, for each latent and fold.
"""

import time

import numpy as np
from scipy.stats import wilcoxon
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold

from belief_lab.studies.geometry.maths.published import FOLDS, compare

REPEATS = 20


def plain_loop(weights: np.ndarray, features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each target, the weights' adjusted R² and the best latent's: (targets, 2)."""
    rows, k = weights.shape
    folds = list(KFold(FOLDS).split(targets))

    def scores(x: np.ndarray) -> np.ndarray:
        read = [LinearRegression().fit(x[a], targets[a]).predict(x[b]) for a, b in folds]
        pairs = zip(folds, read, strict=True)
        return np.mean(
            [r2_score(targets[b], y, multioutput="raw_values") for (_, b), y in pairs], 0
        )

    adjusted = 1 - (1 - scores(weights)) * (rows - 1) / (rows - k - 1)
    return np.c_[adjusted, np.max([scores(latent[:, None]) for latent in features.T], 0)]


def planted(rows: int = 500, latents: int = 24, targets: int = 50) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    weights = rng.dirichlet(np.ones(3), rows)
    features, y = (
        weights @ rng.normal(size=(3, n)) + rng.normal(0, 0.3, (rows, n))
        for n in (latents, targets)
    )
    return [weights, features.clip(0), y]


def measure() -> dict[str, float]:
    given = planted()
    start = time.perf_counter()
    for _ in range(REPEATS):
        ours = compare(*given)
    middle = time.perf_counter()
    pairs = plain_loop(*given)
    p = wilcoxon(*pairs.T, alternative="greater").pvalue
    seconds, baseline = (middle - start) / REPEATS, time.perf_counter() - middle
    np.testing.assert_allclose(np.array(ours.by_target), pairs, atol=1e-8)
    np.testing.assert_allclose(ours.p or 0, p)
    return {"ratio": baseline / seconds, "seconds": seconds, "baseline_seconds": baseline}
