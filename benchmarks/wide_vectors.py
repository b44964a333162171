"""`probe_vectors` at 6,360 × 4,096, without permutations: `python -m benchmarks.wide_vectors`."""

import argparse
import time

import numpy as np

from belief_lab.studies.spectrum.maths.vectors import probe_vectors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=20)
    splits = parser.parse_args().splits
    rng = np.random.default_rng(0)
    sources = rng.standard_normal((6360, 4096), np.float32)
    score = 2.5 * sources[:, 2] + 1.5 * rng.standard_normal(len(sources))
    rotation = np.linalg.qr(rng.standard_normal((4096, 4096), np.float32))[0]
    x = (sources / np.sqrt(5 + np.arange(4096, dtype=np.float32))) @ rotation + 2 * rotation[-1]
    start = time.process_time()
    found = probe_vectors(x, score, n_splits=splits, n_permutations=0)
    print(
        f"{time.process_time() - start:.0f} s of CPU; R² {found.ridge.r2:.3f} of a possible 0.735"
        f" at α {found.ridge.alpha:.3g}; F1 {found.logistic.f1:.3f} at C {found.logistic.c:.3g}"
    )


if __name__ == "__main__":
    main()
