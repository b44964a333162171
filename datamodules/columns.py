"""Find a table's header, the column that plays each role, and the groups of its rows."""

import unicodedata
from collections.abc import Mapping, Sequence
from itertools import compress, pairwise, zip_longest
from statistics import mode
from typing import NamedTuple

import numpy as np

from belief_lab.datamodules import exports
from belief_lab.datamodules.numbers import are_numbers, as_number, is_number
from belief_lab.datamodules.tables import TOP_ROWS, Row, Table, check_rows
from belief_lab.errors import require
from belief_lab.settings.sentences import RatedDataSettings
from belief_lab.stats.groups import Groups
from belief_lab.stats.leaks import table_groups
from belief_lab.studies.spectrum.maths.holdouts import MAX_TIERS

USUAL = {
    "text": "text sentence sentences statement utterance content phrase review comment prompt",
    "score": "score scores rating ratings value valence v energy energy_score mean_rating",
    "tier": "tier tiers level label class category energy_tier",
    "label": "tier tiers level label class category energy_tier",
    "group": "group groups group_id",
}
NONE = "none"
RATED = {role: f"{role}_column" for role in ("text", "score", "tier", "group")}
LABELLED = {"text": "text_column", "label": "tier_column", "group": "group_column"}
"""A kind of table's roles, each with the field of the settings that may name its column."""


class Layout(NamedTuple):
    columns: dict[str, int]
    names: list[str]
    rows: list[Row]
    above: list[int]
    encoding: str | None
    declined: set[str]
    """The roles that the user set to `none`. For `group`, that says the rows are independent."""

    def title(self, column: int) -> str:
        return repr(self.names[column]) if self.names[column] else f"column {column}"

    def encoding_notes(self) -> list[str]:
        is_usual = (self.encoding or "utf-8").startswith("utf-8")
        return (
            [] if is_usual else [f"Read as {self.encoding}; if that is wrong, set data.encoding."]
        )

    def groups(
        self,
        rows: Sequence[Row],
        texts: Sequence[str],
        label: np.ndarray,
        *,
        categorical: bool,
        tiers: np.ndarray | None = None,
    ) -> Groups:
        """The groups of the rows that are used, which come in the file's order."""

        def cells(column: int) -> list[str]:
            return [folded(row.cells[column]) for row in rows]

        given, spare, infer = None, {}, "group" not in self.declined
        if (column := self.columns.get("group")) is not None:
            given = Groups.of(
                cells(column), f"Rows of one group in {self.title(column)} stay together."
            )
        elif infer:
            left_out = {name for role in self.declined for name in USUAL[role].split()}
            free = [n for n, name in enumerate(self.names) if name not in left_out]
            free = [n for n in free if n not in self.columns.values()]
            spare = {self.title(n).removeprefix("column "): cells(n) for n in free}
        return table_groups(
            texts,
            label,
            categorical=categorical,
            given=given,
            columns=spare,
            tiers=tiers,
            infer=infer,
        )


def folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def find_layout(
    table: Table, settings: RatedDataSettings, roles: Mapping[str, str] = RATED
) -> Layout:
    """Each role's column, the rows of data, and the numbers of the title rows above them."""
    named = {role: getattr(settings, field) for role, field in roles.items()}
    given = {role: _key(name) for role, name in named.items() if name is not None}
    start, header = (0, table.names) if table.names else _header(table.rows, given)
    names, rows = exports.below_header(header, table.rows[start:])
    require(rows, "It holds no rows below its header.")
    check_rows(len(rows))
    above = [row.number for row in table.rows[: -len(rows)] if row.cells is not header]
    names = list(map(_key, names or [""] * mode(len(row.cells) for row in rows)))
    for number, cells in rows:
        surplus = f"Row {number} has {len(cells)} cells, and the table has {len(names)} columns."
        require(not any(cells[len(names) :]), f"{surplus} Quote a cell that holds the separator.")
        cells += [""] * (len(names) - len(cells))
    columns = _roles(_columns(rows), names, given, list(roles))
    exports.refuse_summaries(rows, columns["text"], columns.values())
    declined = {role for role, name in given.items() if name == NONE}
    return Layout(columns, names, rows, above, table.encoding, declined)


