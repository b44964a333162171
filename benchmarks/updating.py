"""How often `belief_like` is right: `python -m benchmarks.updating [--power] [--files NPZ ...]`.

Each case goes through `assess_cluster` at its defaults, but that AANet's training is cut short:
with positions, the verdict does not depend on the simplex.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from belief_lab import assess_cluster
from belief_lab.processes.hmm import mess3
from benchmarks import fresh

QUICK = {"aanet.steps": 10, "aanet.final_restarts": 1, "aanet.rows": 500}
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


def verdicts(cases: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    return [assess_cluster(**case, settings=QUICK) for case in cases]


def row(family: str, found: list[dict[str, Any]]) -> str:
    """The verdicts, the Ks, and the claims that were not shown."""
    said = Counter(entry["belief_like"] for entry in found)
    ks = sorted({entry["n_vertices"] for entry in found})
    missed = Counter(n for e in found for n, c in e["dynamics"].items() if not c["passed"])
    cells = [family, said[True], said[None], said[False], ", ".join(map(str, ks))]
    return f"| {' | '.join(map(str, cells))} | {', '.join(f'{n} {k}' for n, k in missed.items())} |"


def power(seeds: range) -> None:
    print(
        f"| Own token | Of the targets | {' | '.join(f'{LENGTH * n:,} rows' for n in DOCUMENTS)} |"
    )
    for accuracy, share in WEAKNESSES:
        found = [verdicts(planted_belief(n, accuracy, share, s) for s in seeds) for n in DOCUMENTS]
        hits = [str(sum(bool(entry["belief_like"]) for entry in own)) for own in found]
        print(f"| {accuracy:.0%} | {share:.1%} | {' | '.join(hits)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--power", action="store_true", help="how weak a belief is still found")
    parser.add_argument("--files", type=Path, nargs="+", help="your own, named FAMILY-SEED.npz")
    options = parser.parse_args()
    seeds, files = range(options.seeds), defaultdict(list)
    if options.power:
        power(seeds)
        return
    print("| Family | Belief-like | No verdict | Not belief-like | K | Claims not shown |")
    for file in options.files or []:
        files[file.stem.rpartition("-")[0]].append(file)
    for family, paths in files.items():
        print(row(family, verdicts(dict(np.load(path)) for path in paths)), flush=True)
    for name in [] if files else [*fresh.BELIEFS, *fresh.RIVALS]:
        label = f"{name} ({'belief' if name in fresh.BELIEFS else 'rival'})"
        print(row(label, verdicts(fresh.arrays(name, seed) for seed in seeds)), flush=True)


if __name__ == "__main__":
    main()
