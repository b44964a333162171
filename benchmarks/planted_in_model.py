"""The weakest mixture that the whole search finds in a real model's activations.

    python -m benchmarks.planted_in_model --shares 0.02 0.005 --config gpt2 --data.path corpus/

A triangle, Dirichlet(½) on every row, is added along random directions of the stored residuals.
The SAE, both proposal methods and the AANet search then run afresh. A linear function of the
triangle is added to each tested candidate's real targets. Other options go to the config; give
an earlier run's `--cache_dir` to reuse its activations.
"""

import argparse
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from belief_lab.datamodules.rows import RowIndex, Rows, shard_file
from belief_lab.datamodules.samples import Sample
from belief_lab.geometry.simplex import regular_simplex
from belief_lab.pipelines.geometry import fit_leading
from belief_lab.pipelines.geometry.assessment import assess, conclude
from belief_lab.pipelines.geometry.dictionary import train_sae
from belief_lab.pipelines.geometry.extraction import encode_rows
from belief_lab.pipelines.geometry.subjects import propose, proposing_methods
from belief_lab.pipelines.geometry.targets import Tested, compute_targets, read_outputs, sample_rows
from belief_lab.runs.folder import Run, open_folder
from belief_lab.runs.stages import Job, Source, Stage, stage
from belief_lab.runs.store import write_arrays
from belief_lab.settings.geometry import GeometryConfig
from belief_lab.settings.parse import load_config
from belief_lab.stats.regression import held_out_r2
from belief_lab.stats.splits import Split
from benchmarks.proposals import WithoutNulls

TARGET_SHARES = (0.2, 0.1, 0.05, 0.025)


def triangle(rows: Rows, index: RowIndex) -> np.ndarray:
    """Each row's point in the plane: (rows, 2), centred and of variance 1 in all."""
    weights = np.empty((len(index), 3))
    for shard in np.unique(index.shard):
        mine, size = index.shard == shard, rows.chunks(shard)["tokens"].shape
        table = np.random.default_rng(shard).dirichlet(np.full(3, 0.5), size)
        weights[mine] = table[index.chunk[mine], index.position[mine]]
    return weights @ regular_simplex(3) / np.sqrt(0.4)


def added(values: np.ndarray, plane: np.ndarray, share: float, job: Job) -> np.ndarray:
    """`values` with the plane added along two random directions, as `share` of the variance."""
    directions = np.linalg.qr(job.rng("directions").normal(size=(values.shape[1], 2)))[0].T
    size = np.sqrt(values.var(0).sum() * share / (1 - share))
    return (values + size * plane @ directions).astype(np.float32)


@stage("planted_activations", version=1)
def plant_rows(job: Job, *, rows: Rows, share: float) -> None:
    for shard in rows.shards:
        shutil.copy(shard_file(rows.activations.path, "rows", shard), job.path)
        dense = added(rows.dense(shard), triangle(rows, rows.index(shard)), share, job)
        write_arrays(shard_file(job.path, "dense", shard), {"activations": dense})


@stage("planted_targets", version=1)
def plant_targets(job: Job, *, rows: Rows, tested: Tested, targets: Stage, share: float) -> None:
    for name in tested.ids:
        real, plane = targets.arrays(name), triangle(rows, tested.sample(name).index)
        changed = {"targets": added(real["targets"], plane, share, job)} if real else {}
        write_arrays(job.path / f"{name}.safetensors", real | changed)


@stage("held_out_rows", version=1)
def list_held_out(job: Job, *, rows: Rows) -> None:
    """So that the model's outputs are read once, whichever rows each search goes on to test."""
    index = RowIndex.concatenate(map(rows.index, rows.shards))
    index = index[index.split != Split.FIT]
    write_arrays(job.path / "all.safetensors", Sample(np.zeros((len(index), 1)), index, 1).arrays())


def search(config: GeometryConfig, run: Run, source: Source, real: Rows, share: float) -> str:
    """A row of the table: the method that finds the triangle, at each strength in the targets."""
    model: dict[str, Any] = {"source": source, "gpus": config.model.gpus}
    everything, site = run.stage(list_held_out, rows=real), config.model.site
    held_out = Tested(["all"], everything, everything)
    outputs = run.stage(read_outputs, **model, site=site, rows=real, tested=held_out)

    dense = Rows(real.tokens, run.stage(plant_rows, rows=real, share=share))
    sae = run.stage(train_sae, rows=dense, settings=config.sae.training, source=source, site=site)
    rows = Rows(dense.tokens, dense.activations, run.stage(encode_rows, rows=dense, sae=sae))
    proposals = WithoutNulls(rows, sae, proposing_methods(config, run, rows, sae))
    _, entries, fits = fit_leading(config, run, proposals)
    ids = [entry["id"] for entry in entries]
    samples = run.stage(sample_rows, rows=rows, fits=fits, ids=ids, most=config.tests.rows)
    tested = Tested(ids, fits, samples)
    given: dict[str, Any] = {"tested": tested, "settings": config.tests}
    targets = run.stage(compute_targets, **model, **given, outputs=outputs)

    def follows(name: str) -> float:
        sample = tested.sample(name)
        weights = tested.fitted(name).simplex.weights(sample.features)
        return held_out_r2(weights, triangle(rows, sample.index), sample.index.split != Split.TEST)

    best = max(ids, key=follows)
    cells = []
    for strength in TARGET_SHARES:
        changed = run.stage(
            plant_targets, rows=rows, tested=tested, targets=targets, share=strength
        )
        tests = run.stage(assess, **given, targets=changed, verdict=config.verdict)
        entry = conclude(entries, tests, config.verdict.alpha)[ids.index(best)]
        found = entry["belief_like"] and entry["n_vertices"] == 3 and follows(best) > 0.5
        cells.append("found" if found else "no")
    return f"| {share:.1%} | {best}, R² {follows(best):.2f} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--config", default="gpt2")
    parser.add_argument("--shares", type=float, nargs="+", default=[0.02, 0.01, 0.005])
    options, arguments = parser.parse_known_args()
    config = load_config(options.config, ["--output_dir=checkpoints/planted", *arguments])
    assert isinstance(config, GeometryConfig)
    with open_folder(Path(str(config.output_dir))) as launcher:
        run = Run(config, launcher)
        subject = propose(config, run)[0]
        assert subject.source
        table = [search(config, run, subject.source, subject.rows, s) for s in options.shares]
    heads = " | ".join(f"{share:.1%} of targets" for share in TARGET_SHARES)
    print(f"| Of residuals | Nearest tested candidate | {heads} |", *table, sep="\n")


if __name__ == "__main__":
    main()
