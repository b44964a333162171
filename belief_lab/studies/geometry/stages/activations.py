"""Run the model over the chunks once, as far as the site, and store the rows."""

from typing import TYPE_CHECKING

import numpy as np

from belief_lab.datamodules.rows import Activations, Chunks, RowIndex, Rows, Tokens
from belief_lab.errors import require
from belief_lab.language.models import ModelSource, load_model
from belief_lab.language.reader import Model, Start
from belief_lab.language.saes import Sae, encode, load_sae
from belief_lab.language.sites import Site
from belief_lab.runs import console
from belief_lab.runs.files import File, as_array
from belief_lab.runs.stages import Job, stage
from belief_lab.states.tokens import HUGE_NORM
from belief_lab.stats.splits import Split

if TYPE_CHECKING:
    from torch import Tensor

left_out = as_array().each("left_out-{:05d}")
"""A dense shard's BOS and sink rows, which only a pass that resumes from the site needs."""


@stage("activations", parallel="shards", seeded=False, runs_model=True)
def extract(
    job: Job,
    out: Activations,
    *,
    source: ModelSource,
    tokens: Tokens,
    site: Site,
    sae: Sae | None = None,
    dense_tokens: int | None = None,
) -> None:
    """Given an SAE, write the latents too, and dense rows only for the first `dense_tokens`."""
    dense = len(tokens.shards) if dense_tokens is None else _first_shards(tokens, dense_tokens)

    def files(shard: int) -> list[File]:
        written: list[File] = [out.index(shard)]
        if shard < dense:
            written += [out.dense(shard), left_out(out, shard)]
        if sae:
            written.append(out.latents(shard))
        return written

    if not (shards := job.to_do(tokens.shards, files)):
        return
    encoder, has_bos = sae and load_sae(sae.path, job.device), bool(tokens.summary.read().bos)
    model = load_model(source, job)
    require(
        model.is_causal,
        f"{source.location} lets a position see later tokens; name a causal language model.",
    )
    for shard in console.track(shards, "reading the model"):
        chunks = tokens.chunks(shard).read()
        others = left_out(out, shard) if shard < dense else None
        activations, index = read_shard(model, chunks, site, shard, has_bos, others)
        if encoder is not None:
            out.latents(shard).write(encode(encoder, activations))
        if shard < dense:
            out.dense(shard).write(activations.cpu().numpy())
        out.index(shard).write(index)


@stage("latents", parallel="shards", seeded=False)
def encode_rows(job: Job, out: Activations, *, rows: Rows, sae: Sae) -> None:
    encoder = load_sae(sae.path, job.device)
    for shard in console.track(job.to_do(rows.shards, out.latents), "encoding"):
        out.latents(shard).write(encode(encoder, rows.dense(shard)))


def read_shard(
    model: Model, chunks: Chunks, site: Site, shard: int, has_bos: bool, others: File | None = None
) -> tuple["Tensor", RowIndex]:
    """A shard's rows (rows, width) on the model's device, and their index.

    BOS and attention sinks go to `others`.
    """
    import torch

    chunk, position = np.nonzero(chunks.real)
    activations = torch.empty(len(chunk), model.width, device=model.device)
    for rows, [stream] in model.scan(chunks.tokens, [site], chunks.real):
        activations[rows] = stream
    norms = activations.norm(dim=1).cpu().numpy()
    broken = ~np.isfinite(norms)
    require(
        not broken.any(),
        f"The model gave NaN or overflowed on document {chunks.document[chunk[broken.argmax()]]}"
        f" at position {position[broken.argmax()]}; nothing of that shard was stored. Check its"
        " weights, or try --trainer.precision 32-true.",
    )
    kept = np.ones(len(norms), bool)
    if has_bos:
        kept = (position > 0) & (norms <= HUGE_NORM * np.median(norms[position > 0]))
    if chunks.skipped is not None:
        kept &= ~chunks.skipped[chunk, position]
    if others:
        others.write(activations[~kept].cpu().numpy())
    chunk, position, tokens = chunk[kept], position[kept], chunks.tokens
    previous = np.where(position > 0, tokens[chunk, position - 1], -1)
    columns = [chunk, position, tokens[chunk, position], previous, chunks.document[chunk]]
    table = np.array([np.full(len(chunk), shard), *columns, chunks.split[chunk]], np.int32)
    return activations[kept], RowIndex(*table)


def stored_start(rows: Rows, site: Site, shard: int) -> Start | None:
    """Where the model can resume on a shard's chunks; None if its dense rows were not kept."""
    if not (file := left_out(rows.activations, shard)).path.exists():
        return None
    index, others = rows.index(shard), rows.chunks(shard).real
    numbers = np.zeros(others.shape, np.int64)
    others[index.chunk, index.position] = False
    numbers[index.chunk, index.position] = np.arange(len(index))
    numbers[others] = len(index) + np.arange(others.sum())
    return Start(site, np.concatenate([rows.dense(shard), file.read()]), numbers)


def _first_shards(tokens: Tokens, wanted: int) -> int:
    """How many shards it takes to hold so many tokens, and some of every split."""
    splits = set()
    for shard in tokens.shards:
        chunks = tokens.chunks(shard).read()
        wanted -= int(chunks.length.sum())
        splits.update(chunks.split.tolist())
        if wanted <= 0 and len(splits) == len(Split):
            return shard + 1
    return len(tokens.shards)
