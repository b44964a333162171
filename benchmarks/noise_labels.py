"""What the tests say when the labels are pure noise: `python -m benchmarks.noise_labels`.

Each permutation test should reject about 5% of the time at the 5% level, and the layer sweep's
reported R² should average 0 or less.
"""

import argparse

import numpy as np

from belief_lab.probing.holdouts import Labels, make_holdouts
from belief_lab.probing.layers import sweep_layers
from belief_lab.probing.permutation import shuffles
from belief_lab.probing.study import run_permutations
from belief_lab.probing.vectors import unit_rows

ROWS, WIDTH, TIERS, SPLITS, PERMUTATIONS, LAYERS = 80, 16, 4, 5, 99, 8


def rejections(trials: int, grouped: bool) -> np.ndarray:
    """How often the score's and the tier's test give p ≤ 0.05.

    In groups, of unequal sizes, rows have like vectors and like labels, unrelated to each other.
    """
    rejected = np.zeros(2)
    for trial in range(trials):
        rng = np.random.default_rng([trial, grouped])
        block = rng.integers(ROWS // 3, size=ROWS) if grouped else np.arange(ROWS)
        values = rng.standard_normal((ROWS, WIDTH + 1))
        values = values[block] + 0.5 * rng.standard_normal(values.shape)
        x, score = unit_rows(values[:, 1:]), values[:, 0]
        labels = Labels(score, score.argsort().argsort() * TIERS // ROWS, block)
        test = run_permutations(
            lambda _, x=x: x,  # type: ignore[misc]
            labels,
            make_holdouts(block, SPLITS, 5, rng),
            shuffles(block, PERMUTATIONS, rng),
            alpha=1,
            c=1,
        )
        rejected += np.array([test.score_p, test.tier_p]) <= 0.05
    return rejected / trials


def sweeps(trials: int) -> np.ndarray:
    """The sweep's mean reported R², and the mean top of its curve."""
    found = []
    for trial in range(trials):
        rng = np.random.default_rng(trial)
        labels = Labels(rng.standard_normal(ROWS), np.arange(ROWS) % TIERS, np.arange(ROWS))
        layers = [(str(n), unit_rows(rng.standard_normal((ROWS, WIDTH)))) for n in range(LAYERS)]
        holdouts = make_holdouts(labels.block, SPLITS, 5, rng)
        sweep = sweep_layers(layers, labels, holdouts, alpha=1, c=1, neighbours=5, rng=rng)
        found.append((sweep.r2, max(layer.r2 for layer in sweep.layers)))
    return np.mean(found, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    trials = parser.parse_args().trials
    for name, grouped in (("independent rows", False), ("grouped rows", True)):
        score, tier = rejections(trials, grouped)
        print(f"{name}, {trials} trials: score test rejects {score:.2%}, tier test {tier:.2%}")
    count = max(1, trials // 10)
    reported, top = sweeps(count)
    print(f"layer sweep, {count} trials: reported R² {reported:.3f}, top of the curve {top:.3f}")


if __name__ == "__main__":
    main()
