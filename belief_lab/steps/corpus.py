"""From a corpus to shards of token chunks."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Self
from urllib.parse import quote

import numpy as np

from belief_lab.datamodules.corpus import TOO_FEW, Reader, corpus_files, file_format
from belief_lab.datamodules.draws import Round, file_rounds, shuffled, stream_rounds
from belief_lab.datamodules.rows import Chunks, TokenCounts, Tokens
from belief_lab.errors import UserError, require
from belief_lab.language import hub, models
from belief_lab.language.excerpts import spelling
from belief_lab.language.models import ModelSource
from belief_lab.runs import console
from belief_lab.runs.folder import Run
from belief_lab.runs.outputs import OWN
from belief_lab.runs.stages import SCRATCH, Job, Source, derive_seed, stage
from belief_lab.runs.store import write_text
from belief_lab.settings.corpus import DataSettings
from belief_lab.stats.splits import Split, assign_splits

SPOOLED_CHARACTERS = 6
"""For each token that is wanted; English has about 4."""


@dataclass(frozen=True)
class Chunking:
    tokens: int
    context: int
    shard_tokens: int
    skip_tokens: tuple[str, ...] = ()

    @classmethod
    def of(cls, data: DataSettings) -> Self:
        return cls(data.tokens, data.context, data.shard_tokens, tuple(data.skip_tokens))


@dataclass(frozen=True)
class Corpus:
    """The user's files or a hub data set, and how its text is read."""

    source: Source
    text_field: str
    encoding: str
    subset: str | None
    split: str


@dataclass(frozen=True)
class _Chunk:
    document: int
    ids: list[int]
    skipped: np.ndarray
    """For the tokens after BOS."""
    file: int | None = None


def corpus_tokens(run: Run, source: ModelSource, data: DataSettings) -> Tokens:
    """The chunks of the user's files, of a hub data set, or of the model's own text."""
    chunking = Chunking.of(data)
    if data.path or data.dataset:
        text = _files(data.path, data.text_field) if data.path else _dataset(run, data)
        corpus = Corpus(text, data.text_field, data.encoding, data.subset, data.split)
        recipe = tokenize_files if data.path else tokenize_stream.named("tokens")
        tokens = run.stage(recipe, source=source, corpus=corpus, chunking=chunking)
    else:
        tokens = run.stage(sample_text.named("tokens"), source=source, chunking=chunking)
    console.say(_describe(tokens.summary.read(), data.tokens))
    return tokens


def _describe(summary: TokenCounts, wanted: int) -> str:
    notes = {
        " sampled from the model itself, since no corpus was given": summary.sampled,
        f", all that the corpus has of the {wanted:,} asked for": summary.tokens < wanted,
        f"; {summary.repeats:,} repeated documents left out": summary.repeats,
        f"; {summary.empty:,} empty records": summary.empty,
    }
    said = "".join(note for note, holds in notes.items() if holds)
    return f"{summary.tokens:,} tokens in {summary.documents:,} documents{said}."


def _files(path: str, text_field: str) -> Source:
    files, _ = corpus_files(path, text_field)
    found = Source.of(path, files)
    return replace(found, fingerprint=f"{found.fingerprint} {','.join(map(file_format, files))}")


def _dataset(run: Run, data: DataSettings) -> Source:
    """The hub is asked once for each cache, so a run resumes offline and after a new commit."""
    name, revision = str(data.dataset), data.revision
    if Path(name).is_dir():
        return _files(name, data.text_field)
    pin = run.cache / OWN / quote(f"{name}@{revision or 'main'}", safe="@")
    if not (pin.is_file() and re.fullmatch(b"[0-9a-f]{40}", pin.read_bytes())):
        from huggingface_hub import dataset_info

        with _streaming(name):
            write_text(pin, str(dataset_info(name, revision=revision).sha))
    return Source(name, pin.read_text())


@contextmanager
def _streaming(name: str) -> Iterator[None]:
    try:
        with hub.hub_errors(name, "datasets/"):
            yield
    except UserError:
        raise
    except (ValueError, FileNotFoundError, RuntimeError) as error:
        require(
            "scripts are no longer supported" not in str(error),
            f"The data set {name} is loaded by a script, which is not run. Set data.revision to"
            " refs/convert/parquet if the hub has converted it, or download it and set data.path.",
        )
        raise UserError(
            f"The data set {name} could not be read; check data.dataset, data.subset and"
            f" data.split. {' '.join(str(error).split())[:300]}"
        ) from None


