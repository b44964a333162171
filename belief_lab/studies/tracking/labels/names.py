"""What a label is called, however it was typed."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import yaml

from belief_lab.datamodules.tables import folded, label_key
from belief_lab.errors import UserError, require

MAX_LABELS = 160
NO_LABEL = ("NA", "N/A", "#N/A", "NaN")
_CODE = re.compile(r"[A-Z]{2}")
_FLAT_LIST = re.compile(r"\[[^\[\]{}]*\]")
_WHOLE_FLOAT = re.compile(r"(-?\d+)\.0+")


def label_names(cells: Iterable[str], missing: Sequence[str] | None) -> dict[str, str | None]:
    """Each distinct cell's label, or None if it is empty or among `missing`.

    Cells that differ only in case or spacing are one label, under its commonest spelling.
    """
    counts = Counter(cells)
    if missing is None:
        _refuse_ambiguous_na(counts)
    markers = {"", *map(folded, NO_LABEL if missing is None else missing)}
    spellings: dict[str, str] = {}
    names: dict[str, str | None] = {}
    for cell, _ in counts.most_common():
        name = _name(cell)
        is_missing = folded(name) in markers
        names[cell] = None if is_missing else spellings.setdefault(label_key(name), name)
    return names


def in_order(names: Iterable[str | None], setting: str) -> list[str]:
    """The distinct labels, of which there must be neither too few nor too many."""
    distinct = sorted({name for name in names if name}, key=label_key)
    example = f", such as {distinct[0][:40]!r}," if distinct else ""
    require(
        2 <= len(distinct) <= MAX_LABELS,
        f"It has {len(distinct):,} label(s){example} and needs 2 to {MAX_LABELS}. Check {setting}.",
    )
    return distinct


def members(cell: str) -> list[str] | None:
    """The members of a list as JSON or Python writes it, or None for any other cell."""
    if not _FLAT_LIST.fullmatch(cell):
        return None
    try:  # BaseLoader keeps `no` and `1` as they are written
        return [str(member) for member in yaml.load(cell, yaml.BaseLoader)]
    except yaml.YAMLError:
        return None


def _name(cell: str) -> str:
    """A list is named by its members in sorted order, and a number like 1.0 as 1."""
    listed, names = members(cell), set()
    for each in [cell] if listed is None else listed:
        whole = _WHOLE_FLOAT.fullmatch(each)
        text = whole[1] if whole else each.encode(errors="replace").decode()
        names.add(unicodedata.normalize("NFC", text))
    return " + ".join(sorted(names, key=label_key))


def _refuse_ambiguous_na(counts: Counter[str]) -> None:
    """Beside a code like EU, NA may be North America."""
    codes = [cell for cell in counts if cell != "NA" and _CODE.fullmatch(cell)]
    if counts["NA"] and codes:
        raise UserError(
            f"The label NA occurs {counts['NA']:,} time(s). It may be a code like {codes[0]}, or"
            " mean that the label is missing. Set --data.missing_labels '[]' to keep it, or '[NA]'"
            " to skip it."
        )
