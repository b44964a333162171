"""Group the documents that were drawn, so that related text lies on one side of a split.

The pieces of a record are one group, and so are near copies. Where that leaves too few groups, as
with a few books, records are cut into unbroken stretches, as long as their number allows.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from belief_lab.datamodules.corpus import TOO_FEW, Document
from belief_lab.errors import require
from belief_lab.stats.copies import near_copies
from belief_lab.stats.groups import Groups, linked, number_keys
from belief_lab.stats.splits import Split, split_groups

ENOUGH_GROUPS = 100
"""So many give the 30 test groups that a verdict needs."""
STRETCHES = 150
"""Half as many again, since a state need not be active in every group."""
LARGEST_SHARE = 0.1
"""A record with more of the documents is cut into stretches, however many others there are."""
COMPARED_CHARACTERS, SHORTEST_OPENING = 20_000_000, 200
"""In a larger draw, near copies are known by their openings."""


@dataclass(frozen=True)
class Grouping:
    kept: np.ndarray
    """(documents,): marks those that are used."""
    groups: Groups
    """Of the kept documents. Its notes say what the groups are, and what an interval covers."""
    splits: np.ndarray
    """(kept documents,)."""


def group_documents(
    documents: Iterable[Document], count: int, group_column: str | None, seed: int
) -> Grouping:
    """The groups and splits of `count` documents. A group that the user gave is never cut."""
    require(count >= len(Split), TOO_FEW)
    opening = max(SHORTEST_OPENING, COMPARED_CHARACTERS // count)
    described = [(d.record, d.place, (d.dialogue or d.text)[:opening]) for d in documents]
    keys, places, texts = zip(*described, strict=True)
    records, copies = number_keys(keys), near_copies(texts, "documents")
    parts = np.ones(records.max() + 1, int) if group_column else _stretch_counts(records)
    units = _stretches(records, np.array(places), parts)
    # A stretch is no natural whole, so a copy leaves it and joins its like.
    leaves = (parts[records] > 1) & (copies.sizes[copies.ids] > 1)
    units[leaves] = units.max() + 1 + copies.ids[leaves]
    joined, kept = _join_copies(units, copies.ids)
    groups = Groups.of(joined[kept])

    require(
        groups.count >= len(Split),
        f"With records and near copies kept together, the documents form {groups.count} group(s),"
        " and 3 are needed, to fit, select and test. Add other text, or change data.group_column.",
    )
    notes = [*_record_notes(records, parts, group_column), *copies.notes]
    if left_out := int((~kept).sum()):
        notes.append(f"Left out: {left_out:,} near copies of a passage in another group.")
    notes += [*groups.describe("documents"), _coverage(parts)]
    return Grouping(kept, Groups(groups.ids, tuple(notes)), split_groups(groups, seed))


def _stretch_counts(records: np.ndarray) -> np.ndarray:
    """Into how many stretches each record is cut."""
    sizes, total = np.bincount(records), len(records)
    cutting_helps = total >= min(ENOUGH_GROUPS, 2 * len(sizes))
    is_cut = sizes > LARGEST_SHARE * max(total, ENOUGH_GROUPS)
    if len(sizes) < ENOUGH_GROUPS and (cutting_helps or len(sizes) < len(Split)):
        is_cut[:] = True
    return np.where(is_cut, np.round(sizes * STRETCHES / total).clip(1, sizes), 1).astype(int)


def _stretches(records: np.ndarray, places: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Each document's stretch, where record r is cut into `parts[r]` equal runs of neighbours."""
    sizes = np.bincount(records)
    rank = np.argsort(np.lexsort((places, records))) - (sizes.cumsum() - sizes)[records]
    return (parts.cumsum() - parts)[records] + rank * parts[records] // sizes[records]


def _join_copies(units: np.ndarray, copies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each document's group, and whether it is kept.

    A unit joins another that holds copies of most of its documents. A passage that unrelated units
    share, such as a licence, would chain them all into one group, so only one group keeps it.
    """
    holder = np.full(copies.max() + 1, units.max())
    np.minimum.at(holder, copies, units)
    holders, sizes = holder[copies], np.bincount(units)
    is_copy = holders != units
    shared = Counter(zip(units[is_copy].tolist(), holders[is_copy].tolist(), strict=True))
    pairs = [(unit, other) for (unit, other), n in shared.items() if 2 * n > sizes[unit]]
    group = linked(len(sizes), *np.array(pairs, int).reshape(-1, 2).T)
    return group[units], group[units] == group[holders]


def _record_notes(records: np.ndarray, parts: np.ndarray, group_column: str | None) -> list[str]:
    if group_column:
        return [f"Records with the same {group_column!r} stay together."]
    if (is_cut := parts > 1).any():
        return [
            f"The text comes from too few files or records to keep each whole, so {is_cut.sum():,}"
            f" of the {len(parts):,} are cut into {parts[is_cut].sum():,} unbroken stretches."
        ]
    if len(parts) < len(records):
        return ["The pieces of one file or record stay together."]
    return []


def _coverage(parts: np.ndarray) -> str:
    if (parts > 1).any():
        return "An interval covers other stretches of these same files or records, not new ones."
    return "An interval covers new groups drawn as these were."
