"""What a corpus holds, read before a run starts."""

from collections import Counter

from belief_lab.datamodules.corpus import TOO_FEW, Reader, file_format
from belief_lab.datamodules.draws import file_documents
from belief_lab.datamodules.folders import CorpusFiles, corpus_files
from belief_lab.errors import require
from belief_lab.settings.corpus import DataSettings
from belief_lab.stats.splits import Split

PLANNED_CHARACTERS = 100_000_000


def survey(data: DataSettings) -> tuple[list[str], int]:
    """What the corpus holds, and about how many tokens of it will be used."""
    use = f"{data.tokens:,} tokens in chunks of {data.context}"
    if not data.folder_or_file:
        if data.dataset:
            line = f"Corpus: {use}, streamed from {data.dataset} once the run starts."
            return [line], data.tokens
        return [f"No corpus is given, so {use} will be sampled from the model."], data.tokens
    found = corpus_files(data.folder_or_file, data.text_field, data.split)
    check_groups_exist(found, data.group_column)
    reader = Reader(data.text_field, data.encoding, data.group_column)
    documents = chats = characters = 0
    distinct: set[str] = set()
    whole = True
    for document in file_documents(reader, found.files):
        documents, chats = documents + 1, chats + bool(document.chat)
        characters += len(document.text)
        if len(distinct) < len(Split):
            distinct.add(document.text)
        if characters >= PLANNED_CHARACTERS or documents >= PLANNED_CHARACTERS // 200:
            whole = False
            break
    require(len(distinct) >= len(Split), TOO_FEW)
    kinds = Counter(map(file_format, found.files))
    formats = ", ".join(f"{n:,} {kind}" for kind, n in kinds.items())
    lines = [
        f"Corpus: {formats} file(s), with {'' if whole else 'over '}{documents:,} documents and"
        f" {characters:,} characters. Up to about {use} are drawn from them."
    ]
    if chats:
        lines.append(f"{chats:,} of them are chats, which go through the model's chat template.")
    lines += reading_notes(reader) + found.notes()
    return lines, min(data.tokens, characters) if whole and not chats else data.tokens


def check_groups_exist(found: CorpusFiles, group_column: str | None) -> None:
    has_fields = any(file_format(file) not in ("text", "source") for file in found.files)
    require(
        has_fields or not group_column,
        f"data.group_column is {group_column!r}, but files of text or code have no fields. Leave"
        " it unset, and each file is a group.",
    )


def reading_notes(reader: Reader) -> list[str]:
    """Sentences on the encodings that a reader has met, and the records that it has skipped."""
    notes = []
    if found := Counter(name for name in reader.encodings.values() if not name.startswith("utf-8")):
        listed = ", ".join(f"{n:,} file(s) as {name}" for name, n in found.items())
        notes.append(f"Read {listed}; if that is wrong, set --data.encoding.")
    if reader.skipped["empty"]:
        notes.append(f"Left out: {reader.skipped['empty']:,} record(s) with no text.")
    return notes
