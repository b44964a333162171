"""Stages for a known process: sample it, and train a transformer on it."""

from typing import Any

import numpy as np

from belief_lab.datamodules.rows import shard_file
from belief_lab.runs.stages import Job, Source, Stage, derive_seed, stage
from belief_lab.runs.store import write_arrays, write_json
from belief_lab.settings.process import ProcessSettings, TransformerSettings
from belief_lab.stats.splits import assign_splits

SCORED_BATCHES, SCORED_SEQUENCES = 32, 512


def as_model(trained: Stage) -> Source:
    return Source(str(trained.path), trained.key)


@stage("sequences", version=1)
def sample_sequences(
    job: Job, *, process: ProcessSettings, tokens: int, context: int, shard_tokens: int
) -> None:
    """Each sequence is a document, and one chunk."""
    total, per_shard = tokens // context, shard_tokens // context
    for shard, first in enumerate(range(0, total, per_shard)):
        documents = np.arange(first, min(first + per_shard, total))
        sample = process.build().sample(len(documents), context, job.rng("sequences", shard))
        chunks = {
            "tokens": sample.astype(np.int32),
            "length": np.full(len(documents), context, np.int32),
            "document": documents,
            "split": assign_splits(documents, job.seed),
        }
        write_arrays(shard_file(job.path, "chunks", shard), chunks)
    summary = {"tokens": total * context, "documents": total, "bos": False, "sampled": False}
    write_json(job.path / "summary.json", summary)


@stage("transformer", version=1, parallel="ddp")
def train_transformer(
    job: Job, *, process: ProcessSettings, settings: TransformerSettings, context: int
) -> None:
    import torch

    from belief_lab.datamodules.process import ProcessData
    from belief_lab.modules.toy_transformer import ToyTransformer, prediction_scores
    from belief_lab.runs.training import fit

    known = process.build()
    architecture = _architecture(job, settings, known.vocabulary, context)
    module = ToyTransformer(
        architecture,
        {name: hmm.is_simplex for name, hmm in known.components.items()},
        settings.targets == "exact",
        settings.learning_rate,
        settings.warmup_steps,
        settings.decay,
    )
    data = ProcessData(known, context, settings.batch_size, job.seed)
    fit(job, module, data, steps=settings.steps, validate_every=max(50, settings.steps // 6))
    if job.rank:
        return
    bridge = module.to(job.device).eval().bridge
    scores = []
    with torch.no_grad():
        for number in range(SCORED_BATCHES):
            batch = data.held_out(SCORED_SEQUENCES, "score", number)
            logits = bridge(batch["tokens"].to(job.device)).cpu()
            scores.append(prediction_scores(logits, batch["exact"]))
    write_json(job.path / "scores.json", {n: np.mean([s[n] for s in scores]) for n in scores[0]})
    _export(job, bridge, architecture)


@stage("untrained_transformer", version=1)
def initialise_transformer(
    job: Job, *, process: ProcessSettings, settings: TransformerSettings, context: int
) -> None:
    """The same network before its first step: a baseline for recovery."""
    from belief_lab.modules.toy_transformer import build_bridge

    architecture = _architecture(job, settings, process.build().vocabulary, context)
    _export(job, build_bridge(architecture), architecture)


def _architecture(
    job: Job, settings: TransformerSettings, vocabulary: int, context: int
) -> dict[str, Any]:
    return {
        "d_model": settings.width,
        "d_head": settings.width // settings.heads,
        "n_heads": settings.heads,
        "n_layers": settings.layers,
        "d_mlp": settings.mlp_width,
        "n_ctx": context,
        "d_vocab": vocabulary,
        "act_fn": "relu",
        "normalization_type": "LN",
        "seed": derive_seed(job.seed, "transformer") % 2**31,
    }


def _export(job: Job, bridge: Any, architecture: dict[str, Any]) -> None:
    weights = {name: value.cpu().numpy() for name, value in bridge.state_dict().items()}
    write_arrays(job.path / "bridge.safetensors", weights)
    write_json(job.path / "bridge.json", architecture)
