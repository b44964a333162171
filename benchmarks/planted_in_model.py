"""The weakest mixture that the whole search finds in a real model's activations.

    python -m benchmarks.planted_in_model --shares 0.02 0.005 --config gpt2 --data.path corpus/

A triangle, Dirichlet(½) on every row, is added along random directions of the stored residuals.
The SAE, both proposal methods and the AANet search then run afresh. A linear function of the
triangle is added to each tested candidate's real targets. Other options go to the config; give
an earlier run's `--cache_dir` to reuse its activations.
"""

import argparse
from dataclasses import replace

import numpy as np

from belief_lab.datamodules.rows import Activations, RowIndex, Rows
from belief_lab.datamodules.samples import Sample
from belief_lab.geometry.simplex import regular_simplex
from belief_lab.geometry.verdict import decide
from belief_lab.language.models import ModelSource
from belief_lab.runs.folder import Run, open_folder
from belief_lab.runs.stages import Job, stage
from belief_lab.stats.regression import held_out_r2
from belief_lab.stats.splits import Split
from belief_lab.steps.activations import encode_rows
from belief_lab.steps.dictionary import train_sae
from belief_lab.studies import load_config
from belief_lab.studies.geometry.assessment import assess
from belief_lab.studies.geometry.methods import propose
from belief_lab.studies.geometry.ranking import fit_leading
from belief_lab.studies.geometry.settings import GeometryConfig
from belief_lab.studies.geometry.simplices import Fits
from belief_lab.studies.geometry.subjects.text import TextModel
from belief_lab.studies.geometry.targets import (
    Samples,
    Targets,
    Tested,
    compute_targets,
    read_outputs,
    sample_rows,
)
from benchmarks.proposals import WithoutNulls

BY_SHAPE = ["--tests.screen=false", "--aanet.vertices=elbow", "--slow.enabled=false"]
BY_SHAPE += ["--tests.candidates=10", "--output_dir=checkpoints/planted"]
TARGET_SHARES = (0.2, 0.1, 0.05, 0.025)


def triangle(rows: Rows, index: RowIndex) -> np.ndarray:
    """Each row's point in the plane: (rows, 2), centred and of variance 1 in all."""
    weights = np.empty((len(index), 3))
    for shard in np.unique(index.shard):
        mine, size = index.shard == shard, rows.chunks(shard).tokens.shape
        table = np.random.default_rng(shard).dirichlet(np.full(3, 0.5), size)
        weights[mine] = table[index.chunk[mine], index.position[mine]]
    return weights @ regular_simplex(3) / np.sqrt(0.4)


def added(values: np.ndarray, plane: np.ndarray, share: float, job: Job) -> np.ndarray:
    """`values` with the plane added along two random directions, as `share` of the variance."""
    directions = np.linalg.qr(job.rng("directions").normal(size=(values.shape[1], 2)))[0].T
    size = np.sqrt(values.var(0).sum() * share / (1 - share))
    return (values + size * plane @ directions).astype(np.float32)


@stage("planted_activations")
def plant_rows(job: Job, out: Activations, *, rows: Rows, share: float) -> None:
    for shard in rows.shards:
        index = rows.index(shard)
        out.index(shard).write(index)
        out.dense(shard).write(added(rows.dense(shard), triangle(rows, index), share, job))


@stage("planted_targets")
def plant_targets(job: Job, out: Targets, *, tested: Tested, real: Targets, share: float) -> None:
    for name in tested.ids:
        given, plane = real.file(name).read(), triangle(tested.rows, tested.sample(name).index)
        changed = added(given.targets, plane, share, job) if len(plane) else given.targets
        out.file(name).write(replace(given, targets=changed))


@stage("held_out_rows")
def list_held_out(job: Job, out: Samples, *, rows: Rows) -> None:
    """So that the model's outputs are read once, whichever rows each search goes on to test."""
    index = RowIndex.concatenate(map(rows.index, rows.shards))
    index = index[index.split != Split.FIT]
    out.file("all").write(Sample(np.zeros((len(index), 1)), index, 1))


def search(config: GeometryConfig, run: Run, source: ModelSource, real: Rows, share: float) -> str:
    """A row of the table: the method that finds the triangle, at each strength in the targets."""
    everything, site = run.stage(list_held_out, rows=real), config.model.hook
    held_out = Tested(["all"], real, Fits(everything.path), everything, config.tests)
    outputs = run.stage(read_outputs, source=source, site=site, tested=held_out)

    dense = Rows(real.tokens, run.stage(plant_rows, rows=real, share=share))
    sae = run.stage(train_sae, rows=dense, settings=config.sae.training, source=source, site=site)
    rows = replace(dense, latents=run.stage(encode_rows, rows=dense, sae=sae))
    proposals = WithoutNulls(rows, sae, propose(config, run, rows, sae).methods)
    _, entries, fits = fit_leading(config, run, proposals)
    ids = [entry.proposal.id for entry in entries]
    samples = run.stage(sample_rows, rows=rows, fits=fits, ids=ids, most=config.tests.rows)
    tested = Tested(ids, rows, fits, samples, config.tests)
    targets = run.stage(compute_targets, source=source, outputs=outputs, tested=tested)

    def follows(name: str) -> float:
        sample = tested.sample(name)
        weights = tested.fitted(name).simplex.weights(sample.features)
        return held_out_r2(weights, triangle(rows, sample.index), sample.index.split != Split.TEST)

    best = max(ids, key=follows)
    cells = []
    for strength in TARGET_SHARES:
        changed = run.stage(plant_targets, tested=tested, real=targets, share=strength)
        tests = run.stage(assess, tested=tested, targets=changed, verdict=config.verdict)
        shapes = decide([tests.file(name).read()[0].controls for name in ids], config.verdict.alpha)
        place = ids.index(best)
        found = shapes[place].holds and entries[place].n_vertices == 3 and follows(best) > 0.5
        cells.append("found" if found else "no")
    return f"| {share:.1%} | {best}, R² {follows(best):.2f} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--config", default="gpt2")
    parser.add_argument("--shares", type=float, nargs="+", default=[0.02, 0.01, 0.005])
    options, arguments = parser.parse_known_args()
    config = load_config(options.config, [*BY_SHAPE, *arguments])
    assert isinstance(config, GeometryConfig)
    with open_folder(config.folder) as launcher:
        run = Run(config, launcher)
        subject = TextModel(config)
        rows = subject.propose(run)[0].rows
        table = [search(config, run, subject.source, rows, s) for s in options.shares]
    heads = " | ".join(f"{share:.1%} of targets" for share in TARGET_SHARES)
    print(f"| Of residuals | Nearest tested candidate | {heads} |", *table, sep="\n")


if __name__ == "__main__":
    main()
