"""How often `mixture` is right: `python -m benchmarks.calibration [--power] [--files NPZ ...]`.

Planted clusters get the `arrays` config's fit and tests at its defaults, with several in each
bank to save time. Files go through that config itself.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from belief_lab.api import assess_cluster
from belief_lab.runs.stages import Job
from belief_lab.runs.store import plain
from belief_lab.stats.archetypes import Frame
from belief_lab.stats.splits import Split, assign_splits
from belief_lab.studies.geometry.analysis_settings import (
    AanetSettings,
    TestSettings,
    VerdictSettings,
)
from belief_lab.studies.geometry.maths.diagnostics import published_test
from belief_lab.studies.geometry.maths.evidence import Evidence
from belief_lab.studies.geometry.maths.verdict import decide_mixtures, run_controls
from belief_lab.studies.geometry.stages import archetypes
from benchmarks.planted import FAMILIES, MIXTURES, plant

DOCUMENTS, NOISES = (100, 400), (1, 2, 3, 5)
ROW_ARRAYS = ("latents", "targets", "groups", "tokens")


def gather_evidence(
    clusters: dict[str, dict[str, np.ndarray]], settings: AanetSettings
) -> dict[str, Evidence]:
    features, held_out = {}, {}
    for name, given in clusters.items():
        order = np.random.default_rng(0).permutation(len(given["groups"]))
        latents, targets, groups, tokens = (given[key][order] for key in ROW_ARRAYS)
        active = latents.any(1)
        split = np.where(active, assign_splits(groups, 0), -1)
        fit, select = latents[split == Split.FIT], latents[split == Split.SELECT]
        frame, held = Frame.fit(fit, given["decoder"]), split > Split.FIT
        features[name] = archetypes.SplitFeatures(fit, select, frame, active.mean())
        held_out[name] = {
            "features": latents[held].astype(float),
            "targets": targets[held].astype(float),
            "documents": groups[held],
            "train": split[held] == Split.SELECT,
            "tokens": tokens[held],
            "active_share": active.mean(),
        }
    ks = {n: s.elbow.k for n, s in archetypes.search(Job(), features, settings, "search").items()}
    fits = archetypes.refit(Job(), features, ks, settings, "refit")
    return {name: Evidence(fits[name][0], **held_out[name]) for name in clusters}


def assess_planted(family: str, seeds: range, **sizes: Any) -> list[dict[str, Any]]:
    planted = {f"{family} {seed}": plant(family, seed, **sizes) for seed in seeds}
    found, least = [], VerdictSettings()
    for seed, evidence in zip(
        seeds, gather_evidence(planted, AanetSettings()).values(), strict=True
    ):
        controls = run_controls(evidence, least, np.random.default_rng(seed))
        [verdict] = decide_mixtures([controls], least.alpha)
        about = {"n_vertices": evidence.k, "published": published_test(evidence, TestSettings())}
        found.append(plain(about | {"controls": controls, "mixture": verdict.holds}))
    return found


def row(family: str, found: Sequence[dict[str, Any]]) -> str:
    """Runs, published passes, mixtures with their K, and the controls that fail."""
    ks = [entry["n_vertices"] for entry in found if entry["mixture"]]
    by_k = ", ".join(f"{ks.count(k)} with K = {k}" for k in sorted(set(ks))) or "0"
    failures = Counter(n for e in found for n, c in e["controls"].items() if c["passed"] is False)
    failing = [f"{name} {count}" for name, count in failures.most_common()]
    published = sum(bool(entry["published"]["passed"]) for entry in found)
    return f"| {family} | {len(found)} | {published} | {by_k} | {', '.join(failing)} |"


def power(seeds: range) -> None:
    """How often a planted triangle is found, by rows and by the share of variance it explains."""
    shares = " | ".join(f"{1 / (1 + noise**2):.1%}" for noise in NOISES)
    print(f"| Rows | {shares} |\n|{' --- |' * (1 + len(NOISES))}")
    for documents in DOCUMENTS:
        cells = []
        for noise in NOISES:
            found = assess_planted("triangle", seeds, documents=documents, noise=noise)
            hits = sum(bool(e["mixture"]) and e["n_vertices"] == 3 for e in found)
            cells.append(f"{hits} of {len(seeds)}")
        print(f"| {20 * documents:,} | {' | '.join(cells)} |", flush=True)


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
    print("| Family | Runs | Published test passes | Mixture | Runs that fail each control |")
    print("| --- | --- | --- | --- | --- |")
    files = defaultdict(list)
    for file in options.files or []:
        files[file.stem.rpartition("-")[0]].append(file)
    for family, paths in files.items():
        print(row(family, [assess_cluster(**np.load(path)) for path in paths]), flush=True)
    for family in [] if files else FAMILIES:
        name = f"{family} (a mixture of {MIXTURES[family][0]})" if family in MIXTURES else family
        print(row(name, assess_planted(family, seeds)), flush=True)


if __name__ == "__main__":
    main()
