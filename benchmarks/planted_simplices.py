"""Does AANet find a planted simplex? `python -m benchmarks.planted_simplices`."""

import argparse

import numpy as np

from belief_lab.runs.stages import Job
from belief_lab.stats.archetypes import Frame
from belief_lab.stats.simplex import regular_simplex, vertex_errors
from belief_lab.studies.geometry.analysis_settings import AanetSettings
from belief_lab.studies.geometry.stages import archetypes

ROWS, SELECT_ROWS, WIDTH, NOISE = 4000, 1000, 24, 0.01


def plant(k: int, curved: bool, concentration: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Points (rows, width) and their vertices. A curved simplex lies on a paraboloid."""
    rng = np.random.default_rng([seed, k, curved])
    corners = regular_simplex(k) + rng.normal(0, 0.1, (k, k - 1))
    flat = np.r_[rng.dirichlet(np.full(k, concentration), ROWS + SELECT_ROWS), np.eye(k)] @ corners
    lifted = np.c_[flat, 0.5 * curved * np.square(flat).sum(1)]
    points = lifted @ np.linalg.qr(rng.normal(size=(WIDTH, k)))[0].T
    return points[:-k] + rng.normal(0, NOISE, points[:-k].shape), points[-k:]


def trial(k: int, curved: bool, concentration: float, seeds: range) -> list[tuple[int, float]]:
    """For each seed: the K that was found, and the worst vertex's error in edges."""
    planted = {str(seed): plant(k, curved, concentration, seed) for seed in seeds}
    features = {
        name: archetypes.SplitFeatures(x[:ROWS], x[ROWS:], Frame.fit(x[:ROWS], np.eye(WIDTH)), 1.0)
        for name, (x, _) in planted.items()
    }
    found = archetypes.search(Job(), features, AanetSettings(), "search")
    ks = {name: search.elbow.k for name, search in found.items()}
    fits = archetypes.refit(Job(), features, ks, AanetSettings(), "refit")
    return [
        (ks[name], vertex_errors(simplex.features(np.eye(ks[name])), planted[name][1]).max())
        for name, (simplex, _) in fits.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--concentration", type=float, default=0.5, help="of the Dirichlet")
    options = parser.parse_args()
    print("| K | shape | right K, vertices within 10% | worst vertex, median |\n|---|---|---|---|")
    for k in range(2, 6):
        for curved in (False, True):
            found, errors = np.array(
                trial(k, curved, options.concentration, range(options.seeds))
            ).T
            right = f"{((found == k) & (errors <= 0.1)).sum()} of {options.seeds}"
            shape = "curved" if curved else "linear"
            print(f"| {k} | {shape} | {right} | {np.median(errors):.1%} |", flush=True)


if __name__ == "__main__":
    main()
