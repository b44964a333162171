"""From a corpus to shards of token chunks."""

import pickle
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Self
from urllib.parse import quote

import numpy as np

from belief_lab.datamodules import draws
from belief_lab.datamodules.corpus import Reader, file_format
from belief_lab.datamodules.document_groups import Grouping, group_documents
from belief_lab.datamodules.folders import corpus_files
from belief_lab.datamodules.rows import Chunks, TokenCounts, Tokens
from belief_lab.datamodules.sequences import (
    Chunk,
    Tokenized,
    chunks_of,
    padded,
    tokenize,
    within_budget,
)
from belief_lab.errors import require
from belief_lab.language import models
from belief_lab.language.models import ModelSource
from belief_lab.language.whole_texts import Framer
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
    group_column: str | None
    encoding: str
    subset: str | None
    split: str

    def reader(self, framer: Framer) -> Reader:
        return Reader(self.text_field, self.encoding, self.group_column, markers=framer.markers)


@dataclass(frozen=True)
class _Placed:
    """A chunk, and where it belongs."""

    chunk: Chunk
    group: int
    split: int
    opens: bool = True
    file: int | None = None


def corpus_tokens(run: Run, source: ModelSource, data: DataSettings) -> Tokens:
    """The chunks of the user's files, of a hub data set, or of the model's own text."""
    chunking, path = Chunking.of(data), data.folder_or_file
    if path or data.dataset:
        corpus = Corpus(
            source=_files(path, data) if path else _dataset(run, data),
            text_field=data.text_field,
            group_column=data.group_column,
            encoding=data.encoding,
            subset=data.subset,
            split=data.split,
        )
        recipe = tokenize_files if path else tokenize_stream.named("tokens")
        tokens = run.stage(recipe, source=source, corpus=corpus, chunking=chunking)
    else:
        tokens = run.stage(sample_text.named("tokens"), source=source, chunking=chunking)
    console.say(_describe(tokens.summary.read(), data.tokens))
    return tokens


def _describe(summary: TokenCounts, wanted: int) -> str:
    said = f"{summary.tokens:,} tokens"
    if summary.sampled:
        said += " sampled from the model itself, since no corpus was given"
    if summary.tokens < wanted:
        said += f" of the {wanted:,} asked for"
    if summary.repeats:
        said += f"; {summary.repeats:,} repeated documents left out"
    if summary.empty:
        said += f"; {summary.empty:,} empty records"
    return " ".join([f"{said}.", *(summary.grouping or [])])


def _files(path: str, data: DataSettings) -> Source:
    files = corpus_files(path, data.text_field, data.split).files
    found = Source.of(path, files)
    return replace(found, fingerprint=f"{found.fingerprint} {','.join(map(file_format, files))}")


def _dataset(run: Run, data: DataSettings) -> Source:
    """The hub is asked once for each cache, so a run resumes offline and after a new commit."""
    name, revision = str(data.dataset), data.revision
    if Path(name).is_dir():
        return _files(name, data)
    pin = run.cache / OWN / quote(f"{name}@{revision or 'main'}", safe="@")
    if not (pin.is_file() and re.fullmatch(b"[0-9a-f]{40}", pin.read_bytes())):
        from huggingface_hub import dataset_info

        with draws.dataset_errors(name):
            write_text(pin, str(dataset_info(name, revision=revision).sha))
    return Source(name, pin.read_text())


@stage("tokens")
def tokenize_files(
    job: Job, out: Tokens, *, source: ModelSource, corpus: Corpus, chunking: Chunking
) -> None:
    framer = _framer(source)
    reader = corpus.reader(framer)
    files = corpus_files(corpus.source.location, corpus.text_field, corpus.split).files
    rounds = draws.file_rounds(reader, files, SPOOLED_CHARACTERS * chunking.tokens, _order(job))
    _store(job, out, rounds, reader, framer, chunking)


@stage("streamed_tokens")
def tokenize_stream(
    job: Job, out: Tokens, *, source: ModelSource, corpus: Corpus, chunking: Chunking
) -> None:
    name, revision = corpus.source.location, models.revision(corpus.source)
    with draws.streaming(name, corpus.subset, corpus.split, revision) as stream:
        framer = _framer(source)
        reader, characters = corpus.reader(framer), SPOOLED_CHARACTERS * chunking.tokens
        rounds = draws.stream_rounds(reader, stream, characters, _order(job))
        _store(job, out, rounds, reader, framer, chunking)


def _framer(source: Source) -> Framer:
    tokenizer = models.load_tokenizer(source)
    require(tokenizer is not None, "This model was trained on a process and cannot read text.")
    return Framer(tokenizer)


