"""The sealed half of the benchmark. Whoever designs a method of discovery must not read on.

Its texts are files of the installed packages, whose versions constraints.txt pins. Its states were
chosen by how common they are and how little the current token tells of them, with no model run.
"""

import ast
import re
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import distributions
from itertools import accumulate, islice, pairwise
from pathlib import Path

import numpy as np
from markdown_it import MarkdownIt

from benchmarks.discovery.passages import (
    UNKNOWN,
    Corpus,
    Passage,
    corpus_of,
    draw_passages,
    inside,
    latest,
)

Labelled = tuple[dict[str, np.ndarray], list[int]]
"""The states along a document, and the places at which a passage may start."""
PACKAGES = Path(sysconfig.get_path("purelib"))
DOCUMENTS = 300
LONG_LINE, MOST_COPIED = 30, 0.3

HEADER_FOLDERS = (
    "torch/include/c10",
    "torch/include/ATen/core",
    "torch/include/ATen/native",
    "torch/include/torch/csrc",
    "pyarrow/include/arrow",
)
NOT_CODE = re.compile(r"//[^\n]*|/\*.*?\*/|\"(?:\\.|[^\"\\\n])*\"|'(?:\\.|[^'\\\n])'", re.DOTALL)
DIRECTIVE = re.compile(r"^[ \t]*(#(?:[^\n]*\\\n)*[^\n]*)", re.MULTILINE)
NAMESPACE, CLASS, FUNCTION = range(3)

DOCUMENTED = ("numpy", "scipy", "sklearn", "statsmodels", "pandas")
SECTION = re.compile(r"^([A-Z][\w ]+)\n-{3,}$", re.MULTILINE)
DISCUSSION, PARAMETERS, RETURNS, EXAMPLES = range(4)
SECTIONS = {"Notes": DISCUSSION, "Parameters": PARAMETERS, "Returns": RETURNS, "Examples": EXAMPLES}
ENTRY = re.compile(r"^[\w*][\w*, ]* (:) ([^\n]+)(?:\n+ [^\n]*)*", re.MULTILINE)
TYPES = (r"array|ndarray|\{array", r"int\b|float\b|scalar\b", r"bool", r"str\b|\{['\"]")


def corpora() -> dict[str, Callable[[], Corpus]]:
    """What builds each corpus."""
    return {"markdown": markdown, "cpp": headers, "reference": reference_pages}


def markdown() -> Corpus:
    """The packages' READMEs and other Markdown files."""
    texts = {
        package.name: package.metadata["Description"]
        for package in distributions(path=[str(PACKAGES)])
        if "markdown" in str(package.metadata["Description-Content-Type"])
        and package.name != "belief-lab"
    }
    files = [file for file in PACKAGES.rglob("*.md") if "licen" not in str(file).lower()]
    named = [(name, texts[name]) for name in sorted(texts) if texts[name]]
    return _corpus([*named, *_read(files)], label_markdown)


def label_markdown(text: str) -> Labelled:
    lines = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    blocks: dict[str, list[tuple[int, int]]] = {"fence": [], "heading_open": [], "item": []}
    starts = []
    for token in MarkdownIt().enable("table").parse(text):
        if token.map is None:
            continue
        start, end = (lines[line] for line in token.map)
        written = text[start:end]
        first, last = end - len(written.lstrip()), start + len(written.rstrip())
        if token.level == 0:
            starts.append(start)
        if token.type == "fence":
            blocks["fence"].append((first + 2, last - 1))
        elif token.type == "heading_open" and token.markup.startswith("#"):
            blocks["heading_open"].append((first, last))
        elif token.type == "list_item_open":
            blocks["item"].append((first, last))
    prose = _blanked(text, blocks["fence"])
    spans = {
        "code_block": blocks["fence"],
        "heading": blocks["heading_open"],
        "list_item": blocks["item"],
        "inline_code": [
            (match.end(1) - 1, match.end() - 1)
            for match in re.finditer(r"(?<!`)(`{1,2})[^`\n]+\1(?!`)", prose)
        ],
        "html_tag": [
            match.span() for match in re.finditer(r"</?[a-z][a-z0-9]*\b[^<>]*(?=>)", prose)
        ],
    }
    return {state: inside(len(text), own) for state, own in spans.items()}, starts


def headers() -> Corpus:
    """C++ headers of PyTorch and Arrow, without the folders that are generated."""
    files = [file for folder in HEADER_FOLDERS for file in (PACKAGES / folder).rglob("*.h")]
    return _corpus(_read(file for file in files if 5_000 < file.stat().st_size < 60_000), label_cpp)


