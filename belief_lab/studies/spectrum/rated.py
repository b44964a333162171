"""Rated sentences, or rated vectors, from a file: checked, and with an account of every row."""

import hashlib
import json
import zipfile
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from belief_lab.datamodules.columns import NONE
from belief_lab.datamodules.limits import TOP_ROWS
from belief_lab.datamodules.numbers import is_number, read_scores
from belief_lab.datamodules.table_files import read_grid
from belief_lab.datamodules.tables import (
    BUNDLED,
    BUNDLED_NOTE,
    DataTable,
    folded,
    listed_rows,
    read_table,
)
from belief_lab.errors import UserError, require
from belief_lab.language.sentences import plain_text
from belief_lab.stats.groups import Groups
from belief_lab.studies.spectrum.maths.holdouts import MIN_ROWS, Ratings
from belief_lab.studies.spectrum.maths.tiers import digits_to_tell_apart, quantile_tiers
from belief_lab.studies.spectrum.maths.vectors import fingerprints, rate_vectors
from belief_lab.studies.spectrum.settings import RatedDataSettings
from belief_lab.studies.spectrum.tier_names import listed_tiers, order_tiers

BINNED_NOTE = "There are no tiers in the data, so the tiers are quantile bins of the score."
RANKED_NOTE = "There are no scores in the data, so the score is the tier's rank, from 0."
CHATS_NOTE = (
    "Texts that list messages are chats. A language model reads them in its own template, and any"
    " other representation reads their contents."
)
MAX_ROWS = 100_000
MAX_CHARACTERS = 100_000
MAX_ARRAY_BYTES = 4_000_000_000
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "<na>", "."}
COMMON_MARKER = 0.2
TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}


@dataclass(frozen=True)
class Rated:
    """Either `texts` or `vectors` is None."""

    texts: list[str] | None
    vectors: np.ndarray | None
    labels: Ratings
    tiers: list[str]
    rows: list[int]
    """Each row's number in its file."""
    repeated: int
    skipped: list[int]
    notes: list[str]
    """How the file was read, in sentences."""
    groups: Groups
    grouped: bool
    """Whether the file names its groups."""
    bundled: bool = False

    def sample(self, count: int | None, bins: int, rng: np.random.Generator) -> "Rated":
        """At most `count` rows, drawn at random and kept in the file's order."""
        if count is None or count >= len(self.rows):
            return self
        kept = np.sort(rng.permutation(len(self.rows))[:count])
        groups, tiers = self.groups.take(kept), self.tiers
        labels = replace(self.labels.take(kept), group=groups.ids)
        if BINNED_NOTE in self.notes:
            tier, tiers = quantile_tiers(labels.score, bins)
            labels = replace(labels, tier=tier)
        texts = self.texts and [self.texts[n] for n in kept]
        vectors = None if self.vectors is None else self.vectors[kept]
        taken = replace(
            self, texts=texts, vectors=vectors, labels=labels, tiers=tiers, groups=groups
        )
        note = f"A random {count:,} of these {len(self.rows):,} rows are used."
        rows, repeated = [self.rows[n] for n in kept], count - len(set(taken.contents()))
        return replace(taken, rows=rows, repeated=repeated, notes=[*self.notes, note])

    @property
    def has_chats(self) -> bool:
        return CHATS_NOTE in self.notes

    def captions(self) -> list[str]:
        """What a picture shows for each row."""
        if self.texts is None:
            return [f"row {row}" for row in self.rows]
        return list(map(plain_text, self.texts))

    def contents(self) -> Sequence[Hashable]:
        """For each row, a key that its repeats share."""
        if self.vectors is not None:
            return fingerprints(self.vectors)
        return [folded(text) for text in self.texts or ()]

    def describe(self) -> list[str]:
        score, sizes = self.labels.score, np.bincount(self.labels.tier, minlength=len(self.tiers))
        tiers = ", ".join(f"{name} ({n:,})" for name, n in zip(self.tiers, sizes, strict=True))
        content = [self.texts, score.tolist(), self.labels.tier.tolist()]
        checksum = hashlib.sha256(json.dumps(content).encode()).hexdigest()[:8]
        least, most, mean = score.min(), score.max(), score.mean()
        digits = digits_to_tell_apart(np.array([least, most, mean]))
        span = f"{least:.{digits + 2}g} to {most:.{digits + 2}g}"
        return [
            f"Read {len(score):,} rows; {self.repeated:,} repeated, {len(self.skipped):,} skipped.",
            *self.notes,
            *self.groups.describe(),
            f"Scores run from {span}, mean {mean:.{digits}g}.",
            f"Tiers, low to high: {tiers}.",
            *([f"First row: {self.texts[0][:70]!r}; checksum {checksum}."] if self.texts else []),
        ]