@stage("tokens")
def tokenize_files(
    job: Job, out: Tokens, *, source: ModelSource, corpus: Corpus, chunking: Chunking
) -> None:
    reader = Reader(corpus.text_field, corpus.encoding)
    files, _ = corpus_files(corpus.source.location, corpus.text_field)
    rounds = file_rounds(reader, files, SPOOLED_CHARACTERS * chunking.tokens, _order(job))
    _tokenize(job, out, source, rounds, reader, chunking)


@stage("streamed_tokens")
def tokenize_stream(
    job: Job, out: Tokens, *, source: ModelSource, corpus: Corpus, chunking: Chunking
) -> None:
    from datasets import load_dataset

    name, at = corpus.source.location, models.revision(corpus.source)
    reader = Reader(corpus.text_field)
    with _streaming(name):
        stream = load_dataset(name, corpus.subset, split=corpus.split, revision=at, streaming=True)
    with hub.hub_errors(name, "datasets/"):  # the connection may fail on the way
        rounds = stream_rounds(reader, stream, SPOOLED_CHARACTERS * chunking.tokens, _order(job))
        _tokenize(job, out, source, rounds, reader, chunking)


def _order(job: Job) -> int:
    return derive_seed(job.seed, "documents")


def _tokenize(
    job: Job,
    out: Tokens,
    source: Source,
    rounds: Iterable[Round],
    reader: Reader,
    chunking: Chunking,
) -> None:
    """Whole documents, until there are enough tokens. Every chunk starts with BOS."""
    tokenizer = models.load_tokenizer(source)
    require(tokenizer is not None, "This model was trained on a process and cannot read text.")
    start, step = models.start_token(tokenizer), chunking.context - 1
    tokens = documents = repeats = held_tokens = 0
    shards, held = count(), []
    spool = out.path / SCRATCH / "documents.sqlite"
    for text, copies, file in shuffled(rounds, _order(job), spool):
        # Text that spells a special token stays text, so BOS is only ever at position 0.
        ids = tokenizer.encode(
            text, add_special_tokens=False, split_special_tokens=True, verbose=False
        )
        skipped = spelling(tokenizer, ids, chunking.skip_tokens)
        for own in (slice(first, first + step) for first in range(0, len(ids), step)):
            held.append(_Chunk(documents, [start, *ids[own]], skipped[own], file))
            held_tokens += len(held[-1].ids)
            if held_tokens >= chunking.shard_tokens:
                _write_chunks(job, out, next(shards), held, chunking.context)
                held, held_tokens = [], 0
        tokens, documents, repeats = tokens + len(ids), documents + bool(ids), repeats + copies
        if tokens >= chunking.tokens and documents >= len(Split):
            break
    require(documents >= len(Split), TOO_FEW)
    if held:
        _write_chunks(job, out, next(shards), held, chunking.context)
    out.summary.write(TokenCounts(tokens, documents, repeats, reader.skipped["empty"], True, False))


def _write_chunks(job: Job, out: Tokens, shard: int, chunks: list[_Chunk], context: int) -> None:
    documents, files = np.array([c.document for c in chunks]), [c.file for c in chunks]
    tokens = np.array([c.ids + c.ids[:1] * (context - len(c.ids)) for c in chunks], np.int32)
    lengths = np.array([len(c.ids) for c in chunks], np.int32)
    skipped = np.array([np.pad(c.skipped, (1, context - len(c.ids))) for c in chunks])
    extra = None if None in files else np.array(files), skipped if skipped.any() else None
    splits = assign_splits(documents, job.seed)
    out.chunks(shard).write(Chunks(tokens, lengths, documents, splits, *extra))


@stage("sampled_tokens", parallel="shards", runs_model=True)
def sample_text(job: Job, out: Tokens, *, source: ModelSource, chunking: Chunking) -> None:
    """Each document is one full chunk, drawn at temperature 1 without special tokens."""
    from belief_lab.language.generation import generate, sampler

    model = models.load_model(source, job)
    start, new = models.start_token(model.tokenizer), chunking.context - 1
    total = max(len(Split), -(-chunking.tokens // new))
    per_shard = chunking.shard_tokens // chunking.context
    shards = job.to_do(range(-(-total // per_shard)), out.chunks)
    for shard in console.track(shards, "sampling text"):
        documents = range(shard * per_shard, min(total, (shard + 1) * per_shard))
        choose = sampler(job.rng("text", shard), model.tokenizer.all_special_ids)
        texts = generate(model, [np.array([start])] * len(documents), new, choose=choose)
        chunks = [
            _Chunk(document, [start, *ids], spelling(model.tokenizer, ids, chunking.skip_tokens))
            for document, ids in zip(documents, texts.tolist(), strict=True)
        ]
        _write_chunks(job, out, shard, chunks, chunking.context)
    if job.rank == 0:
        out.summary.write(TokenCounts(total * new, total, 0, 0, bos=True, sampled=True))
