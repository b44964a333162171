"""How often the verdict is right: `python -m benchmarks.calibration [--power] [--files NPZ ...]`.

Every cluster goes through the `arrays` config with its defaults.
"""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from belief_lab.api import assess_cluster
from benchmarks.planted import FAMILIES, MIXTURES, plant

DOCUMENTS, NOISES = (100, 400), (1, 3, 5, 8)


def row(family: str, found: Sequence[dict[str, Any]]) -> str:
    """Runs, published passes, belief-like verdicts with their K, and the controls that fail."""
    ks = [entry["n_vertices"] for entry in found if entry["belief_like"]]
    by_k = ", ".join(f"{ks.count(k)} with K = {k}" for k in sorted(set(ks))) or "0"
    failing = [
        name
        for name in found[0]["controls"]
        if 2 * sum(entry["controls"][name]["passed"] is False for entry in found) > len(found)
    ]
    published = sum(bool(entry["published"]["passed"]) for entry in found)
    return f"| {family} | {len(found)} | {published} | {by_k} | {', '.join(failing)} |"


def power(seeds: range) -> None:
    """How often a planted triangle is found, by rows and by the share of variance it explains."""
    shares = " | ".join(f"{1 / (1 + noise**2):.1%}" for noise in NOISES)
    print(f"| Rows | {shares} |\n|{' --- |' * (1 + len(NOISES))}")
    for documents in DOCUMENTS:
        cells = []
        for noise in NOISES:
            found = [assess_cluster(**_planted("triangle", s, documents, noise)) for s in seeds]
            hits = sum(bool(e["belief_like"]) and e["n_vertices"] == 3 for e in found)
            cells.append(f"{hits} of {len(seeds)}")
        print(f"| {20 * documents:,} | {' | '.join(cells)} |", flush=True)


def _planted(family: str, seed: int, documents: int = 200, noise: float = 1) -> dict[str, Any]:
    return plant(family, seed, documents, noise=noise)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--power", action="store_true", help="the power curve")
    parser.add_argument("--files", type=Path, nargs="+", help="your own, named FAMILY-SEED.npz")
    options = parser.parse_args()
    seeds = range(options.seeds)
    if options.power:
        power(seeds)
        return
    print("| Family | Runs | Published test passes | Belief-like | Mostly fails |")
    print("| --- | --- | --- | --- | --- |")
    files = defaultdict(list)
    for file in options.files or []:
        files[file.stem.rpartition("-")[0]].append(file)
    for family, paths in files.items():
        print(row(family, [assess_cluster(**np.load(path)) for path in paths]), flush=True)
    for family in [] if files else FAMILIES:
        name = f"{family} (a mixture of {MIXTURES[family][0]})" if family in MIXTURES else family
        print(row(name, [assess_cluster(**_planted(family, seed)) for seed in seeds]), flush=True)


if __name__ == "__main__":
    main()