def read_rated(settings: RatedDataSettings) -> Rated:
    path = _path(settings)
    require(path.is_file(), f"data.path is {path}, which is not a file.")
    try:
        if path.suffix.lower() == ".npz":
            return _read_vectors(path, settings.bins)
        bundled = path.stat().st_size == BUNDLED.stat().st_size and (
            path.read_bytes() == BUNDLED.read_bytes()
        )
        return _read_sentences(_table(settings), settings, bundled)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def names_in(file: RatedDataSettings, other: RatedDataSettings) -> dict[str, Any]:
    """Those of another file's settings that name columns or tiers which this file has too."""
    table = read_grid(_path(file), sheet=file.sheet, quoted=file.quoted, encoding=file.encoding)
    headers = table.names or [cell for row in table.rows[:TOP_ROWS] for cell in row.cells]
    known = {folded(cell.replace("_", " ")) for cell in headers if not is_number(cell)} | {NONE}
    columns = {name: value for name, value in vars(other).items() if name.endswith("_column")}
    if any(str(value).isdecimal() for value in columns.values()):  # a position stands for its name
        own = _table(other)
        columns |= {
            f"{role}_column": own.names[n]
            for role, n in own.columns.items()
            if columns[f"{role}_column"] is not None
        }
    shared = {n: v for n, v in columns.items() if v and folded(str(v).replace("_", " ")) in known}
    if folded(str(other.group_column)) == NONE:  # one file's independence says nothing of another's
        shared.pop("group_column", None)
    tiers = set(map(folded, listed_tiers(other.tier_order)))
    if tiers and tiers <= {folded(cell) for row in table.rows for cell in row.cells}:
        shared["tier_order"] = other.tier_order
    return shared


def _path(settings: RatedDataSettings) -> Path:
    return BUNDLED if settings.path is None else Path(settings.path).expanduser()


def _table(settings: RatedDataSettings) -> DataTable:
    roles = {
        "text": settings.text_column,
        "score": settings.score_column,
        "tier": settings.tier_column,
        "group": settings.group_column,
    }
    return read_table(
        _path(settings),
        roles,
        sheet=settings.sheet,
        quoted=settings.quoted,
        encoding=settings.encoding,
    )


def _read_vectors(path: Path, bins: int) -> Rated:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        require(size <= MAX_ARRAY_BYTES, "Its arrays hold over 4 GB, the limit; use a sample.")
        with np.load(path, allow_pickle=False) as file:
            require("vectors" in file, f"It needs `vectors`, and holds {', '.join(file.files)}.")
            vectors, score, tier, groups = map(file.get, ("vectors", "score", "tier", "groups"))
    except UserError:
        raise
    except (zipfile.BadZipFile, ValueError, EOFError):
        raise UserError("It is not a whole npz of plain arrays; save it with np.savez.") from None
    _check_rows(len(np.atleast_1d(vectors)))
    rated = rate_vectors(vectors, score, tier, groups, bins)
    assert isinstance(rated.vectors, np.ndarray)
    notes = [f"Vectors have {rated.vectors.shape[1]:,} columns."]
    if tier is None:
        notes.append(BINNED_NOTE)
    if score is None:
        notes.append(RANKED_NOTE)
    return Rated(
        texts=None,
        vectors=rated.vectors,
        labels=rated.labels,
        tiers=rated.tiers,
        rows=list(range(len(rated.vectors))),
        repeated=rated.repeated,
        skipped=[],
        notes=notes,
        groups=rated.groups,
        grouped=groups is not None,
    )


def _check_rows(count: int) -> None:
    require(count <= MAX_ROWS, f"It has over {MAX_ROWS:,} rows, the limit; use a sample.")