def _order(job: Job) -> int:
    return derive_seed(job.seed, "documents")


def _store(
    job: Job,
    out: Tokens,
    rounds: Iterable[draws.Round],
    reader: Reader,
    framer: Framer,
    chunking: Chunking,
) -> None:
    """Groups are known only once all documents are drawn, so these wait on disk until then."""
    scratch = out.path / SCRATCH
    scratch.mkdir(parents=True, exist_ok=True)
    documents = draws.shuffled(rounds, _order(job), scratch / "documents.sqlite")
    with TemporaryFile(dir=scratch) as spool:
        sizes, repeats = [], 0
        for each in within_budget(tokenize(documents, framer), chunking.tokens):
            pickle.dump(each, spool)
            sizes.append(each.size)
            repeats += each.repeats
        drawn = (each.document for each in _replay(spool, len(sizes)))
        grouping = group_documents(drawn, len(sizes), reader.group_column, job.seed)
        kept = compress(_replay(spool, len(sizes)), grouping.kept)
        shards = _shards(_place(kept, grouping, framer, chunking), chunking.shard_tokens)
        for shard, chunks in enumerate(shards):
            _write_chunks(out, shard, chunks, chunking.context)
    counts = TokenCounts(
        tokens=sum(compress(sizes, grouping.kept)),
        documents=grouping.groups.count,
        repeats=repeats,
        empty=reader.skipped["empty"],
        bos=True,
        sampled=False,
        grouping=list(grouping.groups.notes),
    )
    out.summary.write(counts)


def _replay(spool: IO[bytes], count: int) -> Iterator[Tokenized]:
    spool.seek(0)
    for _ in range(count):
        yield pickle.load(spool)


def _place(
    documents: Iterable[Tokenized], grouping: Grouping, framer: Framer, chunking: Chunking
) -> Iterator[_Placed]:
    for each, group, split in zip(documents, grouping.groups.ids, grouping.splits, strict=True):
        chunks = chunks_of(each.tokens, framer, chunking.context, chunking.skip_tokens)
        for number, chunk in enumerate(chunks):
            yield _Placed(chunk, group, split, opens=number == 0, file=each.document.source)


def _shards(chunks: Iterable[_Placed], shard_tokens: int) -> Iterator[list[_Placed]]:
    held, tokens = [], 0
    for placed in chunks:
        held.append(placed)
        tokens += len(placed.chunk.tokens)
        if tokens >= shard_tokens:
            yield held
            held, tokens = [], 0
    if held:
        yield held


def _write_chunks(out: Tokens, shard: int, placed: list[_Placed], context: int) -> None:
    tokens, lengths, skipped = padded([each.chunk for each in placed], context)
    files = [each.file for each in placed]
    chunks = Chunks(
        tokens=tokens,
        length=lengths,
        document=np.array([each.group for each in placed]),
        split=np.array([each.split for each in placed], np.int8),
        file=None if None in files else np.array(files),
        skipped=skipped if skipped.any() else None,
        opens=np.array([each.opens for each in placed]),
    )
    out.chunks(shard).write(chunks)


@stage("sampled_tokens", parallel="shards", runs_model=True)
def sample_text(job: Job, out: Tokens, *, source: ModelSource, chunking: Chunking) -> None:
    """Each document is one full chunk, drawn at temperature 1 without special tokens."""
    from belief_lab.language.generation import generate, sampler

    model = models.load_model(source, job)
    framer, new = Framer(model.tokenizer), chunking.context - 1
    total = max(len(Split), -(-chunking.tokens // new))
    per_shard = chunking.shard_tokens // chunking.context
    shards = job.to_do(range(-(-total // per_shard)), out.chunks)
    for shard in console.track(shards, "sampling text"):
        documents = np.arange(shard * per_shard, min(total, (shard + 1) * per_shard))
        choose = sampler(job.rng("text", shard), model.tokenizer.all_special_ids)
        texts = generate(model, [np.array([framer.start])] * len(documents), new, choose=choose)
        splits, placed = assign_splits(documents, job.seed), []
        for ids, document, split in zip(texts.tolist(), documents, splits, strict=True):
            tokens = np.array([framer.start, *ids])
            [chunk] = chunks_of(tokens, framer, chunking.context, chunking.skip_tokens)
            placed.append(_Placed(chunk, int(document), split))
        _write_chunks(out, shard, placed, chunking.context)
    if job.rank == 0:
        grouping = [f"Each of the {total:,} samples is its own group."]
        counts = TokenCounts(total * new, total, 0, 0, bos=True, sampled=True, grouping=grouping)
        out.summary.write(counts)
