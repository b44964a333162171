"""The tested rows, and what the model predicts on them."""

from dataclasses import dataclass, replace

import numpy as np

from belief_lab.datamodules.rows import RowIndex, Rows, shard_file
from belief_lab.datamodules.samples import Sample, draw_samples
from belief_lab.errors import require
from belief_lab.geometry.published import near_vertex, symmetric_kl, vertex_rows
from belief_lab.language.models import FINAL, Model, load_model
from belief_lab.pipelines.geometry.extraction import BATCH_TOKENS, like_lengths
from belief_lab.pipelines.geometry.simplices import Fitted
from belief_lab.runs import console
from belief_lab.runs.stages import Job, Source, Stage, stage
from belief_lab.runs.store import read_arrays, write_arrays
from belief_lab.settings.analysis import TestSettings
from belief_lab.stats.splits import Split

CHOOSING_ROWS = 512
"""Select rows on which the target tokens are chosen."""
KL_ROWS = 40
"""For each vertex."""
RANDOM_DIRECTIONS = 128
"""Of the residual stream, kept for the random-subspace control."""
LOGIT_ROWS = 256


@dataclass(frozen=True)
class Tested:
    """The tested candidates: each one's `Fitted`, and its `Sample` of select and test rows."""

    __test__ = False  # not a pytest class

    ids: list[str]
    fits: Stage
    samples: Stage

    def fitted(self, name: str) -> Fitted:
        return Fitted.of(self.fits.arrays(name))

    def sample(self, name: str) -> Sample:
        return Sample.of(self.samples.arrays(name))

    def to_do(self, job: Job, suffix: str) -> list[str]:
        return job.to_do(self.ids, lambda name: job.path / f"{name}.{suffix}")


@stage("samples", version=1)
def sample_rows(job: Job, *, rows: Rows, fits: Stage, ids: list[str], most: int) -> None:
    candidates = {name: Fitted.of(fits.arrays(name)).candidate for name in ids}
    wanted = dict.fromkeys((Split.SELECT, Split.TEST), most)
    for name, sample in draw_samples(rows, candidates, wanted, job.seed).items():
        write_arrays(job.path / f"{name}.safetensors", sample.arrays())


@stage("outputs", version=1, parallel="shards")
def read_outputs(
    job: Job, *, source: Source, site: str, gpus: int, rows: Rows, tested: Tested
) -> None:
    """For tested rows alone: the last hidden state and the softmax's log normaliser.

    Between them they give any token's log-probability, without storing the vocabulary.
    """
    index = RowIndex.concatenate(tested.sample(name).index for name in tested.ids)
    shards = job.to_do(np.unique(index.shard), lambda s: shard_file(job.path, "outputs", s))
    if not shards:
        return
    model = load_model(source, job, gpus)
    directions = job.rng("directions").normal(size=(model.width, RANDOM_DIRECTIONS))
    basis = np.linalg.qr(directions)[0].astype(np.float32)
    for shard in console.track(shards, "tested rows"):
        places = np.unique(_places(index[index.shard == shard]))
        at_site, hidden = _read(job, model, rows.chunks(shard)["tokens"], places, site)
        blocks = np.split(hidden, range(LOGIT_ROWS, len(hidden), LOGIT_ROWS))
        totals = [model.logits(block).logsumexp(1).cpu().numpy() for block in blocks]
        outputs = {
            "hidden": hidden,
            "normaliser": np.concatenate(totals),
            "random": at_site @ basis,
        }
        write_arrays(shard_file(job.path, "outputs", shard), outputs | {"places": places})


@stage("targets", version=2, parallel="shards", seeded=False)
def compute_targets(
    job: Job, *, source: Source, gpus: int, outputs: Stage, tested: Tested, settings: TestSettings
) -> None:
    """For each candidate: its targets, and the divergences between its near-vertex test rows."""
    if not (ids := tested.to_do(job, "safetensors")):
        return
    model = load_model(source, job, gpus)
    for name in console.track(ids, "targets"):
        fitted, sample = tested.fitted(name), tested.sample(name)
        found = _targets(model, fitted, sample, outputs, settings) if len(sample.index) else {}
        write_arrays(job.path / f"{name}.safetensors", found)


