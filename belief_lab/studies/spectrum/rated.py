"""Rated sentences, or rated vectors, from a file: checked, and with an account of every row."""

import hashlib
import json
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from belief_lab.datamodules.columns import NONE
from belief_lab.datamodules.limits import TOP_ROWS
from belief_lab.datamodules.numbers import as_number, is_number, read_scores
from belief_lab.datamodules.table_files import read_grid
from belief_lab.datamodules.tables import (
    BUNDLED,
    BUNDLED_NOTE,
    Table,
    folded,
    label_key,
    listed_rows,
    read_table,
)
from belief_lab.errors import UserError, require
from belief_lab.settings.sentences import RatedDataSettings
from belief_lab.stats.groups import Groups, number_keys
from belief_lab.studies.spectrum.maths.holdouts import MAX_TIERS, MIN_ROWS, Labels
from belief_lab.studies.spectrum.maths.tiers import digits_to_tell_apart, quantile_tiers
from belief_lab.studies.spectrum.maths.vectors import fingerprints, rate_vectors

BINNED_NOTE = "There are no tiers in the data, so the tiers are quantile bins of the score."
RANKED_NOTE = "There are no scores in the data, so the score is the tier's rank, from 0."
MAX_ROWS = 100_000
MAX_CHARACTERS = 20_000
MAX_ARRAY_BYTES = 4_000_000_000
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "<na>", "."}
COMMON_MARKER = 0.2
NUMBERED = re.compile(r"(\D*?)((?:(?<![^\W_])[-−+])?\d+(?:\.\d+)?)(\D*)")
"""A dash after a letter, as in `level-2`, is a hyphen; elsewhere it is a minus."""
TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}


@dataclass(frozen=True)
class Rated:
    """Either `texts` or `vectors` is None."""

    texts: list[str] | None
    vectors: np.ndarray | None
    labels: Labels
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
        labels = replace(self.labels.take(kept), block=groups.ids)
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
    tiers = {folded(str(name)) for name in _as_list(other.tier_order or [])}
    if tiers and tiers <= {folded(cell) for row in table.rows for cell in row.cells}:
        shared["tier_order"] = other.tier_order
    return shared


def _path(settings: RatedDataSettings) -> Path:
    return BUNDLED if settings.path is None else Path(settings.path).expanduser()


def _table(settings: RatedDataSettings) -> Table:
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


def _read_sentences(layout: Table, settings: RatedDataSettings, bundled: bool) -> Rated:
    layout.require_any("ratings", "score", "tier")
    _check_rows(len(layout.rows))
    notes = [BUNDLED_NOTE] if bundled else []
    notes += layout.notes()
    rows, lacking = _complete(layout, settings.tier_order)
    notes += [f"Skipped for having no {role}: {listed_rows(n)}." for role, n in lacking.items()]
    numbers = [row.number for row in rows]
    cells = {role: [row.cells[n] for row in rows] for role, n in layout.columns.items()}
    texts = [_text(cell, number) for cell, number in zip(cells["text"], numbers, strict=True)]
    score = None
    if "score" in cells:
        score = np.array(read_scores(cells["score"], numbers, settings.decimal))
    require(
        len(rows) >= MIN_ROWS,
        f"It has {len(rows)} usable row(s), and probing needs {MIN_ROWS}. {' '.join(notes)}",
    )
    require(
        folded(texts[-1]).rstrip(":") not in TOTALS,
        f"Row {numbers[-1]}, {texts[-1]!r}, looks like a summary of the others. Remove it, or"
        " move it up if it is a sentence.",
    )
    if "tier" in cells:
        tier, tiers, note = _order_tiers(cells["tier"], numbers, score, settings.tier_order)
        notes.append(note)
        if score is None:
            notes.append(RANKED_NOTE)
            score = tier.astype(float)
    else:
        require(not settings.tier_order, "data.tier_order is set, but there is no tier column.")
        assert score is not None  # a layout has one or the other
        tier, tiers = quantile_tiers(score, settings.bins)
        notes.append(BINNED_NOTE)
    given_tiers = tier if "tier" in cells else None
    groups = layout.take(rows).groups(texts, score, categorical=False, tiers=given_tiers)
    return Rated(
        texts=texts,
        vectors=None,
        labels=Labels(score, tier, groups.ids),
        tiers=tiers,
        rows=numbers,
        repeated=len(texts) - len(set(map(folded, texts))),
        skipped=sorted(number for numbers in lacking.values() for number in numbers),
        notes=notes,
        groups=groups,
        grouped="group" in cells,
        bundled=bundled,
    )


