"""Stages that hold the rows: their labels and splits, and each representation's vectors."""

from dataclasses import dataclass

import numpy as np
from safetensors import safe_open

from belief_lab.language.sentences import Encoder, load_encoder, plain_text
from belief_lab.runs import console
from belief_lab.runs.files import as_array, as_json, as_named_arrays
from belief_lab.runs.stages import Job, Source, Stage, derive_seed, stage
from belief_lab.settings.sentences import EmbeddingSettings
from belief_lab.stats.arrays import Matrix
from belief_lab.studies.spectrum.maths.holdouts import Features, Holdout, Ratings, make_holdouts
from belief_lab.studies.spectrum.maths.lexical import choose_terms, fit_lexicon
from belief_lab.studies.spectrum.maths.scaling import dense_features
from belief_lab.studies.spectrum.rated import read_rated
from belief_lab.studies.spectrum.settings import VECTORS, RatedDataSettings, SplitSettings

SHARD_ROWS = 128


def draw_splits(group: np.ndarray, settings: SplitSettings, seed: int) -> list[Holdout]:
    rng = np.random.default_rng(derive_seed(seed, "splits"))
    return make_holdouts(group, settings.count, settings.parts, rng)


class Splits(Stage):
    file = as_named_arrays()

    def read(self) -> tuple[Ratings, list[Holdout]]:
        arrays = self.file.read()
        masks = arrays.pop("held_out")
        return Ratings(**arrays), [Holdout(np.flatnonzero(~m), np.flatnonzero(m)) for m in masks]


class Embedding(Stage):
    """Each distinct sentence's vectors, in shards; or only the sentences."""

    texts = as_json(list[str])
    places = as_array()
    """Each row's place among the distinct ones."""
    shard = as_named_arrays().each("rows-{:06}")

    def plain_texts(self) -> list[str]:
        return list(map(plain_text, self.texts.read()))

    def rows(self, name: str) -> np.ndarray:
        """One array of every shard, in the order of the data."""
        parts = []
        for path in sorted(self.path.glob("rows-*.safetensors")):
            with safe_open(path, "numpy") as file:
                parts.append(file.get_tensor(name))
        return np.concatenate(parts)[self.places.read()]


@stage("splits")
def split_rows(job: Job, out: Splits, *, labels: Ratings, settings: SplitSettings) -> None:
    rows, holdouts = np.arange(len(labels.group)), draw_splits(labels.group, settings, job.seed)
    out.file.write(vars(labels) | {"held_out": np.stack([np.isin(rows, h.test) for h in holdouts])})


@stage("sentences", seeded=False)
def keep_sentences(job: Job, out: Embedding, *, texts: list[str]) -> None:
    out.texts.write(texts)


@stage("embedding", parallel="shards", seeded=False, runs_model=True)
def embed(
    job: Job, out: Embedding, *, sentences: Embedding, encoder: Encoder, settings: EmbeddingSettings
) -> None:
    """Each distinct sentence once, in shards of like length that do not depend on the ranks."""
    texts = sentences.texts.read()
    distinct = sorted(set(texts), key=lambda text: (len(text), text))
    if job.rank == 0:
        place = {text: n for n, text in enumerate(distinct)}
        out.places.write(np.array([place[text] for text in texts]))
    if not (starts := job.to_do(range(0, len(distinct), SHARD_ROWS), out.shard)):
        return
    encode = load_encoder(encoder, settings, job)
    for start in console.track(starts, "sentences"):
        encoded = encode(distinct[start : start + SHARD_ROWS])
        out.shard(start).write(encoded.vectors | {"truncated": encoded.truncated})


@stage("vectors", seeded=False)
def keep_vectors(job: Job, out: Embedding, *, file: Source, rows: list[int]) -> None:
    vectors = read_rated(RatedDataSettings(file.location)).vectors
    assert vectors is not None
    out.places.write(np.arange(len(rows)))
    out.shard(0).write({VECTORS: vectors[rows]})


@dataclass(frozen=True)
class Vectors:
    """A representation: one site of an embedding stage or, with no site, TF-IDF of sentences."""

    stage: Embedding
    site: str | None = None
    centre: bool = False

    def whole(self) -> Matrix:
        """Every row's unit vector, with all rows taken as training rows; so not for scoring."""
        rows = np.arange(len(self.stage.places.read() if self.site else self.stage.texts.read()))
        return self.features()(Holdout(rows, rows[:0]))

    def features(self) -> Features:
        if self.site:
            return dense_features(self.stage.rows(self.site), self.centre)
        texts = self.stage.plain_texts()
        kind = choose_terms(texts)
        return lambda holdout: fit_lexicon([texts[n] for n in holdout.train], kind).vectors(texts)
