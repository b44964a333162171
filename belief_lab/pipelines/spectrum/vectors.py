"""Stages that hold the rows: their labels and splits, and each representation's vectors."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import safe_open

from belief_lab.datamodules.rated import read_rated
from belief_lab.language.sentences import Encoder, load_encoder
from belief_lab.probing.holdouts import Features, Holdout, Labels, Matrix, make_holdouts
from belief_lab.probing.lexical import fit_lexicon
from belief_lab.probing.vectors import unit_rows
from belief_lab.runs import console
from belief_lab.runs.stages import Job, Source, Stage, derive_seed, stage
from belief_lab.runs.store import write_arrays, write_json
from belief_lab.settings.spectrum import (
    VECTORS,
    EmbeddingSettings,
    RatedDataSettings,
    SplitSettings,
)

SHARD_ROWS = 128


def draw_splits(block: np.ndarray, settings: SplitSettings, seed: int) -> list[Holdout]:
    rng = np.random.default_rng(derive_seed(seed, "splits"))
    return make_holdouts(block, settings.count, settings.parts, rng)


@stage("splits", version=1)
def split_rows(
    job: Job, *, score: list[float], tier: list[int], block: list[int], settings: SplitSettings
) -> None:
    held_out = np.zeros((settings.count, len(block)), bool)
    for mask, holdout in zip(
        held_out, draw_splits(np.array(block), settings, job.seed), strict=True
    ):
        mask[holdout.test] = True
    arrays = {"score": score, "tier": tier, "block": block, "held_out": held_out}
    write_arrays(job.path / "splits.safetensors", arrays)


def stored_splits(splits: Stage) -> tuple[Labels, list[Holdout]]:
    arrays = splits.arrays("splits")
    holdouts = [Holdout(np.flatnonzero(~held), np.flatnonzero(held)) for held in arrays["held_out"]]
    return Labels(arrays["score"], arrays["tier"], arrays["block"]), holdouts


@stage("sentences", version=1, seeded=False)
def keep_sentences(job: Job, *, texts: list[str]) -> None:
    write_json(job.path / "texts.json", texts)


@stage("embedding", version=1, parallel="shards", seeded=False)
def embed(job: Job, *, sentences: Stage, encoder: Encoder, settings: EmbeddingSettings) -> None:
    """Each distinct sentence once, in shards of like length that do not depend on the ranks."""
    texts = sentences.json("texts")
    distinct = sorted(set(texts), key=lambda text: (len(text), text))
    if job.rank == 0:
        place = {text: n for n, text in enumerate(distinct)}
        write_arrays(job.path / "index.safetensors", {"place": [place[text] for text in texts]})
    starts = job.to_do(range(0, len(distinct), SHARD_ROWS), lambda n: _shard(job.path, n))
    if not starts:
        return
    encode = load_encoder(encoder, settings, job)
    for start in console.track(starts, "sentences"):
        encoded = encode(distinct[start : start + SHARD_ROWS])
        write_arrays(_shard(job.path, start), encoded.vectors | {"truncated": encoded.truncated})


@stage("vectors", version=1, seeded=False)
def keep_vectors(job: Job, *, file: Source) -> None:
    vectors = read_rated(RatedDataSettings(file.location)).vectors
    assert vectors is not None
    write_arrays(job.path / "index.safetensors", {"place": np.arange(len(vectors))})
    write_arrays(_shard(job.path, 0), {VECTORS: vectors})


def _shard(folder: Path, start: int) -> Path:
    return folder / f"rows-{start:06}.safetensors"


def stored_rows(embedding: Stage, name: str) -> np.ndarray:
    """One array of an embedding stage, in the order of the data."""
    parts = []
    for path in sorted(embedding.path.glob("rows-*.safetensors")):
        with safe_open(path, "numpy") as file:
            parts.append(file.get_tensor(name))
    return np.concatenate(parts)[embedding.arrays("index")["place"]]


@dataclass(frozen=True)
class Vectors:
    """A representation: one site of an embedding stage or, with no site, TF-IDF of sentences."""

    stage: Stage
    site: str | None = None

    def whole(self) -> Matrix:
        """Every row's unit vector; TF-IDF is fitted on all rows, so this is not for scoring."""
        if self.site:
            return unit_rows(stored_rows(self.stage, self.site))
        texts = self.stage.json("texts")
        return fit_lexicon(texts).vectors(texts)

    def features(self) -> Features:
        if self.site:
            x = self.whole()
            return lambda _: x
        texts = self.stage.json("texts")
        return lambda holdout: fit_lexicon([texts[n] for n in holdout.train]).vectors(texts)
