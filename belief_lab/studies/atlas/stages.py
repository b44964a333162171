"""The atlas's steps as cached stages, so that a run resumes and several GPUs share the reading."""

import shutil

import numpy as np
import torch

from belief_lab.datamodules.sequences import read_sequences
from belief_lab.language.loaded import FINAL
from belief_lab.language.models import ModelSource, load_model, load_tokenizer
from belief_lab.language.sites import Site
from belief_lab.runs.files import as_arrays, as_json, as_named_arrays
from belief_lab.runs.stages import Job, Source, Stage, stage
from belief_lab.settings.corpus import DataSettings
from belief_lab.studies.atlas.assembly import Subject, confirmed_atlas, new_atlas, training_chunks
from belief_lab.studies.atlas.atlas import Atlas, unbound_atlas
from belief_lab.studies.atlas.curves import log_curves
from belief_lab.studies.atlas.describing import described
from belief_lab.studies.atlas.maths.readers import Sums
from belief_lab.studies.atlas.observing import Observations
from belief_lab.studies.atlas.planning import check_model
from belief_lab.studies.atlas.refining import further_sums
from belief_lab.studies.atlas.search import Proposals, propose
from belief_lab.studies.atlas.settings import SearchSettings, VerdictSettings
from belief_lab.studies.atlas.streams import Sample, Streams, read_streams
from belief_lab.studies.atlas.text import Part, Text, corpus_name, divided

SHARD_TOKENS = 6000
REFINING_SHARDS, LEAST_REFINING_TOKENS = 8, 32_000
"""A shard's sums do not grow with its text, so their number is bounded."""


class Corpus(Stage):
    text = as_arrays(Text)
    name = as_json(str)
    notes = as_json(list[str])

    def searched_shards(self) -> list[Text]:
        return self.text.read().part(Part.SEARCH).blocks(SHARD_TOKENS)

    def refining_shards(self) -> list[Text]:
        text = self.text.read().part(Part.REFINE)
        share = -(-int(text.analysed.sum()) // REFINING_SHARDS)
        return text.blocks(max(LEAST_REFINING_TOKENS, share))


class StoredStreams(Stage):
    shard = as_arrays(Streams).each("streams-{:03d}")

    def sample(self, corpus: Corpus, device: str) -> Sample:
        text, first = corpus.text.read().part(Part.SEARCH), 0
        sites, _, width = self.shard(0).read().directions.shape
        streams = Streams.empty(sites, int(text.analysed.sum()), width)
        for number in self.count("streams"):
            shard = self.shard(number).read()
            rows = slice(first, first + shard.scales.shape[1])
            streams.directions[:, rows], streams.scales[:, rows] = shard.directions, shard.scales
            first = rows.stop
        return Sample.of(text, streams, device)


class Search(Stage):
    proposals = as_arrays(Proposals)


class FurtherSums(Stage):
    shard = as_named_arrays().each("sums-{}")

    def totals(self, width: int, device: str) -> dict[int, Sums]:
        totals: dict[str, np.ndarray] = {}
        for number in self.count("sums"):
            for site, products in self.shard(number).read().items():
                totals[site] = totals.get(site, 0) + products
        return {
            int(site): Sums(torch.from_numpy(own).to(device), width) for site, own in totals.items()
        }


class StoredAtlas(Stage):
    def atlas(self) -> Atlas:
        return unbound_atlas(self.path / "atlas")

    def keep(self, atlas: Atlas, job: Job) -> None:
        shutil.rmtree(self.path / "atlas", ignore_errors=True)  # an interrupted try's
        atlas.save(self.path / "atlas")
        log_curves(atlas, job)


@stage("atlas_corpus")
def read_corpus(
    job: Job,
    out: Corpus,
    *,
    model: ModelSource,
    data: DataSettings,
    files: Source | None,
    search: SearchSettings,
) -> None:
    """`files` puts the corpus's content in the stage's key."""
    sequences = read_sequences(
        data, load_tokenizer(model), context=data.context, tokens=data.tokens, seed=job.seed
    )
    out.text.write(divided(sequences, search))
    out.name.write(corpus_name(data))
    out.notes.write(sequences.notes)


@stage("atlas_streams", parallel="shards", seeded=False, runs_model=True)
def store_streams(
    job: Job, out: StoredStreams, *, model: ModelSource, corpus: Corpus, sites: list[Site]
) -> None:
    shards, loaded = corpus.searched_shards(), load_model(model, job)
    check_model(loaded, sites)
    for number in job.to_do(range(len(shards)), out.shard):
        out.shard(number).write(read_streams(loaded, shards[number], [*sites, FINAL]))


@stage("atlas_search", runs_model=True)
def search(job: Job, out: Search, *, corpus: Corpus, streams: StoredStreams, sites: int) -> None:
    out.proposals.write(propose(streams.sample(corpus, job.device), sites, job.rng("search")))


@stage("atlas_refining", parallel="shards", seeded=False, runs_model=True)
def refine(
    job: Job,
    out: FurtherSums,
    *,
    model: ModelSource,
    corpus: Corpus,
    sites: list[Site],
    found: Search,
) -> None:
    shards, proposals = corpus.refining_shards(), found.proposals.read()
    for number in job.to_do(range(len(shards)), out.shard):
        sums = further_sums(load_model(model, job), shards[number], sites, proposals)
        out.shard(number).write({str(s): own.products.cpu().numpy() for s, own in sums.items()})


@stage("atlas_verdict", runs_model=True)
def assess(
    job: Job,
    out: StoredAtlas,
    *,
    model: ModelSource,
    name: str,
    corpus: Corpus,
    sites: list[Site],
    streams: StoredStreams,
    found: Search,
    further: FurtherSums,
    settings: VerdictSettings,
) -> None:
    loaded, proposals, names = load_model(model, job), found.proposals.read(), [*map(str, sites)]
    sample = streams.sample(corpus, job.device)
    states = described(loaded, sample, sites, proposals, further.totals(loaded.width, job.device))
    seen = Observations.of(sample, names, states)
    del sample  # the backward pass needs its room
    subject = Subject(
        loaded, name, names, corpus.name.read(), corpus.text.read(), corpus.notes.read()
    )
    training = seen.only(training_chunks(seen.text))
    out.keep(new_atlas(subject, states, training, int(proposals.candidates), settings, job), job)


@stage("atlas_confirmation", runs_model=True)
def confirm(
    job: Job,
    out: StoredAtlas,
    *,
    model: ModelSource,
    name: str,
    corpus: Corpus,
    earlier: Source,
    settings: VerdictSettings,
) -> None:
    atlas = unbound_atlas(earlier.location)
    sites, text = atlas.header.overview.sites, corpus.text.read()
    subject = Subject(
        load_model(model, job), name, sites, corpus.name.read(), text, corpus.notes.read()
    )
    out.keep(confirmed_atlas(subject, atlas, settings, job), job)