def label_cpp(text: str) -> Labelled:
    """Passages start after a blank line, past the licence that opens a file."""
    uncommented = _blanked(text, (match.span() for match in NOT_CODE.finditer(text)))
    directives = [match.span(1) for match in DIRECTIVE.finditer(uncommented)]
    code = _blanked(uncommented, directives)
    returns = [(match.start() + 5, match.end()) for match in re.finditer(r"\breturn\b[^;]*", code)]
    assigned = re.finditer(r"(?<=[\s+*/|&-])=(?!=)[^;{]*(?=;)", code)
    values = [match.span() for match in assigned if match[0].count("(") == match[0].count(")")]
    labels = {
        "scope": latest(len(text), _scopes(code), first=NAMESPACE),
        "directive": inside(len(text), directives),
        "return": inside(len(text), returns),
        "assigned_value": inside(len(text), values),
    }
    ignored = inside(len(text), (match.span() for match in NOT_CODE.finditer(text)))
    breaks = [match.end() for match in re.finditer(r"\n\n(?=[^\n])", text)]
    first = uncommented.find("#include")
    return labels, [start for start in breaks if start > first and not ignored[start - 1]]


def _scopes(code: str) -> Iterator[tuple[int, int]]:
    """At each brace, whether the text is now in a namespace, a class or a function's body."""
    scopes, statement = [NAMESPACE], 0
    for mark in re.finditer(r"[{};]", code):
        head, statement = code[statement : mark.start()], mark.end()
        if mark[0] == ";":
            continue
        if mark[0] == "}":
            scopes = scopes[:-1] or [NAMESPACE]
        elif scopes[-1] == FUNCTION:
            scopes.append(FUNCTION)
        elif re.search(r"\b(namespace|extern)\b[^()]*$", head):
            scopes.append(NAMESPACE)
        elif re.search(r"\b(class|struct|union|enum)\b[^()]*$", head):
            scopes.append(CLASS)
        elif ")" in head:
            scopes.append(FUNCTION)
        else:
            scopes.append(scopes[-1])
        yield mark.start(), scopes[-1]


def reference_pages() -> Corpus:
    """The reStructuredText reference pages of scientific packages, one document for each module."""
    files = [file for name in DOCUMENTED for file in (PACKAGES / name).rglob("*.py")]
    modules = _read(file for file in files if file.stat().st_size < 150_000)
    documented = ((name, text) for name, text in modules if text.count(" Examples\n") > 1)
    return _corpus(((name, _pages(text)) for name, text in documented), label_reference)


def _pages(module: str) -> str:
    """A module's pages, each ended by a form feed."""
    kinds = (ast.FunctionDef, ast.ClassDef)
    nodes = [node for node in ast.walk(ast.parse(module)) if isinstance(node, kinds)]
    pages = [ast.get_docstring(node) or "" for node in nodes]
    return "".join(f"{page}\n\f" for page in pages if SECTION.search(page))


def label_reference(text: str) -> Labelled:
    """Passages start a page or a section. Rarer sections and types are left unknown."""
    pages = [0, *(match.end() for match in re.finditer("\f", text))]
    titles = list(SECTION.finditer(text))
    events = [(start, DISCUSSION) for start in pages]
    events += [(title.end(1) - 1, SECTIONS.get(title[1], UNKNOWN)) for title in titles]
    section = latest(len(text), events)
    entries = [own for own in ENTRY.finditer(text) if section[own.start()] in (PARAMETERS, RETURNS)]
    described = np.full(len(text), UNKNOWN, np.int8)
    for entry in entries:
        for value, pattern in enumerate(TYPES):
            if re.match(pattern, entry[2]):
                described[entry.end(2) : entry.end()] = value
    typed = re.finditer(r"^(?:>>>|\.\.\.) [^\n]*", text, re.MULTILINE)
    printed = re.finditer(r"^(?:>>>|\.\.\.) .*\n((?:(?!>>>|\.\.\. |\f).+\n)+)", text, re.MULTILINE)
    labels = {
        "section": section,
        "type_field": inside(len(text), ((entry.start(1), entry.end(2)) for entry in entries)),
        "described_type": described,
        "example_input": inside(len(text), (match.span() for match in typed)),
        "example_output": inside(len(text), ((own.start(1), own.end(1) - 1) for own in printed)),
    }
    return labels, sorted([*pages, *(title.start() for title in titles)])


def _corpus(documents: Iterable[tuple[str, str]], label: Callable[[str], Labelled]) -> Corpus:
    groups = []
    for name, text in islice(_without_copies(documents), DOCUMENTS):
        labels, starts = label(text)
        groups.append(draw_passages(Passage(name, text.replace("\f", "\n"), labels), starts))
    return corpus_of(groups)


def _read(files: Iterable[Path]) -> Iterator[tuple[str, str]]:
    """Each file's name and text, in a fixed random order."""
    ordered = sorted(files)
    for index in np.random.default_rng(0).permutation(len(ordered)):
        yield ordered[index].relative_to(PACKAGES).as_posix(), ordered[index].read_text("utf-8")


def _without_copies(documents: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """The documents whose long lines are mostly new, so that no group repeats another."""
    seen: set[str] = set()
    for name, text in documents:
        lines = {line.strip() for line in text.split("\n") if len(line.strip()) > LONG_LINE}
        if len(lines & seen) < MOST_COPIED * len(lines):
            seen |= lines
            yield name, text


def _blanked(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """The text with spaces in place of the spans, which ascend and do not overlap."""
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return "".join(
        " " * (end - start) if number % 2 else text[start:end]
        for number, (start, end) in enumerate(pairwise(edges))
    )
