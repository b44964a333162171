"""A user's own cluster, stored as rows and one candidate so that later stages need not know."""

from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from belief_lab.datamodules.cluster_file import read_cluster
from belief_lab.datamodules.rows import RowIndex, Rows, shard_file
from belief_lab.pipelines.geometry.extraction import write_latents
from belief_lab.pipelines.geometry.proposals import Proposals, entry, write_candidates
from belief_lab.pipelines.geometry.targets import Tested
from belief_lab.runs.folder import Run
from belief_lab.runs.stages import Job, Source, Stage, stage
from belief_lab.runs.store import digest, write_arrays, write_json
from belief_lab.stats.splits import Split, assign_splits

NAME = "cluster"


def given_cluster(run: Run, path: str) -> Proposals:
    file = Path(path).expanduser().resolve()
    stored = run.stage(store_cluster, file=Source(str(file), digest(file)))
    return Proposals(Rows(stored, stored), stored, [stored])


@stage("arrays", version=1)
def store_cluster(job: Job, *, file: Source) -> None:
    """Each row is its own chunk. What the file does not say of a row is −1."""
    given = read_cluster(file.location)
    rows, width = given.latents.shape
    unknown = np.full(rows, -1)
    index = RowIndex(
        shard=np.zeros(rows, int),
        chunk=np.arange(rows),
        position=unknown,
        token=unknown if given.tokens is None else given.tokens,
        previous=unknown,
        document=given.groups,
        split=assign_splits(given.groups, job.seed),
    )
    write_arrays(shard_file(job.path, "rows", 0), vars(index))
    write_latents(job, 0, csr_array(given.latents))
    write_arrays(job.path / "decoder.safetensors", {"decoder": given.decoder})
    write_arrays(job.path / "targets.safetensors", {"targets": given.targets})
    write_json(job.path / "summary.json", {"tokens": rows, "documents": given.groups.max() + 1})
    write_candidates(
        job, [entry(NAME, "given", False, width)], {NAME: {"latents": np.arange(width)}}
    )


@stage("given_targets", version=1, seeded=False)
def take_targets(job: Job, *, stored: Stage, tested: Tested, most: int) -> None:
    """The columns that vary most on the select rows."""
    given = stored.arrays("targets")["targets"]
    for name in tested.ids:
        index = tested.sample(name).index
        targets = given[index.chunk]
        columns = np.argsort(-targets[index.split == Split.SELECT].var(0), kind="stable")[:most]
        write_arrays(job.path / f"{name}.safetensors", {"targets": targets[:, columns]})
