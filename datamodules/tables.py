"""The one reader of tables. A study names roles, such as text and score, and gets their cells."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mode
from typing import Any, Self

import numpy as np

from belief_lab.datamodules import exports
from belief_lab.datamodules.columns import (
    NONE,
    Roles,
    find_columns,
    find_header,
    listed_names,
    name_key,
    usual_names,
)
from belief_lab.datamodules.limits import check_rows
from belief_lab.datamodules.table_files import Row, read_grid
from belief_lab.errors import UserError, require
from belief_lab.language.conversations import Chat, parse_chat
from belief_lab.stats.groups import Groups
from belief_lab.stats.leaks import table_groups

BUNDLED = Path(__file__).with_name("model_written_sentences.csv")
BUNDLED_NOTE = (
    "These are the bundled sentences, model-written and model-labelled: they show the tool and"
    " are evidence of nothing."
)
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class DataTable:
    """The rows of data, in the file's order, and the column that plays each role."""

    columns: dict[str, int]
    """A role that the file lacks is absent."""
    names: list[str]
    rows: list[Row]
    title_rows: list[int]
    encoding: str | None
    declined: set[str]
    """The roles that the user set to `none`. For `group`, that says the rows are independent."""

    @property
    def numbers(self) -> list[int]:
        return [row.number for row in self.rows]

    def require_any(self, what: str, *roles: str) -> None:
        """Ask for `what`, such as the ratings, unless one of these roles has a column."""
        options = " or ".join(f"--data.{role}_column" for role in roles)
        message = f"Name the {what} with {options}. {listed_names(self.names)}"
        require(self.columns.keys() & roles, message)

    def take(self, rows: Iterable[Row]) -> Self:
        return replace(self, rows=list(rows))

    def cells(self, role: str) -> list[str]:
        """A role's values as text, without the space around them."""
        return [row.cells[self.columns[role]] for row in self.rows]

    def values(self, role: str) -> list[Any]:
        """A role's values as the file holds them, which offsets refer to. An empty one is None."""
        column = self.columns[role]
        return [row.values[column] if row.cells[column] else None for row in self.rows]

    def texts(self) -> list[str | Chat]:
        """The texts in Unicode's composed form. A cell that lists messages is a chat."""
        return [_text(row.cells[self.columns["text"]], row.number) for row in self.rows]

    def title(self, column: int) -> str:
        return repr(self.names[column]) if self.names[column] else f"column {column}"

    def notes(self) -> list[str]:
        """Sentences that say how the file was read."""
        roles = ", ".join(f"{role} from {self.title(n)}" for role, n in self.columns.items())
        notes = [f"Columns: {roles}."]
        if self.encoding and not self.encoding.startswith("utf-8"):
            notes.append(f"Read as {self.encoding}; if that is wrong, set data.encoding.")
        if self.title_rows:
            notes.append(f"Passed over as titles: {listed_rows(self.title_rows)}.")
        return notes

    def groups(
        self,
        texts: Sequence[str],
        label: np.ndarray,
        *,
        categorical: bool,
        tiers: np.ndarray | None = None,
    ) -> Groups:
        """The rows that must stay together. The arguments are those of `table_groups`."""
        given, spare, infer = None, {}, "group" not in self.declined
        if "group" in self.columns:
            column = self.columns["group"]
            note = f"Rows of one group in {self.title(column)} stay together."
            given = Groups.of(self._folded(column), note)
        elif infer:
            spare = {self.title(n).removeprefix("column "): self._folded(n) for n in self._spare()}
        return table_groups(
            texts,
            label,
            categorical=categorical,
            given=given,
            columns=spare,
            tiers=tiers,
            infer=infer,
        )

    def _folded(self, column: int) -> list[str]:
        return [folded(row.cells[column]) for row in self.rows]

    def _spare(self) -> list[int]:
        """The columns that have no role, and would have none had the user declined none."""
        left_out = {name for role in self.declined for name in usual_names(role)}
        used = self.columns.values()
        return [n for n, name in enumerate(self.names) if name not in left_out and n not in used]


def read_table(
    path: Path,
    roles: Roles,
    *,
    sheet: str | int | None = None,
    quoted: bool | None = None,
    encoding: str | None = None,
) -> DataTable:
    """Read CSV, TSV, JSON, JSONL, Parquet or xlsx. An error names the row, but not the file.

    Args:
        path: The file. One of text may be compressed.
        roles: The user's setting for each role, such as {"text": None, "label": "topic"}.
        sheet: The name of a workbook's sheet.
        quoted: Whether quotation marks enclose cells.
        encoding: That of a text file; detected if unset.
    """
    grid = read_grid(path, sheet=sheet, quoted=quoted, encoding=encoding)
    start, header = (0, grid.names) if grid.names else find_header(grid.rows, roles)
    names, rows = exports.below_header(header, grid.rows[start:])
    require(rows, "It holds no rows below its header.")
    check_rows(len(rows))
    title_rows = [row.number for row in grid.rows[: -len(rows)] if row.cells is not header]
    names = [name_key(name) for name in names] or [""] * mode(len(row.cells) for row in rows)
    for row in rows:
        if any(row.cells[len(names) :]):
            raise UserError(
                f"Row {row.number} has {len(row.cells)} cells, and the table has {len(names)}"
                " columns. Quote a cell that holds the separator."
            )
        row.cells.extend([""] * (len(names) - len(row.cells)))
    columns = find_columns(rows, names, roles)
    exports.refuse_summaries(rows, columns["text"], columns.values())
    declined = {role for role, name in roles.items() if name is not None and name_key(name) == NONE}
    return DataTable(columns, names, rows, title_rows, grid.encoding, declined)


def _text(cell: str, row: int) -> str | Chat:
    require(not _SURROGATE.search(cell), f"Row {row} holds half of a Unicode character; mend it.")
    cell = unicodedata.normalize("NFC", cell)
    return parse_chat(cell, f"Row {row}") or cell


def folded(text: str) -> str:
    """Equal for texts that differ in case or spacing."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def label_key(name: str) -> str:
    """Equal for one label typed in two ways: in another case or width, or with a full stop."""
    return re.sub(r"(?<=\w)\.$", "", folded(unicodedata.normalize("NFKC", name)))


def listed_rows(numbers: Sequence[int]) -> str:
    noun = "row" if len(numbers) == 1 else "rows"
    more = f" and {len(numbers) - 10:,} more" if len(numbers) > 10 else ""
    return f"{noun} {', '.join(map(str, numbers[:10]))}{more}"
