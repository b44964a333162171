"""Which files of a folder are its corpus, and which are left out."""

import os
import re
import sysconfig
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from belief_lab.datamodules.corpus import FORMATS, Reader, file_format
from belief_lab.datamodules.text_files import COMPRESSED, suffix
from belief_lab.errors import UserError, require
from belief_lab.runs.outputs import is_output

MAX_FILES = 100_000
KINDS = "text, source code, JSON, JSONL, CSV, Parquet or Arrow"
INSTALLED = frozenset({"__pycache__", "node_modules", "site-packages", "dist-packages"})
"""Folders that tools fill."""
_PYTHONS_TESTS_AND_TABLES = frozenset({"test", "tests", "idle_test", "encodings", "pydoc_data"})
_PAPERWORK = re.compile(
    r"readme|licen[cs]e|copying|changelog|citation|(md5|sha\d+|check)sums?|requirements([-_].*)?",
    re.I,
)
_NAMED = 5


@dataclass(frozen=True)
class CorpusFiles:
    root: Path
    files: list[Path]
    left_out: list[Path]
    """The folder's other files, and its folders of installed packages. Hidden ones are neither."""

    @property
    def names(self) -> list[str]:
        return [file.relative_to(self.root).as_posix() for file in self.files]

    def notes(self) -> list[str]:
        """A sentence that names what was left out, if anything was."""
        if not self.left_out:
            return []
        names = [path.relative_to(self.root).as_posix() for path in self.left_out]
        listed = ", ".join(names[:_NAMED])
        if others := Counter(suffix(path) or "other" for path in self.left_out[_NAMED:]):
            kinds = ", ".join(f"{n:,} {kind}" for kind, n in others.most_common(2 * _NAMED))
            listed += f" and {others.total():,} more ({kinds})"
        return [f"Left out, as other kinds of file or as notes, scripts or metadata: {listed}."]


def corpus_files(path: str | Path, text_field: str = "text", split: str = "train") -> CorpusFiles:
    """A file, or the corpus in a folder. `split` chooses among those of a saved data set."""
    root = Path(path).expanduser()
    if root.is_file():
        is_known = suffix(root) in FORMATS or not suffix(root)
        require(is_known, f"{path} is not a {KINDS} file; save it as one.")
        return CorpusFiles(root.parent, [root], [])
    require(root.is_dir(), f"data.path {path} does not exist; name a file or a folder.")
    every = list(islice((f for f in _walk(root) if not is_output(f, root)), MAX_FILES + 1))
    require(len(every) <= MAX_FILES, f"{path} holds over {MAX_FILES:,} files; join them.")
    known = [file for file in every if suffix(file) in FORMATS and file.is_file()]
    if (root / "dataset_dict.json").is_file():
        splits = sorted(folder.name for folder in root.iterdir() if folder.is_dir())
        require(
            split in splits, f"{path} has no split {split!r}; set data.split to one of {splits}."
        )
        known = [file for file in known if file.parent == root / split]
    files = _data_among(known, text_field)
    require(files, f"{path} holds no {KINDS} file, a README or licence aside; name one that does.")
    return CorpusFiles(root, sorted(files), sorted(set(every) - set(files)))


def python_library() -> CorpusFiles:
    """The source of Python's own standard library, without tests, tables or added packages."""
    root = Path(sysconfig.get_path("stdlib"))
    every = _walk(root, closed=INSTALLED | _PYTHONS_TESTS_AND_TABLES)
    files = sorted(file for file in every if file.suffix == ".py")
    require(files, "This Python is installed without its library's source; give some texts.")
    return CorpusFiles(root, files, [])


def _walk(root: Path, closed: frozenset[str] = INSTALLED) -> Iterator[Path]:
    """Every file, and the `closed` folders themselves. Links are followed, to each folder once."""
    seen = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        yield from (Path(folder, name) for name in subfolders if name in closed)
        subfolders[:] = sorted(n for n in subfolders if n[0] != "." and n not in closed)
        yield from (f for n in names if n[0] != "." and (f := Path(folder, n)).is_file())


def _data_among(known: list[Path], text_field: str) -> list[Path]:
    """The files that are not paperwork, metadata, or the scripts that came with the data."""
    data = [file for file in known if not _is_paperwork(file)]
    tables = {file for file in data if _may_be_metadata(file)}
    code = [file for file in data if file_format(file) == "source"]
    files = [file for file in data if file not in tables and file_format(file) != "source"]
    files += [file for file in tables if _has_text(file, text_field)]
    if len(code) > len(files) or 10 * _size(code) > _size(files):
        files += code
    if files and all(suffix(file) == ".md" for file in files):  # a README is one page of them
        return [file for file in known if suffix(file) == ".md"]
    # Tables with nothing beside them are the corpus, so that reading them tells their fault.
    return files or list(tables)


def _is_paperwork(file: Path) -> bool:
    if file_format(file) == "Arrow":  # `datasets` keeps the results of `map` beside the data
        return file.name.startswith("cache-")
    is_code = file_format(file) == "source" and suffix(file) != ".rst"
    return not is_code and bool(_PAPERWORK.fullmatch(file.name.partition(".")[0]))


def _may_be_metadata(file: Path) -> bool:
    """A compressed file is a shard, whose faults must be told."""
    return file_format(file) in ("JSON", "CSV") and file.suffix not in COMPRESSED


def _has_text(file: Path, text_field: str) -> bool:
    try:
        return any(Reader(text_field).documents(file))
    except UserError:
        return False


def _size(files: list[Path]) -> int:
    return sum(file.stat().st_size for file in files)