def _read_sentences(whole: DataTable, settings: RatedDataSettings, bundled: bool) -> Rated:
    whole.require_any("ratings", "score", "tier")
    _check_rows(len(whole.rows))
    listed = listed_tiers(settings.tier_order)
    table, lacking = _complete_rows(whole, listed)
    notes = [BUNDLED_NOTE] if bundled else []
    notes += table.notes()
    notes += [f"Skipped for having no {role}: {listed_rows(n)}." for role, n in lacking.items()]
    texts, score, given_tiers = _texts(table), None, None
    if "score" in table.columns:
        score = np.array(read_scores(table.cells("score"), table.numbers, settings.decimal))
    require(
        len(texts) >= MIN_ROWS,
        f"It has {len(texts)} usable row(s), and probing needs {MIN_ROWS}. {' '.join(notes)}",
    )
    require(
        folded(texts[-1]).rstrip(":") not in TOTALS,
        f"Row {table.numbers[-1]}, {texts[-1]!r}, looks like a summary of the others. Remove it,"
        " or move it up if it is a sentence.",
    )
    if "tier" in table.columns:
        ordered = order_tiers(table.cells("tier"), table.numbers, score, listed)
        tier, tiers, given_tiers = ordered.ranks, ordered.names, ordered.ranks
        notes.append(ordered.note)
        if score is None:
            notes.append(RANKED_NOTE)
            score = tier.astype(float)
    else:
        require(not listed, "data.tier_order is set, but there is no tier column.")
        assert score is not None  # the table has one or the other
        tier, tiers = quantile_tiers(score, settings.bins)
        notes.append(BINNED_NOTE)
    words = list(map(plain_text, texts))
    if words != texts:
        notes.append(CHATS_NOTE)
    groups = table.groups(words, score, categorical=False, tiers=given_tiers)
    return Rated(
        texts=texts,
        vectors=None,
        labels=Ratings(score, tier, groups.ids),
        tiers=tiers,
        rows=table.numbers,
        repeated=len(texts) - len(set(map(folded, texts))),
        skipped=sorted(number for numbers in lacking.values() for number in numbers),
        notes=notes,
        groups=groups,
        grouped="group" in table.columns,
        bundled=bundled,
    )


def _complete_rows(table: DataTable, listed: list[str]) -> tuple[DataTable, dict[str, list[int]]]:
    """The rows that have every cell, and the numbers of the others by what they lack.

    `none` is a usual lowest tier, and so is `-` beside `+`. Any marker is a tier if it is listed.
    """
    tiers = {"none", *map(folded, listed)}
    if "tier" in table.columns and "+" in table.cells("tier"):
        tiers.add("-")
    markers = {"score": MISSING, "tier": MISSING - tiers}
    complete = []
    lacking: dict[str, list[int]] = {}
    for row in table.rows:
        for role, position in table.columns.items():
            cell = row.cells[position]
            if not cell or cell.casefold() in markers.get(role, ()):
                lacking.setdefault(role, []).append(row.number)
                break
        else:
            complete.append(row)
    if "tier" in lacking and not listed:
        _refuse_common_marker(table.cells("tier"))
    return table.take(complete), lacking


def _refuse_common_marker(cells: list[str]) -> None:
    """`null` between negative and positive, or `NA` beside a code like `PA`, may be a tier."""
    counts = Counter(cells)
    codes = [name for name in counts if len(name) == 2 and name.isalpha() and name.isupper()]
    doubtful = ["null", "Null", "NA"] if len(codes) > 1 else ["null", "Null"]
    for marker in doubtful:
        require(
            counts[marker] < COMMON_MARKER * len(cells),
            f"{counts[marker]:,} rows have the tier {marker!r}, which may mean that it is missing."
            " List the tiers in --data.tier_order: with it if it is one, or without it to skip"
            " those rows.",
        )


def _texts(table: DataTable) -> list[str]:
    """A chat is kept as the JSON of its messages."""
    texts = [
        text if isinstance(text, str) else json.dumps(text, ensure_ascii=False)
        for text in table.texts()
    ]
    for text, number in zip(texts, table.numbers, strict=True):
        require(
            len(text) <= MAX_CHARACTERS,
            f"Row {number} has a text of {len(text):,} characters; the limit is"
            f" {MAX_CHARACTERS:,}.",
        )
    return texts
