"""Texts with unordered labels, from any table that the spectrum study reads."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from belief_lab.datamodules.tables import (
    BUNDLED,
    BUNDLED_NOTE,
    Table,
    folded,
    label_key,
    read_table,
)
from belief_lab.errors import UserError, require
from belief_lab.language.conversations import Chat, spoken
from belief_lab.settings.sentences import RatedDataSettings
from belief_lab.stats.groups import Groups

MAX_LABELS = 160
NO_LABEL = ("NA", "N/A", "#N/A", "NaN")
CODE = re.compile(r"[A-Z]{2}")
FLAT_LIST = re.compile(r"\[[^\[\]{}]*\]")
WHOLE_FLOAT = re.compile(r"(-?\d+)\.0+")


@dataclass(frozen=True)
class Labelled:
    texts: list[str | Chat]
    labels: np.ndarray
    """Each text's place among the names."""
    names: list[str]
    groups: Groups
    notes: list[str]


def read_labelled(settings: RatedDataSettings, missing: Sequence[str] | None = None) -> Labelled:
    """The tier column holds the labels, and a row whose label is among `missing` is skipped."""
    path = BUNDLED if settings.path is None else Path(settings.path).expanduser()
    require(path.is_file(), f"data.path is {path}, which is not a file; name a table of texts.")
    try:
        roles = {
            "text": settings.text_column,
            "label": settings.tier_column,
            "group": settings.group_column,
        }
        table = read_table(
            path, roles, sheet=settings.sheet, quoted=settings.quoted, encoding=settings.encoding
        )
        return _read(table, missing, notes=[BUNDLED_NOTE] if path == BUNDLED else [])
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _read(table: Table, missing: Sequence[str] | None, notes: list[str]) -> Labelled:
    table.require_any("labels", "label")
    label_column = table.columns["label"]
    counts = Counter(row.cells[label_column] for row in table.rows)
    if missing is None:
        _refuse_ambiguous_na(counts)
    markers = {"", *map(folded, NO_LABEL if missing is None else missing)}
    name_of = {cell: _name(cell) for cell in counts}
    rows, skipped = [], []
    for row in table.rows:
        is_filled = all(row.cells[column] for column in table.columns.values())
        if is_filled and folded(name_of[row.cells[label_column]]) not in markers:
            rows.append(row)
        else:
            skipped.append(row.number)
    require(rows, "It has no row with both a text and a label.")
    labels, names = _numbered([name_of[row.cells[label_column]] for row in rows])
    require(
        2 <= len(names) <= MAX_LABELS,
        f"It has {len(names):,} label(s), such as {names[0][:40]!r}, and needs 2 to {MAX_LABELS}."
        " Check data.label_column.",
    )
    notes = [*notes, f"Read {len(rows):,} rows.", *table.notes()]
    if any(_members(cell) for cell in counts):
        notes.append("The labels are lists, and each set of them counts as one label.")
    if skipped:
        notes.append(
            f"Skipped {len(skipped):,} with an empty cell or no label (see data.missing_labels),"
            f" from row {skipped[0]}."
        )
    texts = table.take(rows).texts()
    words = [text if isinstance(text, str) else spoken(text) for text in texts]
    groups = table.take(rows).groups(words, labels, categorical=True)
    return Labelled(texts, labels, names, groups, notes)


def _refuse_ambiguous_na(counts: Counter[str]) -> None:
    """Beside a code like EU, NA may be North America."""
    codes = [cell for cell in counts if cell != "NA" and CODE.fullmatch(cell)]
    if counts["NA"] and codes:
        raise UserError(
            f"{counts['NA']:,} row(s) have the label NA, which may be a code like {codes[0]} or"
            " mean that it is missing. Set --data.missing_labels '[]' to keep them, or '[NA]' to"
            " skip them."
        )


def _name(cell: str) -> str:
    """A list is named by its members in sorted order, and a number like 1.0 as 1."""
    members = _members(cell)
    names = {
        whole[1] if (whole := WHOLE_FLOAT.fullmatch(each)) else _clean(each)
        for each in ([cell] if members is None else members)
    }
    return " + ".join(sorted(names, key=label_key))


def _members(cell: str) -> list[str] | None:
    """The members of a list as JSON or Python writes it, or None for any other cell."""
    if not FLAT_LIST.fullmatch(cell):
        return None
    try:  # BaseLoader keeps `no` and `1` as they are written
        return [str(member) for member in yaml.load(cell, yaml.BaseLoader)]
    except yaml.YAMLError:
        return None


def _numbered(names: list[str]) -> tuple[np.ndarray, list[str]]:
    """Names that differ only in case or spacing are one label, under its commonest spelling."""
    key_of = {name: label_key(name) for name, _ in Counter(names).most_common()}
    spelt = {key: name for name, key in reversed(key_of.items())}
    number_of = {key: number for number, key in enumerate(sorted(spelt))}
    return np.array([number_of[key_of[name]] for name in names]), [spelt[key] for key in number_of]


def _clean(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.encode(errors="replace").decode())
