"""Texts with unordered labels, from any table that the spectrum study reads."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from belief_lab.datamodules.columns import NONE, find_layout
from belief_lab.datamodules.rated import BUNDLED, BUNDLED_NOTE, folded, label_key
from belief_lab.datamodules.tables import read_table
from belief_lab.errors import UserError, require
from belief_lab.probing.holdouts import number_keys
from belief_lab.settings.sentences import RatedDataSettings

NO_LABEL = {"", "na", "n/a", "#n/a", "nan"}
RENAMED = {
    r"the ratings with --data.score_column or": "the labels with",
    r"score or tier|\btier(?=\b|_column)": "label",
}
"""The table's reader speaks of scores and tiers."""


@dataclass(frozen=True)
class Labelled:
    texts: list[str]
    labels: np.ndarray
    """Each text's place among the names."""
    names: list[str]
    groups: np.ndarray | None
    notes: list[str]


def read_labelled(settings: RatedDataSettings) -> Labelled:
    """The tier column holds the labels. Those that differ only in case or spacing are one."""
    path = BUNDLED if settings.path is None else Path(settings.path).expanduser()
    require(path.is_file(), f"data.path is {path}, which is not a file; name a table of texts.")
    settings = replace(settings, score_column=NONE)
    try:
        layout = find_layout(read_table(path, settings), settings)
    except UserError as error:
        message = str(error)
        for pattern, word in RENAMED.items():
            message = re.sub(pattern, word, message)
        raise UserError(f"{path}: {message}") from None
    roles = {role.replace("tier", "label"): column for role, column in layout.columns.items()}
    complete = [
        all(row.cells[n] for n in roles.values())
        and folded(row.cells[roles["label"]]) not in NO_LABEL
        for row in layout.rows
    ]
    rows = [row for row, whole in zip(layout.rows, complete, strict=True) if whole]
    require(rows, f"{path} has no row with both a text and a label.")
    cells = {role: [_clean(row.cells[n]) for row in rows] for role, n in roles.items()}
    spelt = {label_key(cell): cell for cell, _ in reversed(Counter(cells["label"]).most_common())}
    keys, labels = np.unique([label_key(cell) for cell in cells["label"]], return_inverse=True)
    groups = number_keys([folded(cell) for cell in cells["group"]]) if "group" in cells else None
    columns = ", ".join(f"{role} from {layout.title(n)}" for role, n in roles.items())
    notes = [BUNDLED_NOTE] * (path == BUNDLED) + [f"Read {len(rows):,} rows: {columns}."]
    notes += layout.encoding_notes()
    if skipped := complete.count(False):
        first = layout.rows[complete.index(False)].number
        notes.append(f"Skipped {skipped:,} with an empty cell or the label NA, from row {first}.")
    return Labelled(cells["text"], labels, [spelt[key] for key in keys], groups, notes)


def _clean(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.encode(errors="replace").decode())
