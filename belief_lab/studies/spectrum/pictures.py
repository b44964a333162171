"""Stages that draw a representation: UMAP, and TensorBoard's embedding projector."""

import sys

import numpy as np

from belief_lab.runs import console
from belief_lab.runs.files import as_named_arrays
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.studies.spectrum.maths.maps import umap_coordinates
from belief_lab.studies.spectrum.settings import UmapSettings
from belief_lab.studies.spectrum.vectors import Splits, Vectors

PROJECTOR_ROWS = 2000


class Maps(Stage):
    file = as_named_arrays()


@stage("umap")
def draw_maps(job: Job, out: Maps, *, vectors: Vectors, settings: UmapSettings) -> None:
    x = vectors.whole()
    if "umap" not in sys.modules:
        console.say("UMAP compiles its code once for each installation, in about two minutes.")
    maps = {
        f"{dimensions}d": umap_coordinates(
            x, dimensions, neighbours=settings.neighbours, min_dist=settings.min_dist, seed=job.seed
        )
        for dimensions in (2, 3)
    }
    out.file.write(maps)


@stage("projector")
def log_projector(
    job: Job,
    out: Stage,
    *,
    vectors: Vectors,
    splits: Splits,
    names: list[str],
    tiers: list[str],
    tag: str,
) -> None:
    from torch.utils.tensorboard import SummaryWriter

    labels, _ = splits.read()
    rows = np.sort(job.rng("projector").permutation(len(names))[:PROJECTOR_ROWS])
    metadata = [  # tabs and line breaks would shift the projector's rows
        [" ".join(str(cell).split()) for cell in (names[n], labels.score[n], tiers[labels.tier[n]])]
        for n in rows
    ]
    with SummaryWriter(job.logs) as writer:
        writer.add_embedding(
            vectors.whole()[rows].astype(np.float64).round(5),
            metadata,
            tag=tag,
            metadata_header=["text", "score", "tier"],
        )