def _complete(
    layout: Table, tier_order: str | Sequence | None
) -> tuple[list, dict[str, list[int]]]:
    """The rows that have every cell, and the numbers of the others by what they lack.

    `none` is a usual lowest tier, and so is `-` beside `+`. Any marker is a tier if it is listed.
    """
    tiers = {"none", *(folded(str(name)) for name in _as_list(tier_order or []))}
    if "tier" in layout.columns and "+" in {r.cells[layout.columns["tier"]] for r in layout.rows}:
        tiers.add("-")
    markers = {"score": MISSING, "tier": MISSING - tiers}
    rows: list = []
    lacking: dict[str, list[int]] = {}
    for row in layout.rows:
        for role, position in layout.columns.items():
            cell = row.cells[position]
            if not cell or cell.casefold() in markers.get(role, ()):
                lacking.setdefault(role, []).append(row.number)
                break
        else:
            rows.append(row)
    if not tier_order and "tier" in lacking:
        _refuse_common_marker(layout)
    return rows, lacking


def _refuse_common_marker(layout: Table) -> None:
    """`null` between negative and positive, or `NA` beside a code like `PA`, may be a tier."""
    counts = Counter(row.cells[layout.columns["tier"]] for row in layout.rows)
    codes = [name for name in counts if len(name) == 2 and name.isalpha() and name.isupper()]
    for marker in ["null", "Null", *["NA"] * (len(codes) > 1)]:
        require(
            (count := counts[marker]) < COMMON_MARKER * len(layout.rows),
            f"{count:,} rows have the tier {marker!r}, which may mean that it is missing. List the"
            " tiers in --data.tier_order: with it if it is one, or without it to skip those rows.",
        )


def _text(cell: str, number: int) -> str:
    require(
        len(cell) <= MAX_CHARACTERS,
        f"Row {number} has a text of {len(cell):,} characters; the limit is {MAX_CHARACTERS:,}.",
    )
    try:
        cell.encode()
    except UnicodeEncodeError:
        raise UserError(f"Row {number} holds half of a Unicode character; mend it.") from None
    return unicodedata.normalize("NFC", cell)


def _tier_key(name: str) -> str | float:
    return as_number(name) if is_number(name) else label_key(name)


def _order_tiers(
    cells: list[str], rows: list[int], score: np.ndarray | None, given: str | Sequence | None
) -> tuple[np.ndarray, list[str], str]:
    """Each row's tier, the tiers' names as most often spelt, and how they were ordered."""
    keys = [_tier_key(cell) for cell in cells]
    names: dict[str | float, str] = {}
    for cell, _ in Counter(cells).most_common():
        names.setdefault(_tier_key(cell), cell)
    require(
        len(names) <= MAX_TIERS,
        f"It has {len(names):,} tiers; the limit is {MAX_TIERS}. Check --data.tier_column, or set"
        " it to none to bin the scores.",
    )
    if given:
        wanted = dict.fromkeys(_tier_key(str(name).strip()) for name in _as_list(given))
        for key, row in zip(keys, rows, strict=True):
            require(key in wanted, f"Row {row} has the tier {names[key]!r}; add it to tier_order.")
        unused = [str(key) for key in wanted if key not in names]
        require(not unused, f"No row has the tier {', '.join(unused)}; drop it from tier_order.")
        order, how = list(wanted), "as given"
    elif all(isinstance(key, float) for key in names):
        order, how = sorted(names), "by their numbers"
    elif score is None and (numbered := _by_number_within(list(names))):
        order, how = numbered, "by the numbers in their names"
    else:
        listed = ", ".join(names.values())
        unknown = f"The order of the tiers ({listed}) is not known"
        fix = "List them from low to high, like --data.tier_order low,mid,high."
        if score is None:
            raise UserError(f"{unknown}, as there are no scores. {fix}")
        index = number_keys(keys)
        means = np.bincount(index, score) / np.bincount(index)
        require(len(set(means)) == len(means), f"{unknown}: two have the same mean score. {fix}")
        seen = list(dict.fromkeys(keys))
        order, how = [seen[n] for n in np.argsort(means)], "by their mean score"
    tier = np.array([order.index(key) for key in keys])
    return tier, [names[key] for key in order], f"Tiers are ordered {how}."


def _by_number_within(keys: list[str | float]) -> list[str | float] | None:
    """Names that differ in one number alone, like `__label__1` or `2 stars`, in its order."""
    found = [NUMBERED.fullmatch(str(key)) for key in keys]
    parts = [(match[1], as_number(match[2]), match[3]) for match in found if match]
    frames = {(before, after.removesuffix("s")) for before, _, after in parts}
    numbers = [number for _, number, _ in parts]
    if len(frames) != 1 or len(set(numbers)) != len(keys):
        return None
    return [keys[n] for n in np.argsort(numbers)]


def _as_list(order: str | Sequence) -> Sequence:
    if not isinstance(order, str):
        return order
    try:  # BaseLoader keeps `no` and `1` as they are written
        return yaml.load(f"[{order.strip().strip('[]')}]", yaml.BaseLoader)
    except yaml.YAMLError:
        return order.split(",")
