"""What the tests say when the labels are pure noise: `python -m benchmarks.noise_labels`.

Each permutation test should reject about 5% of the time at the 5% level, and the layer sweep's
reported R² should average 0 or less.
"""

import argparse

import numpy as np

from belief_lab.studies.spectrum.maths.holdouts import Ratings, make_holdouts
from belief_lab.studies.spectrum.maths.layers import sweep_layers
from belief_lab.studies.spectrum.maths.penalties import AUTO
from belief_lab.studies.spectrum.maths.permutation import shuffles
from belief_lab.studies.spectrum.maths.probing import run_permutations
from belief_lab.studies.spectrum.maths.scaling import dense_features

ROWS, WIDTH, TIERS, SPLITS, PERMUTATIONS, LAYERS = 80, 16, 4, 5, 99, 8
CASES = {  # rows, width, groups
    "independent rows": (ROWS, WIDTH, None),
    "more columns than rows": (ROWS, 128, None),
    "small groups": (ROWS, WIDTH, ROWS // 3),
    "large groups": (360, WIDTH, 10),
}


def rejections(trials: int, rows: int, width: int, groups: int | None) -> np.ndarray:
    """How often the score's and the tier's test give p ≤ 0.05, with penalties chosen.

    In groups, of unequal sizes, rows have like vectors and like labels, unrelated to each other.
    """
    rejected = np.zeros(2)
    for trial in range(trials):
        rng = np.random.default_rng([trial, rows, width, groups or 0])
        group = rng.integers(groups, size=rows) if groups else np.arange(rows)
        values = rng.standard_normal((rows, width + 1))
        values = values[group] + 0.5 * rng.standard_normal(values.shape)
        x, score = values[:, 1:], values[:, 0]
        labels = Ratings(score, score.argsort().argsort() * TIERS // rows, group)
        test = run_permutations(
            dense_features(x, centre=True),
            labels,
            make_holdouts(group, SPLITS, 5, rng),
            shuffles(group, PERMUTATIONS, rng),
            alpha=AUTO,
            c=AUTO,
        )
        rejected += np.array([test.score_p, test.tier_p]) <= 0.05
    return rejected / trials


def sweeps(trials: int) -> np.ndarray:
    """The sweep's mean reported R², and the mean top of its curve."""
    found = []
    for trial in range(trials):
        rng = np.random.default_rng(trial)
        labels = Ratings(rng.standard_normal(ROWS), np.arange(ROWS) % TIERS, np.arange(ROWS))
        layers = [(str(n), rng.standard_normal((ROWS, WIDTH))) for n in range(LAYERS)]
        holdouts = make_holdouts(labels.group, SPLITS, 5, rng)
        sweep = sweep_layers(
            layers, labels, holdouts, alpha=AUTO, c=AUTO, centre=True, neighbours=5, rng=rng
        )
        found.append((sweep.r2, max(layer.r2 for layer in sweep.layers)))
    return np.mean(found, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    for name, case in CASES.items():
        score, tier = rejections(trials, *case)
        print(f"{name}, {trials} trials: score test rejects {score:.2%}, tier test {tier:.2%}")
    count = max(1, trials // 25)
    reported, top = sweeps(count)
    print(f"layer sweep, {count} trials: reported R² {reported:.3f}, top of the curve {top:.3f}")


if __name__ == "__main__":
    main()
