"""From a corpus to shards of token chunks."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from belief_lab.datamodules.corpus import TOO_FEW, Reader, corpus_files, file_format
from belief_lab.datamodules.draws import file_rounds, shuffled, stream_rounds
from belief_lab.datamodules.rows import shard_file
from belief_lab.errors import UserError, require
from belief_lab.language.models import hub_errors, load_model, load_tokenizer, start_token
from belief_lab.pipelines.geometry.estimates import plan_language
from belief_lab.runs import console
from belief_lab.runs.folder import Run
from belief_lab.runs.stages import RESUME, Job, Source, Stage, derive_seed, stage
from belief_lab.runs.store import digest, write_arrays, write_json
from belief_lab.settings.sources import DataSettings, ModelSettings
from belief_lab.stats.splits import Split, assign_splits

__all__ = ["corpus_tokens", "plan_language"]

SPOOLED_CHARACTERS = 6
"""For each token that is wanted; English has about 4."""


@dataclass(frozen=True)
class Chunking:
    tokens: int
    context: int
    shard_tokens: int


def corpus_tokens(
    run: Run, source: Source, model: ModelSettings, data: DataSettings, label: str = ""
) -> Stage:
    """The `chunks` shards of the user's files, of a hub data set, or of the model's own text."""
    name = f"{label.rstrip('_ ')}_tokens" if label else "tokens"
    shared = {"source": source, "chunking": Chunking(data.tokens, data.context, data.shard_tokens)}
    if data.path:
        reading = {"text_field": data.text_field, "encoding": data.encoding}
        tokens = run.stage(tokenize_files, name, corpus=_files(data.path), **reading, **shared)
    elif data.dataset:
        part = {"subset": data.subset, "split": data.split, "text_field": data.text_field}
        tokens = run.stage(tokenize_stream, name, dataset=_dataset(data.dataset), **part, **shared)
    else:
        tokens = run.stage(sample_text, name, gpus=model.gpus, **shared)
    console.say(_describe(tokens.json("summary"), data.tokens))
    return tokens


def _describe(summary: dict[str, Any], wanted: int) -> str:
    notes = {
        " sampled from the model itself, since no corpus was given": summary["sampled"],
        f", all that the corpus has of the {wanted:,} asked for": summary["tokens"] < wanted,
        f"; {summary['repeats']:,} repeated documents left out": summary["repeats"],
        f"; {summary['empty']:,} empty records": summary["empty"],
    }
    said = "".join(note for note, holds in notes.items() if holds)
    return f"{summary['tokens']:,} tokens in {summary['documents']:,} documents{said}."


def _files(path: str) -> Source:
    files, _ = corpus_files(path)
    formats = ",".join(map(file_format, files))
    return Source(str(Path(path).expanduser().resolve()), f"{digest(*files)} {formats}")


def _dataset(name: str) -> Source:
    if Path(name).is_dir():
        return _files(name)
    from huggingface_hub import dataset_info

    with _streaming(name):
        return Source(name, str(dataset_info(name).sha))


@contextmanager
def _streaming(name: str) -> Iterator[None]:
    try:
        with hub_errors(name, "datasets/"):
            yield
    except UserError:
        raise
    except (ValueError, FileNotFoundError) as error:
        raise UserError(
            f"The data set {name} could not be read; check data.dataset, data.subset and"
            f" data.split. {' '.join(str(error).split())[:300]}"
        ) from None


@stage("tokens", version=1)
def tokenize_files(
    job: Job, *, source: Source, corpus: Source, text_field: str, encoding: str, chunking: Chunking
) -> None:
    reader, (files, _) = Reader(text_field, encoding), corpus_files(corpus.location)
    rounds = file_rounds(reader, files, SPOOLED_CHARACTERS * chunking.tokens, _order(job))
    _tokenize(job, source, rounds, reader, chunking)


@stage("streamed_tokens", version=1)
def tokenize_stream(
    job: Job,
    *,
    source: Source,
    dataset: Source,
    subset: str | None,
    split: str,
    text_field: str,
    chunking: Chunking,
) -> None:
    from datasets import load_dataset

    revision = None if Path(dataset.location).is_dir() else dataset.fingerprint
    with _streaming(dataset.location):
        stream = load_dataset(
            dataset.location, subset, split=split, revision=revision, streaming=True
        )
    reader = Reader(text_field)
    rounds = stream_rounds(reader, stream, SPOOLED_CHARACTERS * chunking.tokens, _order(job))
    _tokenize(job, source, rounds, reader, chunking)


def _order(job: Job) -> int:
    return derive_seed(job.seed, "documents")


def _tokenize(
    job: Job, source: Source, rounds: Iterable[Iterable[str]], reader: Reader, chunking: Chunking
) -> None:
    """Whole documents, until there are enough tokens. Every chunk starts with BOS."""
    tokenizer = load_tokenizer(source)
    require(tokenizer is not None, "This model was trained on a process and cannot read text.")
    start, step = start_token(tokenizer), chunking.context - 1
    totals = dict.fromkeys(("tokens", "documents", "repeats"), 0)
    shards, held, held_tokens = count(), [], 0
    for text, copies in shuffled(rounds, _order(job), job.path / RESUME / "documents.sqlite"):
        # Text that spells a special token stays text, so BOS is only ever at position 0.
        ids = tokenizer.encode(
            text, add_special_tokens=False, split_special_tokens=True, verbose=False
        )
        for first in range(0, len(ids), step):
            held.append((totals["documents"], [start, *ids[first : first + step]]))
            held_tokens += len(held[-1][1])
            if held_tokens >= chunking.shard_tokens:
                _write_chunks(job, next(shards), held, chunking.context)
                held, held_tokens = [], 0
        totals["tokens"] += len(ids)
        totals["documents"] += bool(ids)
        totals["repeats"] += copies
        if totals["tokens"] >= chunking.tokens and totals["documents"] >= len(Split):
            break
    require(totals["documents"] >= len(Split), TOO_FEW)
    if held:
        _write_chunks(job, next(shards), held, chunking.context)
    kind = {"empty": reader.skipped["empty"], "bos": True, "sampled": False}
    write_json(job.path / "summary.json", totals | kind)


def _write_chunks(job: Job, shard: int, chunks: list[tuple[int, list[int]]], context: int) -> None:
    documents = np.array([document for document, _ in chunks])
    arrays = {
        "tokens": np.array([ids + ids[:1] * (context - len(ids)) for _, ids in chunks], np.int32),
        "length": np.array([len(ids) for _, ids in chunks], np.int32),
        "document": documents,
        "split": assign_splits(documents, job.seed),
    }
    write_arrays(shard_file(job.path, "chunks", shard), arrays)


@stage("sampled_tokens", version=1, parallel="shards")
def sample_text(job: Job, *, source: Source, gpus: int, chunking: Chunking) -> None:
    """Each document is one full chunk, drawn at temperature 1 without special tokens."""
    from belief_lab.language.generation import generate, sampler

    model = load_model(source, job, gpus)
    start, new = start_token(model.tokenizer), chunking.context - 1
    total = max(len(Split), -(-chunking.tokens // new))
    per_shard = chunking.shard_tokens // chunking.context
    shards = job.to_do(range(-(-total // per_shard)), lambda i: shard_file(job.path, "chunks", i))
    for shard in console.track(shards, "sampling text"):
        documents = range(shard * per_shard, min(total, (shard + 1) * per_shard))
        choose = sampler(job.rng("text", shard), model.tokenizer.all_special_ids)
        texts = generate(model, [np.array([start])] * len(documents), new, choose=choose)
        chunks = [(d, [start, *ids]) for d, ids in zip(documents, texts.tolist(), strict=True)]
        _write_chunks(job, shard, chunks, chunking.context)
    if job.rank == 0:
        totals = {"tokens": total * new, "documents": total, "repeats": 0, "empty": 0}
        write_json(job.path / "summary.json", totals | {"bos": True, "sampled": True})
