"""Find a table's header, and the column that plays each role."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import compress, pairwise, zip_longest
from statistics import mode

from belief_lab.datamodules.limits import TOP_ROWS
from belief_lab.datamodules.numbers import are_numbers, as_number, is_number
from belief_lab.datamodules.table_files import Row
from belief_lab.errors import UserError, require

USUAL = {
    "text": "text sentence sentences statement utterance content phrase review comment prompt",
    "score": "score scores rating ratings value valence v energy energy_score mean_rating",
    "tier": "tier tiers level label class category energy_tier",
    "label": "tier tiers level label class category energy_tier",
    "tags": "ner_tags pos_tags upos",
    "group": "group groups group_id",
}
"""Names by which a role's column is found. Any role is also found by its own name."""
TEXT_LISTS = ("messages", "conversations", "conversation", "tokens", "words")
"""Names of a text that is a list. They count only if no column has a usual name."""
NONE = "none"
MAX_CLASSES = 50
"""A column with more values than this is not taken for tiers or labels unasked."""
SAMPLE_ROWS = 200
Roles = Mapping[str, str | int | None]
"""For each role, its setting `data.ROLE_column`: a name, a position, `none`, or None to find it."""


def name_key(name: object) -> str:
    """Equal for names that differ in case, or in spaces and underscores."""
    return "_".join(str(name).casefold().replace("_", " ").split())


def usual_names(role: str) -> list[str]:
    return [role, *USUAL.get(role, "").split()]


def find_header(rows: list[Row], roles: Roles) -> tuple[int, list[str]]:
    """Where the data starts, below any titles, and the header if there is one."""
    known = {name for role in (*USUAL, *roles) for name in usual_names(role)}
    known |= set(TEXT_LISTS)
    known |= {name_key(column) for column in roles.values() if column is not None} - {NONE}
    known = {name for name in known if not name.isdecimal()}
    hits = [len(known.intersection(map(name_key, row.cells))) for row in rows[:TOP_ROWS]]
    if max(hits) >= 2:
        header = hits.index(max(hits))
        return header + 1, rows[header].cells
    filled = [sum(map(bool, row.cells)) for row in rows[:SAMPLE_ROWS]]
    usual = mode(filled)
    require(usual > 1, "It has one column; each row needs a text and a rating or a label.")
    start = next(n for n, count in enumerate(filled) if count >= max(2, usual - 1))
    first, below = rows[start].cells, filled_columns(rows[start + 1 : start + SAMPLE_ROWS])
    heads_numbers = any(map(are_numbers, compress(below, first)))
    has_known_name = not known.isdisjoint(map(name_key, first))
    is_header = (heads_numbers or has_known_name) and not any(map(is_number, first))
    return (start + 1, first) if is_header else (start, [])


def filled_columns(rows: list[Row]) -> list[list[str]]:
    """Each column's cells that are not empty."""
    return [list(filter(None, column)) for column in zip_longest(*(row.cells for row in rows))]


def find_columns(rows: list[Row], names: list[str], roles: Roles) -> dict[str, int]:
    """Each role's column: by the user's word, else by a usual name, else by what it holds."""
    search = _Search(filled_columns(rows), names)
    given = {role: name_key(column) for role, column in roles.items() if column is not None}
    targets = [role for role in roles if role not in ("text", "group")]
    found = {role: search.named(role, name) for role, name in given.items() if name != NONE}
    for role in (*targets, "group", "text"):
        if role in roles and role not in given:
            column = search.usual(role, taken=found.values())
            if column is not None:
                found[role] = column
    if "text" not in found:
        raise search.error("text", [])
    may_be_score = "score" in roles and "score" not in found and "score" not in given
    if may_be_score and "tier" in found and "tier" not in given:
        cells = search.columns[found["tier"]]
        if are_numbers(cells) and len(set(cells)) > MAX_CLASSES:
            found["score"] = found.pop("tier")
    is_shared = list(found.values()).count(found["text"]) > 1
    require(not is_shared, "Give data.text_column its own column.")
    return {role: found[role] for role in roles if role in found}


@dataclass(frozen=True)
class _Search:
    columns: list[list[str]]
    names: list[str]

    def named(self, role: str, name: str) -> int:
        fits = [n for n, each in enumerate(self.names) if each == name]
        if not fits and name.isdecimal() and int(name) < len(self.names):
            return int(name)
        if len(fits) != 1:
            raise self.error(role, fits)
        return fits[0]

    def usual(self, role: str, taken: Iterable[int]) -> int | None:
        free = sorted(set(range(len(self.names))).difference(taken))
        fits = [n for n in free if self.names[n] == role]
        fits = fits or [n for n in free if self.names[n] in usual_names(role)]
        if not fits and role == "text":
            listed = [n for n in free if all(cell.startswith("[") for cell in self.columns[n])]
            fits = [n for n in listed if self.names[n] in TEXT_LISTS]
        has_header = any(self.names)
        if not fits and (role == "text" or not has_header):
            fits = [n for n in free if _looks_like(role, self.columns[n])]
        if len(fits) > 1:
            raise self.error(role, fits)
        return fits[0] if fits else None

    def error(self, role: str, fits: list[int]) -> UserError:
        which = f"Any of columns {', '.join(map(str, fits))} may be" if fits else "No column is"
        return UserError(
            f"{which} the {role}; set --data.{role}_column. {listed_names(self.names)}"
        )


def listed_names(names: list[str]) -> str:
    if not any(names):
        return "Count from 0."
    return f"The columns, from 0, are {', '.join(map(repr, names)):.400}."


def _looks_like(role: str, cells: list[str]) -> bool:
    if are_numbers(cells):
        steps = pairwise(map(as_number, filter(is_number, cells)))
        numbers_the_rows = all(a < b and a.is_integer() for a, b in steps)
        return role == "score" and not numbers_the_rows
    if role in ("tier", "label"):
        return 1 < len(set(map(str.casefold, cells))) <= min(MAX_CLASSES, len(cells) / 2)
    mostly_distinct = len(set(cells)) > len(cells) / 2
    mostly_several_words = sum(" " in cell for cell in cells) > len(cells) / 2
    return role == "text" and mostly_distinct and mostly_several_words
