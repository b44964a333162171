"""Find a table's header, and which columns hold the text, score, tier and group."""

from itertools import compress, pairwise, zip_longest
from statistics import mode
from typing import NamedTuple

from belief_lab.datamodules import exports
from belief_lab.datamodules.numbers import are_numbers, as_number, is_number
from belief_lab.datamodules.tables import TOP_ROWS, Row, Table, check_rows
from belief_lab.errors import require
from belief_lab.probing.holdouts import MAX_TIERS
from belief_lab.settings.sentences import RatedDataSettings

USUAL = {
    "text": "text sentence sentences statement utterance content phrase review comment prompt",
    "score": "score scores rating ratings value valence v energy energy_score mean_rating",
    "tier": "tier tiers level label class category energy_tier",
    "group": "group groups group_id",
}
NONE = "none"


class Layout(NamedTuple):
    columns: dict[str, int]
    names: list[str]
    rows: list[Row]
    above: list[int]
    encoding: str | None

    def title(self, column: int) -> str:
        return repr(self.names[column]) if self.names[column] else f"column {column}"

    def encoding_notes(self) -> list[str]:
        is_usual = (self.encoding or "utf-8").startswith("utf-8")
        return (
            [] if is_usual else [f"Read as {self.encoding}; if that is wrong, set data.encoding."]
        )


def find_layout(table: Table, settings: RatedDataSettings) -> Layout:
    """Each role's column, the rows of data, and the numbers of the title rows above them."""
    given = {r: _key(v) for r in USUAL if (v := getattr(settings, f"{r}_column")) is not None}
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
    columns = _roles(_columns(rows), names, given)
    exports.refuse_summaries(rows, columns["text"], columns.values())
    return Layout(columns, names, rows, above, table.encoding)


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
        require(mode(filled) > 1, "It has one column; each row needs a sentence and a rating.")
        start = next(n for n, count in enumerate(filled) if count >= max(2, mode(filled) - 1))
        first, below = rows[start].cells, _columns(rows[start + 1 : start + 200])
        heads_numbers = any(map(are_numbers, compress(below, first)))
        if any(map(is_number, first)) or not (heads_numbers or known & set(map(_key, first))):
            return start, []
    return start + 1, rows[start].cells


def _roles(columns: list[list[str]], names: list[str], given: dict[str, str]) -> dict[str, int]:
    """By the user's word, else by a usual name, else by what a column holds."""
    found: dict[str, int] = {}
    listed = f"The columns, from 0, are {str(names)[1:-1]:.400}." if any(names) else "Count from 0."
    for role in dict.fromkeys([*given, "score", "tier", "group", "text"]):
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
    ask = "Name the ratings with --data.score_column or --data.tier_column."
    require({"score", "tier"} & set(found), f"{ask} {listed}")
    return {role: found[role] for role in USUAL if role in found}


def _looks_like(role: str, cells: list[str]) -> bool:
    if are_numbers(cells):  # but not a row's own number
        steps = pairwise(map(as_number, filter(is_number, cells)))
        return role == "score" and not all(a < b and a.is_integer() for a, b in steps)
    if role == "tier":
        return 1 < len(set(map(str.casefold, cells))) <= min(MAX_TIERS, len(cells) / 2)
    return role == "text" and len(set(cells)) > len(cells) / 2 < sum(" " in c for c in cells)
