"""Find the rows of a labelled table that must stay together, lest a probe recognise their source.

Copies always stay together. If the user names the groups, those are the rest. Otherwise a column
that explains the label is taken as the group, and then related neighbours are kept in unbroken
stretches. Where that would leave too few groups, the user is asked.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from belief_lab.errors import UserError
from belief_lab.stats.arrays import Matrix
from belief_lab.stats.copies import close_vectors, find_families, sketch, words
from belief_lab.stats.groups import Groups, join, number_keys
from belief_lab.stats.likeness import MAX_CLASSES, Explained, Label, explained_by, group_means
from belief_lab.stats.stretches import MIN_GROUPS, keep_neighbours_together

MAX_GROUP_SHARE = 0.4
"""Groups that the user did not name must be this many, and none may hold more of the rows."""
LEVEL = 0.01
"""The chance that a clean table has some column taken as its group."""
ASKING_LEVEL, ASKING_SHARE = 0.005, 0.01
"""To stop a run, a column must pass this level and explain this share of the label."""
SOURCE_NAME = re.compile(
    r"(?<![a-z])(author|writer|speaker|user|participant|subject|patient|document|doc|session"
    r"|thread|source|day|date|week|month|year|id)(_?(id|name|no|number))?\W*$"
)
"""Numbers under such a title name a source, even where the label follows them smoothly."""
TABLE_FIX = (
    "Set --data.group_column to a column that says which rows belong together (an author, a"
    " document, a period), or to none if the rows are independent."
)
VECTORS_FIX = (
    "Give `groups` that say which rows belong together (an author, a document, a period), or each"
    " row's own number if the rows are independent."
)


@dataclass(frozen=True)
class _Source:
    """Something that rows share, and that may explain their label."""

    name: str
    ids: np.ndarray
    may_stop: bool


def table_groups(
    texts: Sequence[str],
    label: np.ndarray,
    *,
    categorical: bool,
    given: Groups | None = None,
    columns: Mapping[str, Sequence[str]] | None = None,
    tiers: np.ndarray | None = None,
    infer: bool = True,
) -> Groups:
    """The groups of a whole table, in its file's order.

    Args:
        texts: One for each row.
        label: (rows,) scores or, if `categorical`, codes of classes.
        categorical: Whether the label's values have no order.
        given: The groups that the user named. Only copies are added to them.
        columns: The cells of each column that has no role, by its title.
        tiers: (rows,) classes that the table gives beside a score.
        infer: False if the user said that the rows are independent.
    """
    families = find_families(texts)
    if given is not None or not infer:
        return families.copies if given is None else join(given, families.copies)
    rows = families.copies.firsts
    distinct = Label(label, categorical, tiers).take(rows)
    templates = families.templates.take(rows)
    sources = [_Source("their template", templates.ids, may_stop=False)]
    for title, cells in (columns or {}).items():
        if source := _column_source(title, [cells[row] for row in rows], distinct):
            sources.append(source)

    def content(kept: np.ndarray) -> Matrix:
        return _word_counts([texts[n] for n in rows[kept]])

    is_templated = templates.count < len(rows) / 2
    found = _infer(distinct, sources, content, TABLE_FIX, is_templated=is_templated)
    return Groups.of(found.ids[families.copies.ids], *families.copies.notes, *found.notes)


def vector_groups(
    x: Matrix, repeats: Groups, score: np.ndarray, tiers: np.ndarray | None = None
) -> Groups:
    """The groups of rated vectors of (rows, width) for which the user gave none."""
    rows = repeats.firsts
    points = sketch(x)[rows]
    close = _Source("nearly the same vector", close_vectors(points).ids, may_stop=False)
    label = Label(score, categorical=False, tiers=tiers).take(rows)
    found = _infer(label, [close], lambda kept: points[kept], VECTORS_FIX)
    return Groups.of(found.ids[repeats.ids], *repeats.notes, *found.notes)


def _word_counts(texts: list[str]) -> sparse.csr_array:
    from sklearn.feature_extraction.text import TfidfVectorizer

    return sparse.csr_array(TfidfVectorizer(analyzer=words, binary=True).fit_transform(texts))


def _infer(
    label: Label,
    sources: list[_Source],
    content: Callable[[np.ndarray], Matrix],
    fix: str,
    *,
    is_templated: bool = False,
) -> Groups:
    groups = Groups(np.arange(len(label.values)))
    if groups.count < MIN_GROUPS:
        return groups
    sources = [each for each in sources if each.may_stop or not _recodes(each.ids, label)]
    groups = _by_sources(groups, label.vectors(), sources, fix)
    return keep_neighbours_together(groups, label, content, fix, is_templated=is_templated)


def _column_source(title: str, cells: list[str], label: Label) -> _Source | None:
    """None for a column that only recodes the label, or that measures something else."""
    ids = number_keys(cell or row for row, cell in enumerate(cells))
    names_source = SOURCE_NAME.search(title.casefold()) is not None
    names_many_sources = names_source and ids.max() + 1 >= MIN_GROUPS and not label.categorical
    if _recodes(ids, label) and not names_many_sources:
        return None
    filled = np.flatnonzero([bool(cell) for cell in cells])
    numbers = pd.to_numeric(pd.Series(cells).str.replace(",", "."), errors="coerce").to_numpy(float)
    known = np.flatnonzero(np.isfinite(numbers))
    is_numeric = len(known) > 0.9 * len(filled)
    if is_numeric and not names_source and _is_measure(numbers[known], label.take(known)):
        return None
    return _Source(f"the column {title}", ids, may_stop=True)


def _recodes(ids: np.ndarray, label: Label) -> bool:
    """Whether the ids follow from the class or the tier, or are a few bins of the score."""
    count = ids.max() + 1
    if label.tiers is not None and _follows_from(ids, label.tiers):
        return True
    if label.is_discrete:
        return _follows_from(ids, label.values)
    runs = 1 + np.count_nonzero(np.diff(ids[np.lexsort((ids, label.values))]))
    return count <= MAX_CLASSES and runs <= count + 1


def _follows_from(ids: np.ndarray, keys: np.ndarray) -> bool:
    _, firsts, index = np.unique(keys, return_index=True, return_inverse=True)
    return bool((ids == ids[firsts][index]).all())


def _is_measure(numbers: np.ndarray, label: Label) -> bool:
    """Another rating or a length has fractions, or the label follows it smoothly. An id has not."""
    if (numbers != numbers.round()).any():
        return True
    ids = np.unique(numbers, return_inverse=True)[1]
    y, steps = label.vectors(), np.diff(label.values[np.lexsort((label.values, ids))])
    if ids.max() < MAX_CLASSES and np.count_nonzero(steps) == len(set(label.values)) - 1:
        return True  # the label is a binning of these numbers, as of stars
    powers = np.vander(ids / max(ids.max(), 1), 4 if ids.max() >= MIN_GROUPS else 3)
    rest = y - powers @ np.linalg.lstsq(powers, y)[0]
    whole, rough = explained_by(y, ids), explained_by(rest, ids)
    is_mostly_smooth = rough.share * rest.var() < whole.share * y.var() / 4
    return whole.p <= LEVEL and (rough.p > LEVEL or is_mostly_smooth)


def _by_sources(groups: Groups, y: np.ndarray, sources: list[_Source], fix: str) -> Groups:
    """Sources with many values come first, since they may account for those with few."""
    tests = max(1, sum(1 < each.ids.max() + 1 < len(y) for each in sources))
    for source in sorted(sources, key=lambda each: -each.ids.max()):
        joined, found = join(groups, Groups(source.ids)), _beyond(groups, source.ids, y)
        if joined.count == groups.count or found.p > LEVEL / tests:
            continue
        share = explained_by(y, source.ids).share
        if _are_enough(joined):
            note = f"Rows that share {source.name} have like labels, so they stay together."
            groups = Groups(joined.ids, (*groups.notes, note))
        elif source.may_stop and found.p <= ASKING_LEVEL / tests and share >= ASKING_SHARE:
            raise UserError(
                f"Rows that share {source.name} have like labels: it explains {share:.0%} of their"
                " variance, so a probe could score by recognising it. To keep them together would"
                f" leave {joined.count:,} group(s), the largest with"
                f" {joined.sizes.max() / len(y):.0%} of the rows. {' '.join([*groups.notes, fix])}"
            )
    return groups


def _beyond(groups: Groups, ids: np.ndarray, y: np.ndarray) -> Explained:
    """What `ids` explain of the groups' means or, if they cut across groups, within the groups."""
    means = group_means(y, groups.ids)
    if _follows_from(ids, groups.ids):
        return explained_by(means, ids[groups.firsts])
    between = explained_by(means, number_keys(ids[groups.firsts]))
    return min(between, explained_by(y - means[groups.ids], ids), key=lambda each: each.p)


def _are_enough(groups: Groups) -> bool:
    return groups.count >= MIN_GROUPS and groups.sizes.max() <= MAX_GROUP_SHARE * len(groups.ids)
