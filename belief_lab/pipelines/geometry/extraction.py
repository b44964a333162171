"""Run the model over the chunks once, as far as the site, and store the rows."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from belief_lab.datamodules.rows import Rows, count_shards, shard_file
from belief_lab.errors import require
from belief_lab.language.models import Model, load_model
from belief_lab.language.saes import encode, load_sae
from belief_lab.runs import console
from belief_lab.runs.stages import Job, Source, Stage, stage
from belief_lab.runs.store import is_whole, read_arrays, write_arrays
from belief_lab.stats.splits import Split

HUGE_NORM = 10
"""A row of text this many times longer than its shard's median is an attention sink."""
BATCH_TOKENS = {"cpu": 1024, "cuda": 8192}


@stage("activations", version=1, parallel="shards", seeded=False)
def extract(
    job: Job,
    *,
    source: Source,
    tokens: Stage,
    site: str,
    gpus: int,
    sae: Source | None = None,
    dense_tokens: int | None = None,
) -> None:
    """Given an SAE, write the latents too, and dense rows only for the first `dense_tokens`."""
    total, has_bos = count_shards(tokens.path, "chunks"), tokens.json("summary")["bos"]
    dense = total if dense_tokens is None else _first_shards(tokens, dense_tokens)

    def first_missing(shard: int) -> Path:
        kinds = ["rows", *["dense"] * (shard < dense), *["latents"] * (sae is not None)]
        files = [shard_file(job.path, kind, shard) for kind in kinds]
        return next((file for file in files if not is_whole(file)), files[0])

    if not (shards := job.to_do(range(total), first_missing)):
        return
    encoder = None if sae is None else load_sae(sae.location, job.device)
    model = load_model(source, job, gpus)
    for shard in console.track(shards, "reading the model"):
        chunks = read_arrays(shard_file(tokens.path, "chunks", shard))
        activations, index = read_shard(job, model, chunks, site, shard, has_bos)
        if encoder is not None:
            write_latents(job, shard, encode(encoder, activations))
        if shard < dense:
            write_arrays(shard_file(job.path, "dense", shard), {"activations": activations})
        write_arrays(shard_file(job.path, "rows", shard), index)


@stage("latents", version=1, parallel="shards", seeded=False)
def encode_rows(job: Job, *, rows: Rows, sae: Stage) -> None:
    encoder = load_sae(sae.path, job.device)
    shards = job.to_do(rows.shards, lambda shard: shard_file(job.path, "latents", shard))
    for shard in console.track(shards, "encoding"):
        write_latents(job, shard, encode(encoder, rows.dense(shard)))


def read_shard(
    job: Job, model: Model, chunks: dict[str, np.ndarray], site: str, shard: int, has_bos: bool
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """A shard's rows, (rows, width), and their index."""
    activations = read_chunks(model, chunks, site, BATCH_TOKENS[job.accelerator])
    kept, index = _keep(activations, chunks, shard, has_bos)
    return activations[kept], index


def read_chunks(
    model: Model, chunks: dict[str, np.ndarray], site: str, batch_tokens: int
) -> np.ndarray:
    """(positions, width) for each chunk's real positions in turn."""
    lengths = chunks["length"]
    starts = np.cumsum(lengths) - lengths
    activations = np.empty((lengths.sum(), model.width), np.float32)
    for batch in like_lengths(lengths, batch_tokens):
        longest = lengths[batch[0]]
        residuals = model.residuals(chunks["tokens"][batch, :longest], site).cpu().numpy()
        for start, length, values in zip(starts[batch], lengths[batch], residuals, strict=True):
            activations[start : start + length] = values[:length]
    return activations


def like_lengths(lengths: np.ndarray, batch_tokens: int) -> Iterator[np.ndarray]:
    """Batches of the chunks that are not empty, each led by its longest."""
    waiting = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    while len(waiting):
        batch, waiting = np.split(waiting, [max(1, batch_tokens // lengths[waiting[0]])])
        yield batch


def _keep(
    activations: np.ndarray, chunks: dict[str, np.ndarray], shard: int, has_bos: bool
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Which positions become rows, and their index with the counts of those left out."""
    tokens = chunks["tokens"]
    chunk, position = np.nonzero(np.arange(tokens.shape[1]) < chunks["length"][:, None])
    norms = np.sqrt(np.einsum("ij,ij->i", activations, activations))
    broken = ~np.isfinite(norms)
    require(
        not broken.any(),
        f"The model gave NaN or overflowed on document {chunks['document'][chunk[broken.argmax()]]}"
        f" at position {position[broken.argmax()]}; nothing of that shard was stored. Check its"
        " weights, or try --trainer.precision 32-true.",
    )
    bos = (position == 0) & has_bos
    huge = (norms > HUGE_NORM * np.median(norms[~bos])) & ~bos & has_bos
    kept = ~bos & ~huge
    chunk, position = chunk[kept], position[kept]
    index = {
        "shard": np.full(len(chunk), shard),
        "chunk": chunk,
        "position": position,
        "token": tokens[chunk, position],
        "previous": np.where(position > 0, tokens[chunk, position - 1], -1),
        "document": chunks["document"][chunk],
        "split": chunks["split"][chunk],
        "bos_rows": bos.sum(keepdims=True),
        "huge_norm_rows": huge.sum(keepdims=True),
    }
    return kept, {name: values.astype(np.int32) for name, values in index.items()}


def _first_shards(tokens: Stage, wanted: int) -> int:
    """How many shards it takes to hold so many tokens, and some of every split."""
    total, splits = count_shards(tokens.path, "chunks"), set()
    for shard in range(total):
        chunks = read_arrays(shard_file(tokens.path, "chunks", shard))
        wanted -= int(chunks["length"].sum())
        splits.update(chunks["split"].tolist())
        if wanted <= 0 and len(splits) == len(Split):
            return shard + 1
    return total


def write_latents(job: Job, shard: int, latents: csr_array) -> None:
    parts = {name: getattr(latents, name) for name in ("indptr", "indices", "data", "shape")}
    write_arrays(shard_file(job.path, "latents", shard), parts)
