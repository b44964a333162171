"""How often `belief_like` is right: `python -m benchmarks.updating [--power] [--files NPZ ...]`.

Each case gets the claims that `assess_cluster` gives it at its defaults. No simplex is fitted,
since the verdict does not depend on one.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from belief_lab.datamodules.cluster_file import checked_cluster
from belief_lab.processes.hmm import mess3
from belief_lab.states.verdict import decide_belief
from belief_lab.stats.claims import Claim
from belief_lab.studies.geometry.given_cluster import GivenCluster
from belief_lab.studies.geometry.settings import GeometryConfig
from benchmarks import fresh

CONFIG = GeometryConfig()
LENGTH, TARGETS = 20, 20
DOCUMENTS = (120, 400, 1500)
WEAKNESSES = [(0.7, 0.5), (0.5, 0.5), (0.42, 0.5), (0.7, 0.02), (0.7, 0.005), (0.7, 0.001)]
"""How often a state emits its own token of three, and the share of the targets that it drives."""


def planted_belief(documents: int, accuracy: float, share: float, seed: int) -> dict[str, Any]:
    """The exact belief over three sticky states, read by noisy latents."""
    rng, hmm = np.random.default_rng(seed), mess3(0.05, accuracy)
    tokens = hmm.sample(documents, LENGTH, rng)
    state = hmm.beliefs(tokens).reshape(-1, 3)
    state = (state - 1 / 3) / state.std()
    signal = state @ rng.normal(size=(3, TARGETS))
    noise = rng.normal(size=signal.shape)
    groups, positions = np.indices(tokens.shape).reshape(2, -1)
    return {
        "latents": state + 0.05 * rng.normal(size=state.shape),
        "decoder": np.eye(3),
        "targets": np.sqrt(share) * signal / signal.std() + np.sqrt(1 - share) * noise,
        "groups": groups,
        "tokens": tokens.ravel(),
        "positions": positions,
    }


def claims_of(cases: Iterable[dict[str, Any]]) -> list[dict[str, Claim]]:
    return [GivenCluster(checked_cluster(case), CONFIG).updating().claims for case in cases]


def verdicts(found: list[dict[str, Claim]]) -> Counter[bool | None]:
    return Counter(decide_belief(claims, CONFIG.verdict).holds for claims in found)


def row(family: str, found: list[dict[str, Claim]]) -> str:
    """The verdicts, and the claims that were not shown."""
    said = verdicts(found)
    missed = Counter(name for claims in found for name in claims if not claims[name].passed)
    listed = ", ".join(f"{name} {count}" for name, count in missed.items())
    return f"| {family} | {said[True]} | {said[None]} | {said[False]} | {listed} |"


def power(seeds: range) -> None:
    print(
        f"| Own token | Of the targets | {' | '.join(f'{LENGTH * n:,} rows' for n in DOCUMENTS)} |"
    )
    for accuracy, share in WEAKNESSES:
        found = [claims_of(planted_belief(n, accuracy, share, s) for s in seeds) for n in DOCUMENTS]
        hits = [str(verdicts(claims)[True]) for claims in found]
        print(f"| {accuracy:.0%} | {share:.1%} | {' | '.join(hits)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first_seed", type=int, default=0)
    parser.add_argument("--power", action="store_true", help="how weak a belief is still found")
    parser.add_argument("--files", type=Path, nargs="+", help="your own, named FAMILY-SEED.npz")
    options = parser.parse_args()
    seeds, files = range(options.first_seed, options.first_seed + options.seeds), defaultdict(list)
    if options.power:
        power(seeds)
        return
    print("| Family | Belief-like | No verdict | Not belief-like | Claims not shown |")
    for file in options.files or []:
        files[file.stem.rpartition("-")[0]].append(file)
    for family, paths in files.items():
        print(row(family, claims_of(dict(np.load(path)) for path in paths)), flush=True)
    for name in [] if files else [*fresh.BELIEFS, *fresh.RIVALS]:
        label = f"{name} ({'belief' if name in fresh.BELIEFS else 'rival'})"
        print(row(label, claims_of(fresh.arrays(name, seed) for seed in seeds)), flush=True)


if __name__ == "__main__":
    main()
