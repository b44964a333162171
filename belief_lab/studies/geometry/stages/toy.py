"""Stages of a run on a known process: its sequences, and the untrained network."""

import numpy as np

from belief_lab.datamodules.rows import Chunks, TokenCounts, Tokens
from belief_lab.processes.product import Process
from belief_lab.runs.stages import Job, stage
from belief_lab.settings.process import TransformerSettings
from belief_lab.stats.splits import assign_splits
from belief_lab.steps.corpus import Chunking
from belief_lab.steps.toy import Toy, architecture_of


@stage("untrained_transformer")
def initialise_transformer(
    job: Job, out: Toy, *, process: Process, settings: TransformerSettings, context: int
) -> None:
    """The same network before its first step: a baseline for recovery."""
    from belief_lab.modules.toy_transformer import build_bridge

    architecture = architecture_of(job, settings, process.vocabulary, context)
    out.export(build_bridge(architecture), architecture)


@stage("sequences")
def sample_sequences(job: Job, out: Tokens, *, process: Process, chunking: Chunking) -> None:
    """Each sequence is a document, and one chunk."""
    context = chunking.context
    total, per_shard = chunking.tokens // context, chunking.shard_tokens // context
    for shard, first in enumerate(range(0, total, per_shard)):
        documents = np.arange(first, min(first + per_shard, total))
        sample = process.sample(len(documents), context, job.rng("sequences", shard))
        lengths, splits = np.full(len(sample), context), assign_splits(documents, job.seed)
        out.chunks(shard).write(Chunks(sample.astype(np.int32), lengths, documents, splits))
    out.summary.write(TokenCounts(total * context, total, bos=False, sampled=False))
