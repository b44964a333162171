"""What a corpus holds, read before a run starts."""

from collections import Counter

from belief_lab.datamodules.corpus import TOO_FEW, Reader, corpus_files, file_format
from belief_lab.errors import require
from belief_lab.settings.corpus import DataSettings
from belief_lab.stats.splits import Split

PLANNED_CHARACTERS = 100_000_000


def survey(data: DataSettings) -> tuple[list[str], int]:
    """What the corpus holds, and about how many tokens of it will be used."""
    use = f"{data.tokens:,} tokens in chunks of {data.context}"
    if not data.path:
        if data.dataset:
            line = f"Corpus: {use}, streamed from {data.dataset} once the run starts."
            return [line], data.tokens
        return [f"No corpus is given, so {use} will be sampled from the model."], data.tokens
    files, others = corpus_files(data.path, data.text_field)
    reader = Reader(data.text_field, data.encoding)
    documents = characters = 0
    distinct: set[str] = set()
    whole = True
    for text in (text for file in files for text in reader.documents(file)):
        documents, characters = documents + 1, characters + len(text)
        if len(distinct) < len(Split):
            distinct.add(text)
        if characters >= PLANNED_CHARACTERS or documents >= PLANNED_CHARACTERS // 200:
            whole = False
            break
    require(len(distinct) >= len(Split), TOO_FEW)
    formats = ", ".join(f"{n} {kind}" for kind, n in Counter(map(file_format, files)).items())
    lines = [
        f"Corpus: {formats} file(s), with {'' if whole else 'over '}{documents:,} documents and"
        f" {characters:,} characters. Up to about {use} are drawn from them."
    ]
    if found := Counter(name for name in reader.encodings.values() if not name.startswith("utf-8")):
        listed = ", ".join(f"{n:,} file(s) as {name}" for name, n in found.items())
        lines.append(f"Read {listed}; if that is wrong, set --data.encoding.")
    if reader.skipped["empty"]:
        lines.append(f"Left out: {reader.skipped['empty']:,} record(s) with no text.")
    if others:
        lines.append(
            f"Left out: {others:,} file(s) of other kinds, or taken for notes or metadata."
        )
    return lines, min(data.tokens, characters) if whole else data.tokens
