"""From a corpus to token sequences in memory, each with its group, split and source."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from belief_lab.datamodules import draws
from belief_lab.datamodules.corpus import Document, Reader
from belief_lab.datamodules.document_groups import group_documents
from belief_lab.datamodules.folders import CorpusFiles, corpus_files, python_library
from belief_lab.datamodules.survey import check_groups_exist, reading_notes
from belief_lab.errors import require
from belief_lab.language.excerpts import spelling
from belief_lab.language.whole_texts import Framer
from belief_lab.runs.stages import derive_seed
from belief_lab.settings.common import explained
from belief_lab.settings.corpus import DataSettings
from belief_lab.stats.splits import Split

PASSAGE_CHARACTERS = 6
"""For each token of the context. English has about 4, so a passage fills at least one sequence."""
PLENTY = 8
"""With so many characters for each token that is wanted, passages are drawn. Less is read whole."""

Texts = Iterable[Any] | str | os.PathLike[str] | DataSettings | None
"""Strings, chats or records; a path; settings that name a corpus; or None, for Python's library."""


@dataclass(frozen=True)
class Tokenized:
    document: Document
    tokens: np.ndarray
    """The start token, or the first of a chat's template, and then the rest."""
    repeats: int = 0
    """The exact copies of it that were left out."""

    @property
    def size(self) -> int:
        """The first token is not counted, since it is never analysed."""
        return len(self.tokens) - 1


@dataclass(frozen=True)
class Chunk:
    tokens: np.ndarray
    skipped: np.ndarray
    """Marks the tokens of `data.skip_tokens`."""


@dataclass(frozen=True)
class Sequences:
    """Sequences in random order, but that those of one passage or chat follow each other."""

    tokens: np.ndarray
    """(sequences, positions), padded on the right. Position 0 holds a start token."""
    real: np.ndarray
    """(sequences, positions): marks what is not padding."""
    analysed: np.ndarray
    """(sequences, positions): the real tokens, less position 0 and `data.skip_tokens`."""
    groups: np.ndarray
    """(sequences,), numbered from 0."""
    splits: np.ndarray
    """(sequences,): each one's `Split`."""
    sources: list[str]
    """Each one's file, or its place in the list that was given."""
    notes: list[str]
    """Sentences on what was read and left out, what the groups are and what an interval covers."""


def tokenize(documents: Iterable[tuple[Document, int]], framer: Framer) -> Iterator[Tokenized]:
    """Documents and their repeats, as `draws.shuffled` gives them. One with no token is dropped."""
    for document, repeats in documents:
        if len(tokens := framer.tokens(document.chat or document.text)) > 1:
            yield Tokenized(document, np.array(tokens, np.int32), repeats)


def within_budget(documents: Iterable[Tokenized], tokens: int) -> Iterator[Tokenized]:
    """Whole documents, until there are enough tokens and a document for each split."""
    for count, each in enumerate(documents, 1):
        yield each
        tokens -= each.size
        if tokens <= 0 and count >= len(Split):
            return


def chunks_of(
    tokens: np.ndarray, framer: Framer, context: int, skip_tokens: Sequence[str] = ()
) -> list[Chunk]:
    """A document's tokens in chunks. Each after the first gets a start token of its own."""
    rest, step = tokens[1:], context - 1
    skipped, chunks = spelling(framer.tokenizer, rest.tolist(), skip_tokens), []
    for first in range(0, len(rest), step):
        opening, own = framer.start if first else tokens[0], slice(first, first + step)
        chunks.append(Chunk(np.insert(rest[own], 0, opening), np.insert(skipped[own], 0, False)))
    return chunks