def with_targets(tested: Tested, targets: Stage, name: str) -> Fitted:
    return replace(tested.fitted(name), target_tokens=targets.arrays(name).get("tokens"))


def choose_targets(log_probabilities: np.ndarray, settings: TestSettings) -> np.ndarray:
    """The tokens that vary most, (2, targets): among the likeliest, and among all as published.

    In GPT-2 the second are tokens that it never predicts, which all rise and fall together. No
    mixture could show more than one dimension on those, so the controls use the first.
    """
    by_spread = np.argsort(-log_probabilities.var(0), kind="stable")
    likeliest = np.argsort(-log_probabilities.mean(0))[: settings.likely_tokens]
    likely = by_spread[np.isin(by_spread, likeliest)]
    return np.stack([likely[: settings.targets], by_spread[: settings.targets]])


def _targets(
    model: Model, fitted: Fitted, sample: Sample, outputs: Stage, settings: TestSettings
) -> dict[str, np.ndarray]:
    held = _gather(outputs, sample.index)

    def log_probabilities(rows: np.ndarray, tokens: np.ndarray | None = None) -> np.ndarray:
        logits = model.logits(held["hidden"][rows], tokens).cpu().numpy()
        return logits - held["normaliser"][rows, None]

    tokens, test = fitted.target_tokens, sample.index.split == Split.TEST
    if tokens is None:
        tokens = choose_targets(log_probabilities(np.flatnonzero(~test)[:CHOOSING_ROWS]), settings)
    vertex = np.where(test, near_vertex(fitted.simplex.weights(sample.features), settings), -1)
    near = vertex_rows(vertex, KL_ROWS)
    return {
        "tokens": tokens,
        "targets": log_probabilities(np.arange(len(test)), tokens[0]),
        "published_targets": log_probabilities(np.arange(len(test)), tokens[1]),
        "random": held["random"],
        "kl_rows": near,
        "divergences": symmetric_kl(log_probabilities(near)) if len(near) else np.zeros((0, 0)),
    }


def _places(index: RowIndex) -> np.ndarray:
    """One sortable number for each row of a shard."""
    return index.chunk.astype(np.int64) << 32 | index.position


def _read(job: Job, model: Model, tokens: np.ndarray, places: np.ndarray, site: str) -> np.ndarray:
    """(2, places, width): at the site and after the final norm. Chunks stop at their last row."""
    chunk, position = places >> 32, places & (2**32 - 1)
    lengths = np.zeros(len(tokens), int)
    np.maximum.at(lengths, chunk, position + 1)
    found = np.empty((2, len(places), model.width), np.float32)
    for batch in like_lengths(lengths, BATCH_TOKENS[job.accelerator]):
        slots = np.full(len(tokens), -1)
        slots[batch] = np.arange(len(batch))
        mine = slots[chunk] >= 0
        read = model.read(tokens[batch, : lengths[batch[0]]], [site, FINAL])
        for into, values in zip(found, read, strict=True):
            into[mine] = values.cpu().numpy()[slots[chunk[mine]], position[mine]]
    require(np.isfinite(found).all(), "The model gave NaN or overflowed after the site.")
    return found


def _gather(outputs: Stage, index: RowIndex) -> dict[str, np.ndarray]:
    held: dict[str, np.ndarray] = {}
    for shard in np.unique(index.shard):
        stored, mine = read_arrays(shard_file(outputs.path, "outputs", shard)), index.shard == shard
        rows = np.searchsorted(stored.pop("places"), _places(index[mine]))
        for name, values in stored.items():
            if name not in held:
                held[name] = np.empty((len(index), *values.shape[1:]), np.float32)
            held[name][mine] = values[rows]
    return held
