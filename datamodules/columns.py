"""Find a table's header, and which columns hold the text, score, tier and group."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from belief_lab.datamodules.numbers import as_number, is_number
from belief_lab.datamodules.tables import TOP_ROWS, Row, Table, check_rows
from belief_lab.errors import UserError, require
from belief_lab.probing.holdouts import MAX_TIERS
from belief_lab.settings.sentences import RatedDataSettings

USUAL = {
    "text": "text sentence sentences statement utterance content phrase review comment prompt",
    "score": "score scores rating ratings value valence v energy energy_score mean_rating",
    "tier": "tier tiers level label class category energy_tier",
    "group": "group groups group_id",
}
NONE = "none"


@dataclass(frozen=True)
class Layout:
    columns: dict[str, int]
    """The position of each role's column; always the text's, and the score's or the tier's."""
    names: list[str] | None
    rows: list[Row]
    """The rows of data, each as wide as the table."""
    above: list[int]
    """The numbers of title rows."""

    def title(self, column: int) -> str:
        named = self.names and self.names[column]
        return repr(_key(named)) if named else f"column {column}"


def find_layout(table: Table, settings: RatedDataSettings) -> Layout:
    require(table.rows, "It holds no rows.")
    given = {
        role: _key(str(value))
        for role in USUAL
        if (value := getattr(settings, f"{role}_column")) is not None
    }
    names, rows, above = table.names, table.rows, []
    if names is None:
        start, has_header = _start(rows, given)
        above = [row.number for row in rows[:start]]
        names = rows[start].cells if has_header else None
        rows = rows[start + has_header :]
    require(rows, "It holds no rows below its header.")
    check_rows(len(rows))
    rows = _same_width(rows, names)
    columns = _named(names, given, len(rows[0].cells))
    _recognise(columns, rows, names, [role for role in USUAL if role not in given])
    listed = f"Its columns are {_listed(names)}" if names else "It has no header; count from 0"
    require("text" in columns, f"Name the sentences with --data.text_column. {listed}.")
    require(
        {"score", "tier"} & set(columns),
        f"Name the ratings with --data.score_column or --data.tier_column. {listed}.",
    )
    return Layout(columns, names, rows, above)


def _key(name: str) -> str:
    return re.sub(r"[\s_]+", "_", name.strip().casefold())


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:30]) for name in names[:20])


def _start(rows: list[Row], given: dict[str, str]) -> tuple[int, bool]:
    """Where the table starts, below any titles, and whether that row is a header."""
    known = {name for names in USUAL.values() for name in names.split()}
    known |= {name for name in given.values() if not name.isdecimal() and name != NONE}
    hits = [len(known & set(map(_key, row.cells))) for row in rows[:TOP_ROWS]]
    if max(hits) > 1:
        return hits.index(max(hits)), True
    filled = [sum(map(bool, row.cells)) for row in rows[:200]]
    usual = max(set(filled), key=filled.count)
    require(usual > 1, "It has one column; each row needs a sentence and a score or tier.")
    start = next(n for n, count in enumerate(filled) if count >= max(2, usual - 1))
    first, below = rows[start].cells, rows[start + 1 : start + 200]
    named_numbers = any(
        cell and not is_number(cell) and _mostly_numbers(_column(below, n))
        for n, cell in enumerate(first)
    )
    words = not any(map(is_number, first))
    return start, words and (named_numbers or bool(known & set(map(_key, first))))


def _column(rows: Sequence[Row], position: int) -> list[str]:
    return [row.cells[position] for row in rows if any(row.cells[position : position + 1])]


def _mostly_numbers(cells: Sequence[str]) -> bool:
    return sum(map(is_number, cells)) > len(cells) / 2


def _same_width(rows: list[Row], names: list[str] | None) -> list[Row]:
    widths = [len(row.cells) for row in rows[:200]]
    width = len(names) if names else max(set(widths), key=widths.count)
    for row in rows:
        if any(row.cells[width:]):
            raise UserError(
                f"Row {row.number} has {len(row.cells)} cells, and the table has {width} columns."
                " Put quotation marks around a cell that holds the separator, and give every"
                " column a name."
            )
    return [Row(row.number, (row.cells + [""] * width)[:width]) for row in rows]


def _named(names: list[str] | None, given: dict[str, str], width: int) -> dict[str, int]:
    """The columns that the user named, then those with a usual name."""
    keys = [_key(name) for name in names or []]
    columns = {}
    for role, name in given.items():
        if name == NONE:
            continue
        found = [n for n, key in enumerate(keys) if key == name]
        if not found and name.isdecimal() and int(name) < width:
            found = [int(name)]
        choices = f"one of {_listed(names)}, or " if names else ""
        require(
            len(found) == 1,
            f"data.{role}_column is {name!r}, which names {len(found)} columns. Give {choices}a"
            f" position from 0 to {width - 1}.",
        )
        columns[role] = found[0]
    require(
        all(position != columns.get("text") for r, position in columns.items() if r != "text"),
        "data.text_column names the same column as another setting; give each its own.",
    )
    for role in (role for role in USUAL if role not in given):
        free = [n for n in range(len(keys)) if n not in columns.values()]
        found = [n for n in free if keys[n] == role]
        found = found or [n for n in free if keys[n] in USUAL[role].split()]
        require(
            len(found) < 2,
            f"Any of {_listed([keys[n] for n in found])} may be the {role}. Name one, or its"
            f" position from 0, with --data.{role}_column.",
        )
        if found:
            columns[role] = found[0]
    return columns


def _recognise(
    columns: dict[str, int], rows: list[Row], names: list[str] | None, open_roles: list[str]
) -> None:
    """Fill a role from the cells themselves, where one column alone can play it."""
    if "tier" in columns and "score" not in columns and {"score", "tier"} <= set(open_roles):
        cells = _column(rows, columns["tier"])
        if _mostly_numbers(cells) and len(set(cells)) > MAX_TIERS:  # scores, called `label`
            columns["score"] = columns.pop("tier")
    tests = {"text": _is_prose} | ({} if names else {"score": _is_rating, "tier": _is_category})
    for role, test in tests.items():
        if role in open_roles and role not in columns:
            free = [n for n in range(len(rows[0].cells)) if n not in columns.values()]
            found = [n for n in free if test(_column(rows, n))]
            require(
                len(found) < 2,
                f"Any of columns {', '.join(map(str, found))}, counted from 0, may be the {role}."
                f" Name one with --data.{role}_column.",
            )
            if found:
                columns[role] = found[0]


def _is_prose(cells: list[str]) -> bool:
    return len(set(cells)) > len(cells) / 2 < sum(" " in cell for cell in cells)


def _is_rating(cells: list[str]) -> bool:
    """Numbers, but not a row's own number."""
    values = [as_number(cell) for cell in cells if is_number(cell)]
    counting = all(a < b and a.is_integer() for a, b in pairwise(values))
    return _mostly_numbers(cells) and not counting


def _is_category(cells: list[str]) -> bool:
    kinds = len({cell.casefold() for cell in cells})
    return 1 < kinds <= min(MAX_TIERS, len(cells) / 2) and not _mostly_numbers(cells)
