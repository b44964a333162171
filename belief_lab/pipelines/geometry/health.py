"""How well an SAE stands in for the residual stream, measured on what later stages will read."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from belief_lab.datamodules.rows import Rows, shard_file
from belief_lab.errors import require
from belief_lab.language.models import FINAL, Model, load_model
from belief_lab.runs.stages import Job, Source, Stage, stage
from belief_lab.runs.store import read_arrays, write_json
from belief_lab.stats.splits import Split

SPLICED_TOKENS, SPLICED_BATCH = 2048, 512
LEAST_EXPLAINED, MOST_LOSS_ADDED, MOST_DEAD = 0.6, 1.0, 0.5


@stage("sae_health", version=1, seeded=False)
def measure_health(
    job: Job, *, source: Source, rows: Rows, sae: Stage, site: str, gpus: int
) -> None:
    weights = sae.arrays("decoder")
    health = _counts(rows) | reconstruction_scores(rows, weights)
    health |= _losses(load_model(source, job, gpus), site, rows, weights)
    write_json(job.path / "health.json", health)


def health_warnings(health: dict[str, Any]) -> list[str]:
    added = health["loss_spliced"] - health["loss_clean"]
    found = {
        f"Poor reconstruction: the SAE explains {health['variance_explained']:.0%} of held-out"
        " variance, so its latents miss much of what the model holds. Train it for longer or on"
        " more tokens, or check that it was made for this model and site.": (
            health["variance_explained"] < LEAST_EXPLAINED
        ),
        f"Poor reconstruction: with it spliced in, the model's loss rises by {added:.2f} nats.": (
            added > MOST_LOSS_ADDED
        ),
        f"{health['dead_share']:.0%} of the SAE's latents never fire on this corpus.": (
            health["dead_share"] > MOST_DEAD
        ),
    }
    return [warning for warning, holds in found.items() if holds]


def _reconstruct(latents: csr_array, weights: dict[str, np.ndarray]) -> np.ndarray:
    return latents @ weights["decoder"] + weights["bias"]


def _counts(rows: Rows) -> dict[str, Any]:
    totals = dict.fromkeys(("rows", "bos_rows", "huge_norm_rows"), 0)
    firings = np.zeros(rows.sparse(0).shape[1], np.int64)
    for shard in rows.shards:
        index = read_arrays(shard_file(rows.activations.path, "rows", shard))
        totals["rows"] += len(index["token"])
        for name in ("bos_rows", "huge_norm_rows"):
            totals[name] += index[name].item()
        firings += np.bincount(rows.sparse(shard).indices, minlength=len(firings))
    return totals | {"latents": len(firings), "dead_share": np.mean(firings == 0)}


def reconstruction_scores(rows: Rows, weights: dict[str, np.ndarray]) -> dict[str, float]:
    """Over the TEST rows of all dense shards, with variance taken about their one mean."""
    total, sums = 0, np.zeros(len(weights["bias"]))
    squares = errors = cosines = active = 0.0
    for shard in rows.dense_shards:
        held_out = np.flatnonzero(rows.index(shard).split == Split.TEST)
        x, latents = rows.dense(shard)[held_out].astype(np.float64), rows.sparse(shard)[held_out]
        output = _reconstruct(latents, weights)
        lengths = np.linalg.norm(x, axis=1) * np.linalg.norm(output, axis=1)
        total, sums, active = total + len(x), sums + x.sum(0), active + latents.nnz
        squares += np.square(x).sum()
        errors += np.square(x - output).sum()
        cosines += ((x * output).sum(1) / np.maximum(lengths, 1e-30)).sum()
    require(total > 1, "No rows are left to test the SAE on; raise data.tokens.")
    return {
        "variance_explained": 1 - errors / (squares - float(sums @ sums) / total),
        "cosine": cosines / total,
        "l0": active / total,
    }


def _losses(model: Model, site: str, rows: Rows, weights: dict[str, np.ndarray]) -> dict[str, Any]:
    """Next-token loss at TEST rows, as it is and with their reconstructions in their place."""
    sums, total = np.zeros(2), 0
    for losses, count in _batch_losses(model, site, rows, weights):
        sums, total = sums + losses, total + count
        if total >= SPLICED_TOKENS:
            break
    require(total, "No test document has two tokens in a chunk; raise data.context.")
    require(np.isfinite(sums).all(), "The model's loss is NaN; check its weights and the SAE's.")
    return {"loss_clean": sums[0] / total, "loss_spliced": sums[1] / total, "loss_tokens": total}


def _batch_losses(
    model: Model, site: str, rows: Rows, weights: dict[str, np.ndarray]
) -> Iterator[tuple[np.ndarray, int]]:
    """For each batch of TEST chunks: the two summed losses, and how many tokens they cover."""
    import torch
    from torch.nn.functional import cross_entropy

    for shard in rows.shards:
        chunks, index, latents = rows.chunks(shard), rows.index(shard), rows.sparse(shard)
        tested = np.flatnonzero(chunks["split"] == Split.TEST)
        size = max(1, SPLICED_BATCH // chunks["tokens"].shape[1])
        for first in range(0, len(tested), size):
            batch = tested[first : first + size]
            tokens = chunks["tokens"][batch, : chunks["length"][batch].max()]
            mine = np.flatnonzero(np.isin(index.chunk, batch))
            chunk, position = np.searchsorted(batch, index.chunk[mine]), index.position[mine]
            stream, hidden = model.read(tokens, [site, FINAL])
            reconstruction = torch.from_numpy(_reconstruct(latents[mine], weights))
            stream[chunk, position] = reconstruction.to(stream)
            with model.editing(site, lambda _, spliced=stream: spliced):  # type: ignore[misc]
                [spliced_hidden] = model.read(tokens, [FINAL])
            has_next = position + 1 < chunks["length"][batch][chunk]
            chunk, position = chunk[has_next], position[has_next]
            following = torch.from_numpy(tokens[chunk, position + 1]).long().to(model.device)
            logits = (model.logits(states[chunk, position]) for states in (hidden, spliced_hidden))
            losses = [cross_entropy(each, following, reduction="sum").item() for each in logits]
            yield np.array(losses), len(chunk)
