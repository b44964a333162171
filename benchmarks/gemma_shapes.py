"""Clustering and the AANet search at Gemma's shapes: `python -m benchmarks.gemma_shapes`.

The decoder and latents are synthetic. Each stage runs in a fresh process, whose peak is reported.
"""

import argparse
import resource
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.sparse import csr_array

from belief_lab.datamodules.rows import Activations, RowIndex, Rows, Tokens
from belief_lab.language.saes import Decoder, Sae
from belief_lab.runs.folder import Run
from belief_lab.runs.launch import Launcher
from belief_lab.runs.limits import GB
from belief_lab.runs.stages import Job, stage
from belief_lab.stats.splits import assign_splits
from belief_lab.studies import load_config
from belief_lab.studies.geometry.planning import search_bytes
from belief_lab.studies.geometry.settings import GeometryConfig
from belief_lab.studies.geometry.stages.proposals import cluster_latents
from belief_lab.studies.geometry.stages.simplices import search_simplices
from benchmarks.proposals import WithoutNulls

LATENTS, WIDTH, ACTIVE, CLUSTERS = 16_384, 3584, 68, 768
SHARDS, SHARD_ROWS = 8, 32_768


class Synthetic(Tokens, Activations, Sae):
    """One stage in the place of three."""


@stage("synthetic")
def synthesise(job: Job, out: Synthetic) -> None:
    """Decoder rows near 768 subspaces of rank 4, and latents that fire at random."""
    rng = job.rng()
    decoder = rng.standard_normal((LATENTS, WIDTH), np.float32)
    for rows in np.array_split(rng.permutation(LATENTS), CLUSTERS):
        decoder[rows] += rng.normal(size=(len(rows), 4)) @ rng.normal(size=(4, WIDTH)) / 2
    out.decoder.write(Decoder(decoder, np.zeros(WIDTH)))
    for shard in range(SHARDS):
        row = np.arange(SHARD_ROWS)
        documents = (shard * SHARD_ROWS + row) // 256
        splits = assign_splits(documents, job.seed)
        index = RowIndex(0 * row + shard, row, row, row, row, documents, splits)
        out.index(shard).write(index)
        places = row.repeat(ACTIVE), rng.integers(LATENTS, size=SHARD_ROWS * ACTIVE)
        values = rng.standard_exponential(SHARD_ROWS * ACTIVE, np.float32)
        out.latents(shard).write(csr_array((values, places), shape=(SHARD_ROWS, LATENTS)))


def _clusters(config: GeometryConfig) -> tuple[Run, WithoutNulls]:
    run = Run(config, Launcher(Path(str(config.output_dir))))
    stored = run.stage(synthesise)
    rows, settings = Rows(stored, stored), replace(config.clustering, clusters=[CLUSTERS])
    found = run.stage(cluster_latents, rows=rows, sae=stored, settings=settings)
    return run, WithoutNulls(rows, stored, [found])


def cluster(config: GeometryConfig) -> str:
    seconds = _clusters(config)[0].timings["k_subspaces"]
    return f"Clustering: {seconds:.0f} s, peak {_peak():.2f} GB"


def search(config: GeometryConfig) -> str:
    run, proposals = _clusters(config)
    ids = [proposal.id for proposal in proposals.listing()]
    found = run.stage(search_simplices, proposals=proposals, ids=ids, settings=config.aanet).read()
    networks = sum(len(each.penalty) for each in found.values() if not isinstance(each, str))
    return (
        f"{networks:,} networks, {config.aanet.steps} steps: {run.timings['aanet_search']:.0f} s,"
        f" peak {_peak():.2f} GB against a stated {search_bytes(config, WIDTH) / GB:.1f} GB"
    )


def _peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / GB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", default="20", help="memory does not depend on them")
    steps = parser.parse_args().steps
    with TemporaryDirectory() as folder:
        config = load_config("gemma2_9b", ["--output_dir", folder, "--aanet.steps", steps])
        assert isinstance(config, GeometryConfig)
        tasks: list[Callable[[GeometryConfig], str]] = [cluster, search]
        for task in tasks:
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                print(pool.submit(task, config).result(), flush=True)


if __name__ == "__main__":
    main()
