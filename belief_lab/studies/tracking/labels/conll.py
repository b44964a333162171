"""A CoNLL file as a table: a word and its tags on each line, and a blank line after a sentence."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from belief_lab.datamodules import limits
from belief_lab.datamodules.table_files import FORMATS, Row
from belief_lab.datamodules.tables import DataTable
from belief_lab.datamodules.text_files import Lines, encoding_of, suffix
from belief_lab.errors import UserError, require
from belief_lab.stats.leaks import MIN_GROUPS

SUFFIXES = (".conll", ".conllu", ".conllx", ".iob", ".iob2", ".bio")
CONLL_U = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
SAMPLE_LINES = 500
_NEW_DOCUMENT = re.compile(r"-DOCSTART-|#\s*(newdoc|begin document)")
_WORD_NUMBER = re.compile(r"\d+([-.]\d+)?")

Line = tuple[int, list[str]]
"""Its number and its fields."""


@dataclass
class _Sentence:
    document: int
    lines: list[Line] = field(default_factory=list)


def is_conll(path: Path, encoding: str | None) -> bool:
    """By its suffix or, for one like .txt or .tsv, by blocks of lines with equally many fields."""
    if suffix(path) in SUFFIXES:
        return True
    if suffix(path) in (*FORMATS, ".csv"):
        return False
    lines = Lines(path, encoding_of(path, encoding), limits.MAX_BYTES)
    sentences = list(_sentences(islice(lines, SAMPLE_LINES)))
    rows = [fields for sentence in sentences for _, fields in sentence.lines]
    has_blocks = 3 <= len(sentences) <= len(rows) / 2
    has_one_width = len({len(fields) for fields in rows}) == 1
    return has_blocks and has_one_width and not any(" " in fields[0] for fields in rows)


def read_conll(
    path: Path, *, words: str | int | None, tags: str | int | None, encoding: str | None
) -> tuple[DataTable, str]:
    """A table of words and tags, and a sentence that says how it was made.

    A row is a document where the file marks enough of them, and else a sentence.
    """
    limits.check_text(path)
    encoding = encoding_of(path, encoding)
    sample = list(islice(_sentences(Lines(path, encoding, limits.MAX_LINE)), SAMPLE_LINES))
    require(sample, "It holds no words.")
    width = len(sample[0].lines[0][1])
    require(width > 1, f"Row {sample[0].lines[0][0]} has a word and no tag.")
    is_numbered = width > 2 and all(
        _WORD_NUMBER.fullmatch(fields[0]) for sentence in sample for _, fields in sentence.lines
    )
    names = CONLL_U if is_numbered and width == len(CONLL_U) else ()
    word = _column(words, names, width, "text", default=int(is_numbered))
    tag = _column(tags, names, width, "tags", default=names.index("upos") if names else width - 1)
    require(word != tag, "Give data.tags_column another column than the words'.")

    sentences, documents = list[Row](), dict[int, Row]()
    for sentence in _sentences(Lines(path, encoding, limits.MAX_LINE)):
        limits.check_rows(len(sentences))
        own = list(zip(*_tagged(sentence.lines, width, word, tag, is_numbered), strict=True))
        if own:
            sentences.append(_row(sentence.lines[0][0], *own))
            whole = documents.setdefault(sentence.document, _row(sentence.lines[0][0], [], []))
            for held, added in zip(whole.values, own, strict=True):
                held += added
    has_documents = len(documents) >= MIN_GROUPS
    rows = list(documents.values()) if has_documents else sentences
    table = DataTable({"text": 0, "tags": 1}, ["words", "tags"], rows, [], encoding, declined=set())
    return table, (
        f"Read as CoNLL, with words from column {word} and tags from column {tag}. Each"
        f" {'document' if has_documents else 'sentence'} is a text."
    )


def _row(number: int, words: Iterable[str], tags: Iterable[str]) -> Row:
    return Row(number, ["words", "tags"], [list(words), list(tags)])


def _sentences(lines: Iterable[str]) -> Iterator[_Sentence]:
    """A line that opens with # is a comment, unless it has a word's fields, as a hashtag has."""
    sentence, width = _Sentence(0), 0
    for number, line in enumerate(lines, 1):
        text = line.strip()
        fields = [each.strip() for each in text.split("\t")] if "\t" in text else text.split()
        is_new_document = _NEW_DOCUMENT.match(text) is not None
        if is_new_document or not text:
            if sentence.lines:
                yield sentence
            sentence = _Sentence(sentence.document + is_new_document)
        elif not text.startswith("#") or _is_word(text, fields, width):
            sentence.lines.append((number, fields))
            width = width or len(fields)
    if sentence.lines:
        yield sentence


def _is_word(text: str, fields: list[str], width: int) -> bool:
    if " = " in text or text.startswith("#end document"):
        return False
    return len(fields) == width if width else "\t" in text and not text.startswith("# ")


def _column(
    wanted: str | int | None, names: tuple[str, ...], width: int, role: str, default: int
) -> int:
    name = str(default if wanted is None else wanted).lower()
    if name in names:
        return names.index(name)
    if name.isdecimal() and int(name) < width:
        return int(name)
    named = f", or one of {', '.join(names)}" if names else ""
    raise UserError(f"data.{role}_column is {wanted!r}; set it from 0 to {width - 1}{named}.")


def _tagged(
    lines: list[Line], width: int, word: int, tag: int, is_numbered: bool
) -> Iterator[tuple[str, str]]:
    """Each word as it is written, with the space after it, and its tag.

    CoNLL-U lists the parts of a word like "don't" below it. The word has its last part's tag.
    """
    whole, last_part = None, ""
    for number, fields in lines:
        require(
            len(fields) == width,
            f"Row {number} has {len(fields)} field(s), and the first word has {width}.",
        )
        place = fields[0] if is_numbered else ""
        if "-" in place:
            whole, last_part = fields, place.partition("-")[2]
        elif "." not in place and (whole is None or place == last_part):
            written, whole = whole or fields, None
            space = "" if "SpaceAfter=No" in written[-1] and number != lines[-1][0] else " "
            yield written[word] + space, fields[tag]
