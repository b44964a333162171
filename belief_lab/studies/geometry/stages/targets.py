"""The tested rows, and what the model predicts on them."""

from dataclasses import dataclass

import numpy as np
from safetensors import safe_open

from belief_lab.datamodules.rows import RowIndex, Rows
from belief_lab.errors import require
from belief_lab.language.models import ModelSource, load_model
from belief_lab.language.reader import FINAL, LOGIT_ROWS, Model
from belief_lab.language.sites import Site
from belief_lab.runs import console
from belief_lab.runs.files import as_arrays, as_named_arrays
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.states.tokens import CHOOSING_ROWS, choose_targets
from belief_lab.stats.splits import Split
from belief_lab.studies.geometry.analysis_settings import TestSettings
from belief_lab.studies.geometry.maths.published import near_vertex, symmetric_kl, vertex_rows
from belief_lab.studies.geometry.samples import Sample, draw_samples
from belief_lab.studies.geometry.stages.activations import stored_start
from belief_lab.studies.geometry.stages.simplices import Fits, Fitted

KL_ROWS = 40
"""For each vertex."""
RANDOM_DIRECTIONS = 128
"""Of the residual stream, kept for the random-subspace control."""


class Samples(Stage):
    file = as_arrays(Sample).each()


@dataclass(frozen=True)
class Shortlist:
    """The tested candidates: each one's `Fitted`, and its `Sample` of select and test rows."""

    ids: list[str]
    rows: Rows
    fits: Fits
    samples: Samples
    settings: TestSettings

    def fitted(self, name: str) -> Fitted:
        return self.fits.file(name).read()

    def sample(self, name: str) -> Sample:
        return self.samples.file(name).read()


class FinalStates(Stage):
    file = as_named_arrays().each("outputs-{:05d}")


@dataclass(frozen=True)
class ModelOutputs:
    """What the model predicts on a sample's rows. Given arrays have only `targets`."""

    targets: np.ndarray
    published_targets: np.ndarray | None = None
    tokens: np.ndarray | None = None
    """(2, targets): ours, among the likeliest tokens, and the paper's, among all."""
    random: np.ndarray | None = None
    """Random directions of the residual stream."""
    kl_rows: np.ndarray | None = None
    divergences: np.ndarray | None = None
    """Between those near-vertex test rows."""


class Targets(Stage):
    file = as_arrays(ModelOutputs).each()


@stage("samples")
def sample_rows(
    job: Job, out: Samples, *, rows: Rows, fits: Fits, ids: list[str], most: int
) -> None:
    candidates = {name: fits.file(name).read().candidate for name in ids}
    wanted = dict.fromkeys((Split.SELECT, Split.TEST), most)
    for name, sample in draw_samples(rows, candidates, wanted, job.seed).items():
        out.file(name).write(sample)


@stage("outputs", parallel="shards", runs_model=True)
def read_outputs(
    job: Job, out: FinalStates, *, source: ModelSource, site: Site, tested: Shortlist
) -> None:
    """For tested rows alone: the last hidden state and the softmax's log normaliser.

    Between them they give any token's log-probability, without storing the vocabulary.
    """
    index = RowIndex.concatenate(tested.sample(name).index for name in tested.ids)
    if not (shards := job.to_do(np.unique(index.shard), out.file)):
        return
    model = load_model(source, job)
    directions = job.rng("directions").normal(size=(model.width, RANDOM_DIRECTIONS))
    basis = np.linalg.qr(directions)[0].astype(np.float32)
    for shard in console.track(shards, "tested rows"):
        own, tokens = index[index.shard == shard], tested.rows.chunks(shard).tokens
        wanted, start = np.zeros(tokens.shape, bool), stored_start(tested.rows, site, shard)
        wanted[own.chunk, own.position] = True
        at_site, hidden = model.gather(tokens, [site, FINAL], wanted, start=start)
        require(np.isfinite(hidden).all(), "The model gave NaN or overflowed after the site.")
        blocks = np.split(hidden, range(LOGIT_ROWS, len(hidden), LOGIT_ROWS))
        totals = np.concatenate([model.logits(b).logsumexp(1).cpu().numpy() for b in blocks])
        found = {"hidden": hidden, "normaliser": totals, "random": at_site @ basis}
        out.file(shard).write(found | {"places": np.unique(_places(own))})


@stage("targets", parallel="shards", seeded=False, runs_model=True)
def compute_targets(
    job: Job, out: Targets, *, source: ModelSource, outputs: FinalStates, tested: Shortlist
) -> None:
    if not (ids := job.to_do(tested.ids, out.file)):
        return
    model, none, settings = load_model(source, job), ModelOutputs(np.zeros((0, 0))), tested.settings
    for name in console.track(ids, "targets"):
        fitted, sample = tested.fitted(name), tested.sample(name)
        found = _targets(model, fitted, sample, outputs, settings) if len(sample.index) else none
        out.file(name).write(found)


def _targets(
    model: Model, fitted: Fitted, sample: Sample, outputs: FinalStates, settings: TestSettings
) -> ModelOutputs:
    held = _gather(outputs, sample.index)

    def log_probabilities(rows: np.ndarray, tokens: np.ndarray | None = None) -> np.ndarray:
        logits = model.logits(held["hidden"][rows], tokens).cpu().numpy()
        return logits - held["normaliser"][rows, None]

    tokens, test = fitted.target_tokens, sample.index.split == Split.TEST
    if tokens is None:
        known = log_probabilities(np.flatnonzero(~test)[:CHOOSING_ROWS])
        likely = choose_targets(known, settings.targets, settings.likely_tokens)
        tokens = np.stack([likely, choose_targets(known, settings.targets, likely=None)])
    vertex = np.where(test, near_vertex(fitted.simplex.weights(sample.features), settings), -1)
    near = vertex_rows(vertex, KL_ROWS)
    ours, published = (log_probabilities(np.arange(len(test)), own) for own in tokens)
    divergences = symmetric_kl(log_probabilities(near)) if len(near) else np.zeros((0, 0))
    return ModelOutputs(ours, published, tokens, held["random"], near, divergences)


def _places(index: RowIndex) -> np.ndarray:
    """One sortable number for each row of a shard."""
    return index.chunk.astype(np.int64) << 32 | index.position


def _gather(outputs: FinalStates, index: RowIndex) -> dict[str, np.ndarray]:
    held: dict[str, np.ndarray] = {}
    for shard in np.unique(index.shard):
        path, mine = outputs.file(shard).path, index.shard == shard
        with safe_open(path, "numpy") as stored:  # few of a shard's rows are this candidate's
            rows = np.searchsorted(stored.get_tensor("places"), _places(index[mine])).tolist()
            for name in ("hidden", "normaliser", "random"):
                table = stored.get_slice(name)
                if name not in held:
                    held[name] = np.empty((len(index), *table.get_shape()[1:]), np.float32)
                held[name][mine] = np.concatenate([table[row : row + 1] for row in rows])
    return held
