"""The order test on clusters with and without an order: `python -m benchmarks.tier_order`.

It should reject about 5% of unordered clusters at the 5% level, and nearly all ordered ones.
"""

import argparse

import numpy as np

from belief_lab.studies.spectrum.maths.vectors import probe_vectors

WIDTH = 32
SIZES = {
    "seven equal tiers": [20] * 7,
    "seven, the ends largest": [45, 14, 8, 8, 8, 14, 45],
    "seven, the middle largest": [8, 14, 28, 40, 28, 14, 8],
    "five equal tiers": [28] * 5,
}
KINDS = {"unordered clusters": (0.5, 0), "no clusters": (0, 0), "ordered clusters": (0.5, 0.5)}


def clusters(
    sizes: list[int], spread: float, step: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Vectors and tiers. Each tier lies `step` beyond the last, plus an offset of its own.

    Noise has standard deviations from 1 down to 0.18, and the offsets `spread` times those.
    """
    rng = np.random.default_rng([seed, *sizes])
    tier = np.repeat(np.arange(len(sizes)), sizes)
    scale, direction = 1 / np.sqrt(1 + np.arange(WIDTH)), rng.standard_normal(WIDTH)
    centres = spread * scale * rng.standard_normal((len(sizes), WIDTH))
    centres += step * np.outer(np.arange(len(sizes)), direction / np.linalg.norm(direction))
    return centres[tier] + scale * rng.standard_normal((len(tier), WIDTH)), tier


def order_p(sizes: list[int], spread: float, step: float, seed: int) -> float:
    x, tier = clusters(sizes, spread, step, seed)
    found = probe_vectors(x, tier=tier, n_splits=5, n_permutations=0, c=1, random_state=seed)
    p = found.tier_order.p  # it does not depend on the logistic probe
    assert p is not None
    return p


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    trials = parser.parse_args().trials
    for name, sizes in SIZES.items():
        for kind, (spread, step) in KINDS.items():
            count = trials // 10 if step else trials
            rate = np.mean([order_p(sizes, spread, step, seed) <= 0.05 for seed in range(count)])
            print(f"{name}; {kind}; {count} trials: rejects {rate:.2%}", flush=True)


if __name__ == "__main__":
    main()