def _key(name: object) -> str:
    return "_".join(str(name).casefold().replace("_", " ").split())


def _columns(rows: list[Row]) -> list[list[str]]:
    return [list(filter(None, column)) for column in zip_longest(*(row.cells for row in rows))]


def _header(rows: list[Row], given: dict[str, str]) -> tuple[int, list[str]]:
    """Where the data starts, below any titles, and the header if there is one."""
    known = {*" ".join(USUAL.values()).split(), *given.values()} - {NONE}
    hits = [len(known & {_key(c) for c in r.cells if not c.isdecimal()}) for r in rows[:TOP_ROWS]]
    filled = [sum(map(bool, row.cells)) for row in rows[:200]]
    start = hits.index(max(hits))
    if max(hits) < 2:
        require(
            mode(filled) > 1, "It has one column; each row needs a text and a rating or a label."
        )
        start = next(n for n, count in enumerate(filled) if count >= max(2, mode(filled) - 1))
        first, below = rows[start].cells, _columns(rows[start + 1 : start + 200])
        heads_numbers = any(map(are_numbers, compress(below, first)))
        if any(map(is_number, first)) or not (heads_numbers or known & set(map(_key, first))):
            return start, []
    return start + 1, rows[start].cells


def _roles(
    columns: list[list[str]], names: list[str], given: dict[str, str], roles: list[str]
) -> dict[str, int]:
    """By the user's word, else by a usual name, else by what a column holds."""
    found: dict[str, int] = {}
    listed = f"The columns, from 0, are {str(names)[1:-1]:.400}." if any(names) else "Count from 0."
    targets = [role for role in roles if role not in ("text", "group")]
    for role in dict.fromkeys([*given, *targets, "group", "text"]):
        free = [n for n in range(len(names)) if role in given or n not in found.values()]
        fits = [n for n in free if names[n] == given.get(role, role) != NONE]
        if role in given:
            fits = fits or [n for n in free if given[role].isdecimal() and n == int(given[role])]
        else:
            fits = fits or [n for n in free if names[n] in USUAL[role].split()]
            unsure = free if role == "text" or not any(names) else []
            fits = fits or [n for n in unsure if _looks_like(role, columns[n])]
        needed = given.get(role, NONE) != NONE or role == "text"
        fit = f"Any of columns {str(fits)[1:-1]} may be" if fits else "No column is"
        require(needed <= len(fits) <= 1, f"{fit} the {role}; set --data.{role}_column. {listed}")
        found |= {role: fits[0]} if fits else {}
    labels = columns[found["tier"]] if "tier" in found.keys() - given else []
    if "score" not in found | given and are_numbers(labels) and len(set(labels)) > MAX_TIERS:
        found["score"] = found.pop("tier")
    require([*found.values()].count(found["text"]) == 1, "Give data.text_column its own column.")
    options = " or ".join(f"--data.{role}_column" for role in targets)
    what = "labels" if "label" in roles else "ratings"
    require(found.keys() & targets, f"Name the {what} with {options}. {listed}")
    return {role: found[role] for role in roles if role in found}


def _looks_like(role: str, cells: list[str]) -> bool:
    if are_numbers(cells):  # but not a row's own number
        steps = pairwise(map(as_number, filter(is_number, cells)))
        return role == "score" and not all(a < b and a.is_integer() for a, b in steps)
    if role in ("tier", "label"):
        return 1 < len(set(map(str.casefold, cells))) <= min(MAX_TIERS, len(cells) / 2)
    mostly_distinct = len(set(cells)) > len(cells) / 2
    mostly_several_words = sum(" " in cell for cell in cells) > len(cells) / 2
    return role == "text" and mostly_distinct and mostly_several_words