def padded(chunks: Sequence[Chunk], positions: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The chunks' tokens, each padded with its first; their lengths; and their skipped tokens."""
    tokens = np.empty((len(chunks), positions), np.int32)
    skipped = np.zeros(tokens.shape, bool)
    lengths = np.array([len(chunk.tokens) for chunk in chunks], np.int32)
    for row, (chunk, length) in enumerate(zip(chunks, lengths, strict=True)):
        tokens[row, :length], tokens[row, length:] = chunk.tokens, chunk.tokens[0]
        skipped[row, :length] = chunk.skipped
    return tokens, lengths, skipped


def read_sequences(
    texts: Texts,
    tokenizer: Any,
    *,
    context: int,
    tokens: int,
    seed: int = 0,
    groups: Iterable[Any] | None = None,
    settings: DataSettings | None = None,
) -> Sequences:
    """About `tokens` tokens from all over a corpus, in sequences of at most `context`.

    `groups` gives each text of a list its group, and `settings` say how a list is read. Of
    settings, `tokens` and `context` are not read.
    """
    data = settings or _settings(texts)
    framer, order = Framer(tokenizer), derive_seed(seed, "documents")
    require(context >= 2, f"The context is {context}; set it to 2 or more.")
    is_list = not isinstance(texts, str | os.PathLike | DataSettings | None)
    require(is_list or groups is None, "`groups` needs a list of texts; set data.group_column.")
    group_column = data.group_column if groups is None else "group"
    reader = Reader(data.text_field, data.encoding, group_column, markers=framer.markers)
    draw = _Draw(reader, framer, context=context, tokens=tokens, seed=order)
    if is_list:
        records = _records(texts, groups)
        drawn, notes = draw.from_records(records), list[str]()
        names = [f"text {number}" for number in range(1, len(records) + 1)]
    elif data.dataset and not data.folder_or_file:
        with draws.streaming(data.dataset, data.subset, data.split, data.revision) as stream:
            drawn, names, notes = draw.from_stream(stream), [data.dataset], []
    else:
        files, notes = _files(data)
        drawn, names = draw.from_files(files.files), files.names

    grouping = group_documents((each.document for each in drawn), len(drawn), group_column, seed)
    kept = [each for each, is_kept in zip(drawn, grouping.kept, strict=True) if is_kept]
    chunks = [chunks_of(each.tokens, framer, context, data.skip_tokens) for each in kept]
    owner = np.repeat(np.arange(len(kept)), [len(own) for own in chunks])
    positions = min(context, max(len(each.tokens) for each in kept))
    ids, lengths, skipped = padded([chunk for own in chunks for chunk in own], positions)
    real = np.arange(positions) < lengths[:, None]
    notes += reading_notes(reader)
    if repeats := sum(each.repeats for each in drawn):
        notes.append(f"Left out: {repeats:,} exact repeats.")
    return Sequences(
        tokens=ids,
        real=real,
        analysed=real & ~skipped & (np.arange(positions) > 0),
        groups=grouping.groups.ids[owner],
        splits=grouping.splits[owner],
        sources=[names[kept[number].document.source or 0] for number in owner],
        notes=[*notes, *grouping.groups.notes],
    )


def _settings(texts: Texts) -> DataSettings:
    if isinstance(texts, DataSettings):
        return texts
    with explained():
        return DataSettings(path=os.fspath(texts) if isinstance(texts, str | os.PathLike) else None)


def _records(texts: Any, groups: Iterable[Any] | None) -> list[Any]:
    is_frame = hasattr(texts, "columns") and hasattr(texts, "to_dict")
    require(
        isinstance(texts, Iterable) and not isinstance(texts, dict | bytes),
        f"The texts are a {type(texts).__name__}; give a list of strings or chats, or a path.",
    )
    records = texts.to_dict("records") if is_frame else list(texts)
    if groups is None:
        return records
    keys = list(groups)
    require(len(keys) == len(records), f"{len(records):,} texts have {len(keys):,} groups.")
    fields = (record if isinstance(record, dict) else {"text": record} for record in records)
    return [own | {"group": key} for own, key in zip(fields, keys, strict=True)]


def _files(data: DataSettings) -> tuple[CorpusFiles, list[str]]:
    if path := data.folder_or_file:
        files = corpus_files(Path(path), data.text_field, data.split)
        notes = files.notes()
    else:
        files = python_library()
        notes = ["No corpus was given, so the text is the source of Python's own library."]
    check_groups_exist(files, data.group_column)
    return files, notes


@dataclass(frozen=True)
class _Draw:
    """Draws passages of about one sequence, so that a small budget reaches many records."""

    reader: Reader
    framer: Framer
    context: int
    tokens: int
    seed: int

    def from_records(self, records: list[Any]) -> list[Tokenized]:
        def documents(reader: Reader) -> draws.Round:
            for number, record in enumerate(records):
                yield from reader.record(record, f"Text {number + 1}", number)

        if self._is_plenty(documents(self._trial_reader())):
            return self._passages([documents(self._passage_reader())])
        return self._whole(documents(self._whole_reader()))

    def from_files(self, files: list[Path]) -> list[Tokenized]:
        if self._is_plenty(draws.file_documents(self._trial_reader(), files)):
            reader, spooled = self._passage_reader(), 2 * PLENTY * self.tokens
            return self._passages(draws.file_rounds(reader, files, spooled, self.seed))
        return self._whole(draws.file_documents(self._whole_reader(), files))

    def from_stream(self, stream: Any) -> list[Tokenized]:
        spooled = 10 * PLENTY * self.tokens  # more than is needed, to reach more records
        return self._passages(
            draws.stream_rounds(self._passage_reader(), stream, spooled, self.seed)
        )

    def _passage_reader(self) -> Reader:
        return replace(self.reader, characters=PASSAGE_CHARACTERS * self.context)

    def _whole_reader(self) -> Reader:
        return replace(self.reader, characters=PLENTY * self.tokens)

    def _trial_reader(self) -> Reader:
        """Unlike the others, it adds nothing to the count of skipped records."""
        return replace(self.reader, skipped=self.reader.skipped.copy())

    def _is_plenty(self, documents: draws.Round) -> bool:
        totals = accumulate(len(document.text) for document in documents)
        return any(total > PLENTY * self.tokens for total in totals)

    def _passages(self, rounds: Iterable[draws.Round]) -> list[Tokenized]:
        passages = tokenize(draws.shuffled(rounds, self.seed), self.framer)
        return list(within_budget(map(self._full_sequences, passages), self.tokens))

    def _full_sequences(self, passage: Tokenized) -> Tokenized:
        """Text is plentiful, so a passage loses the tail that would need padding."""
        step = self.context - 1
        if passage.size < step or passage.document.dialogue:
            return passage
        return replace(passage, tokens=passage.tokens[: 1 + passage.size // step * step])

    def _whole(self, documents: draws.Round) -> list[Tokenized]:
        """Text is scarce, so records are tokenised whole, and only then cut into passages."""
        records = tokenize(draws.shuffled([documents], self.seed), self.framer)
        passages: list[Tokenized] = []
        for each in sorted(records, key=lambda each: each.document.place):
            passages += self._cut(each, first_place=len(passages))
        order = np.random.default_rng(self.seed).permutation(len(passages))
        return list(within_budget((passages[number] for number in order), self.tokens))

    def _cut(self, record: Tokenized, first_place: int) -> Iterator[Tokenized]:
        """A passage for each full sequence. The last takes the tail too, and a chat stays whole."""
        step, document = self.context - 1, record.document
        if document.dialogue or record.size < 2 * step:
            yield replace(record, document=replace(document, place=first_place))
            return
        parts = np.split(record.tokens[1:], np.arange(1, record.size // step) * step)
        for number, own in enumerate(parts):
            text, place = self.framer.tokenizer.decode(own), first_place + number
            tokens, repeats = np.insert(own, 0, self.framer.start), 0 if number else record.repeats
            yield Tokenized(replace(document, text=text, place=place), tokens, repeats)
