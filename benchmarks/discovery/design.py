"""The half of the benchmark on which methods may be designed: books, and Python's own library."""

import io
import re
import sysconfig
import tokenize
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from belief_lab.errors import require
from benchmarks.discovery.passages import (
    Corpus,
    Passage,
    corpus_of,
    draw_passages,
    draw_spans,
    inside,
    latest,
)

STRETCHES = 160
"""The books are cut into about this many unbroken stretches, which are their groups."""
MODULES = 300
NOT_LIBRARY = {"site-packages", "test", "tests", "idle_test", "encodings", "pydoc_data", "lib2to3"}

TENSES = ("is|are|am|has|does", "was|were|had|did")
PRONOUNS = ("i", "he", "we")
PERSONS = ("he|him|his|himself|mr|sir", "she|her|hers|herself|mrs|miss|lady")
QUOTATION = re.compile(r'(?:“|(?<![^\s(—])")[^”"\n]*')
QUESTION = re.compile(r'[^\s.!?“”"][^.!?“”"\n]*(?=\?)')


def corpora(books: Path | None) -> dict[str, Callable[[], Corpus]]:
    """What builds each corpus. Prose needs a folder of books."""
    if books is None:
        return {"python": python_library}
    return {"prose": partial(prose, books), "python": python_library}


def prose(folder: Path) -> Corpus:
    """Passages that start a paragraph, from the folder's .txt files, each of which is a book."""
    books = sorted(folder.glob("*.txt"))
    require(len(books) > 1, f"{folder} needs two or more .txt books, and has {len(books)}.")
    groups = []
    for number, book in enumerate(books):
        text = book.read_text(encoding="utf-8-sig")
        edges = np.linspace(0, len(text), max(1, STRETCHES // len(books)) + 1).astype(int)
        for first, last in pairwise(edges):
            stretch, group = text[first:last], f"{book.stem}:{first}"
            starts = [match.end() for match in re.finditer(r"\n(?=\S)", stretch)]
            texts = [stretch[start:end] for start, end in draw_spans(starts, len(stretch), first)]
            groups.append([Passage(group, own, label_prose(own, number)) for own in texts])
    return corpus_of(groups)


def label_prose(text: str, book: int) -> dict[str, np.ndarray]:
    """A state that words set is unknown until the passage has one of them."""
    undotted = re.sub(r"\b(Mr|Mrs|Dr|St)\.", r"\1 ", text)
    return {
        "book": np.full(len(text), book, np.int16),
        "quotation": inside(len(text), (match.span() for match in QUOTATION.finditer(text))),
        "past_tense": _last_word(text, TENSES),
        "pronoun": _last_word(text, PRONOUNS),
        "woman": _last_word(text, PERSONS),
        "question": inside(len(text), (match.span() for match in QUESTION.finditer(undotted))),
    }


def _last_word(text: str, values: Sequence[str]) -> np.ndarray:
    events = [
        (match.end() - 1, value)
        for value, words in enumerate(values)
        for match in re.finditer(rf"\b(?:{words})\b", text, re.IGNORECASE)
    ]
    return latest(len(text), events)


def python_library() -> Corpus:
    """Passages that start a statement. Each module is a group."""
    root = Path(sysconfig.get_path("stdlib"))
    packages = [path for path in root.iterdir() if path.name not in NOT_LIBRARY]
    files = [*root.glob("*.py"), *(file for path in packages for file in path.glob("*.py"))]
    files = sorted(file for file in files if 4_000 < file.stat().st_size < 60_000)
    groups = []
    for index in np.random.default_rng(0).permutation(len(files))[:MODULES]:
        with tokenize.open(files[index]) as file:
            text = file.read()
        labels, starts = label_python(text)
        module = Passage(files[index].relative_to(root).as_posix(), text, labels)
        groups.append(draw_passages(module, starts))
    return corpus_of(groups)


def label_python(text: str) -> tuple[dict[str, np.ndarray], list[int]]:
    """The states along a module, and the starts of the lines that follow a whole statement."""
    spans: dict[str, list[tuple[int, int]]] = {
        state: [] for state in ("docstring", "comment", "condition", "string", "brackets")
    }
    starts, opened, condition, line_is_new = [0], [], None, True
    for kind, start, end in _python_tokens(text):
        word = text[start:end]
        if kind == "COMMENT":
            spans["comment"].append((start, end))
        elif kind == "STRING":
            state = "docstring" if word.endswith(('"""', "'''")) else "string"
            spans[state].append((start, end - 1))
        elif kind == "NEWLINE":
            starts.append(end)
        elif word in ("(", "[", "{"):
            opened.append(start)
        elif word in (")", "]", "}"):
            spans["brackets"].append((opened.pop(), start))
        elif word in ("if", "elif") and line_is_new:
            condition = end - 1
        elif word == ":" and condition is not None and not opened:
            spans["condition"].append((condition, start))
            condition = None
        if kind not in ("COMMENT", "NL", "INDENT", "DEDENT"):
            line_is_new = kind == "NEWLINE"
    return {state: inside(len(text), own) for state, own in spans.items()}, starts


def _python_tokens(text: str) -> Iterator[tuple[str, int, int]]:
    """Each token's kind and span. An f-string is one string, as it was before Python 3.12."""
    lines = [0, *accumulate(map(len, io.StringIO(text)))]
    formats = []
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        kind = tokenize.tok_name[token.type]
        start, end = (lines[row - 1] + column for row, column in (token.start, token.end))
        if kind == "FSTRING_START":
            formats.append(start)
        elif kind == "FSTRING_END":
            kind, start = "STRING", formats.pop()
        if not formats:
            yield kind, start, end
