"""How well an SAE stands in for the residual stream, measured on what later stages will read."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from belief_lab.datamodules.rows import Rows
from belief_lab.errors import require
from belief_lab.language.models import ModelSource, load_model
from belief_lab.language.reader import FINAL, Model, Start
from belief_lab.language.saes import Decoder, Normalising, Sae
from belief_lab.language.sites import Site
from belief_lab.runs.files import as_json
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.stats.arrays import Absent
from belief_lab.stats.splits import Split

SPLICED_TOKENS, SPLICED_BATCH = 2048, 512
LEAST_EXPLAINED, MOST_LOSS_ADDED, MOST_DEAD = 0.6, 1.0, 0.5


@dataclass(frozen=True)
class Health:
    rows: int
    bos_rows: int
    huge_norm_rows: int
    latents: int
    dead_share: float
    variance_explained: float
    cosine: float
    l0: float
    loss_clean: float
    loss_spliced: float
    loss_tokens: int
    warnings: list[str]
    neuronpedia: Absent[str] = None
    """The SAE's name there, for `latent_page`."""
    skipped_rows: Absent[int] = None
    """Of `data.skip_tokens`."""


class Checkup(Stage):
    health = as_json(Health)


@stage("sae_health", seeded=False, runs_model=True)
def measure_health(
    job: Job, out: Checkup, *, source: ModelSource, rows: Rows, sae: Sae, site: Site
) -> None:
    weights, normalising = sae.decoder.read(), Normalising.of(sae.config)
    firings, kept, chunks, positions = np.zeros(len(weights.decoder), np.int64), 0, 0, 0
    skipped = 0
    for shard in rows.shards:
        latents, own = rows.sparse(shard), rows.chunks(shard)
        firings += np.bincount(latents.indices, minlength=len(firings))
        kept, chunks = kept + latents.shape[0], chunks + len(own.length)
        positions += own.length.sum()
        skipped += 0 if own.skipped is None else int(own.skipped.sum())
    bos, dead = chunks if rows.tokens.summary.read().bos else 0, float(np.mean(firings == 0))
    explained, cosine, l0 = reconstruction_scores(rows, weights, normalising)
    clean, spliced, scored = _losses(load_model(source, job), site, rows, weights, normalising)
    health = Health(
        rows=kept,
        bos_rows=bos,
        huge_norm_rows=positions - kept - bos - skipped,
        latents=len(firings),
        dead_share=dead,
        variance_explained=explained,
        cosine=cosine,
        l0=l0,
        loss_clean=clean,
        loss_spliced=spliced,
        loss_tokens=scored,
        warnings=_warnings(explained, spliced - clean, dead),
        neuronpedia=sae.config.get("neuronpedia_id"),
        skipped_rows=skipped or None,
    )
    out.health.write(health)


def _warnings(explained: float, loss_added: float, dead_share: float) -> list[str]:
    found = []
    if explained < LEAST_EXPLAINED:
        found.append(
            f"Poor reconstruction: the SAE explains {explained:.0%} of held-out variance, so its"
            " latents miss much of what the model holds. Train it for longer or on more tokens, or"
            " check that it was made for this model and site."
        )
    if loss_added > MOST_LOSS_ADDED:
        found.append(
            f"Poor reconstruction: with it spliced in, the model's loss rises by {loss_added:.2f}"
            " nats."
        )
    if dead_share > MOST_DEAD:
        found.append(f"{dead_share:.0%} of the SAE's latents never fire on this corpus.")
    return found


def reconstruction_scores(
    rows: Rows, weights: Decoder, normalising: Normalising | None = None
) -> tuple[float, float, float]:
    """Variance explained, about the one mean, cosine and L0, over all dense TEST rows."""
    total, sums = 0, np.zeros(len(weights.bias))
    squares = errors = cosines = active = 0.0
    for shard in rows.dense_shards:
        held_out = np.flatnonzero(rows.index(shard).split == Split.TEST)
        x, latents = rows.dense(shard)[held_out].astype(np.float64), rows.sparse(shard)[held_out]
        shift, scale = (normalising or Normalising()).measure(x)
        x, output = (x - shift) / scale, latents @ weights.decoder + weights.bias
        lengths = np.linalg.norm(x, axis=1) * np.linalg.norm(output, axis=1)
        total, sums, active = total + len(x), sums + x.sum(0), active + latents.nnz
        squares += np.square(x).sum()
        errors += np.square(x - output).sum()
        cosines += ((x * output).sum(1) / np.maximum(lengths, 1e-30)).sum()
    require(total > 1, "No rows are left to test the SAE on; raise data.tokens.")
    return 1 - errors / (squares - float(sums @ sums) / total), cosines / total, active / total


def _losses(
    model: Model, site: Site, rows: Rows, weights: Decoder, normalising: Normalising
) -> tuple[float, float, int]:
    """Next-token loss at TEST rows, as it is and with their reconstructions in their place."""
    sums, total = np.zeros(2), 0
    for losses, count in _batch_losses(model, site, rows, weights, normalising):
        sums, total = sums + losses, total + count
        if total >= SPLICED_TOKENS:
            break
    require(total, "No test document has two tokens in a chunk; raise data.context.")
    require(np.isfinite(sums).all(), "The model's loss is NaN; check its weights and the SAE's.")
    return sums[0] / total, sums[1] / total, total


def _batch_losses(
    model: Model, site: Site, rows: Rows, weights: Decoder, normalising: Normalising
) -> Iterator[tuple[np.ndarray, int]]:
    """For each batch of TEST chunks: the two summed losses, and how many tokens they cover."""
    import torch
    from torch.nn.functional import cross_entropy

    for shard in rows.shards:
        chunks, index, latents = rows.chunks(shard), rows.index(shard), rows.sparse(shard)
        tested = np.flatnonzero(chunks.split == Split.TEST)
        size = max(1, SPLICED_BATCH // chunks.tokens.shape[1])
        for first in range(0, len(tested), size):
            batch = tested[first : first + size]
            tokens = chunks.tokens[batch, : chunks.length[batch].max()]
            mine = np.flatnonzero(np.isin(index.chunk, batch))
            chunk, position = np.searchsorted(batch, index.chunk[mine]), index.position[mine]
            at_site, hidden = model.read(tokens, [site, FINAL])
            stream = at_site.cpu().numpy()
            shift, scale = normalising.measure(stream[chunk, position])
            output = latents[mine] @ weights.decoder + weights.bias
            stream[chunk, position] = output * scale + shift
            [spliced_hidden] = model.read(tokens, [FINAL], start=Start.of(site, stream))
            has_next = position + 1 < chunks.length[batch][chunk]
            chunk, position = chunk[has_next], position[has_next]
            following = torch.from_numpy(tokens[chunk, position + 1]).long().to(model.device)
            logits = (model.logits(states[chunk, position]) for states in (hidden, spliced_hidden))
            losses = [cross_entropy(each, following, reduction="sum").item() for each in logits]
            yield np.array(losses), len(chunk)
