"""Keep neighbouring rows together where they share a source or a time that no column names."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy.ndimage import minimum_filter1d

from belief_lab.errors import UserError
from belief_lab.stats.arrays import Matrix
from belief_lab.stats.groups import Groups
from belief_lab.stats.likeness import (
    FAR_LAGS,
    NEAR_LAGS,
    Label,
    content_links,
    explained_by,
    group_means,
    serial_z,
)

Content = Callable[[np.ndarray], Matrix]
"""From row numbers to those rows' vectors, at length 1."""

MIN_GROUPS = 10
FEWEST_STRETCHES = 5
RELATED_Z = 2.5
UNRELATED_Z = 1.0
SORTED_RELATED_Z = 4.0
"""In a file that is sorted by its label, content is the only evidence, so more is asked of it."""
MAX_DRIFT = 0.25
"""The share of the label's variance that may lie between stretches which are still related."""
MANY_STRETCHES = 50
"""So many cost no power, so they are used without asking whether the texts are alike too."""


def keep_neighbours_together(
    groups: Groups, label: Label, content: Content, fix: str, *, is_templated: bool
) -> Groups:
    """The groups, joined into unbroken stretches of the file if neighbours are related.

    Args:
        groups: Those found so far. They count as neighbours by their first rows, so a far repeat
            links no two stretches.
        label: Each row's.
        content: What the rows say.
        fix: What the user can do if no stretches are independent.
        is_templated: Whether most rows fill in templates, whose order says nothing of a source.
    """
    y, classes = label.vectors(), label.classes()
    has_classes = label.is_discrete or label.tiers is not None
    is_sorted_by_class = has_classes and np.count_nonzero(np.diff(classes)) == classes.max()
    if is_sorted_by_class:
        y = y - group_means(y, classes)[classes]
        if np.allclose(y, 0):
            has_no_source = groups.count == len(y) and not is_templated
            return _by_content(groups, classes, content, fix) if has_no_source else groups
    if not label.categorical and _is_sorted(label.values):
        return groups
    return _by_label(groups, y, classes, content, fix)


def _by_label(
    groups: Groups, y: np.ndarray, classes: np.ndarray, content: Content, fix: str
) -> Groups:
    means = group_means(y, groups.ids)
    if serial_z(means) < RELATED_Z:
        return groups
    count = _independent_stretches(groups, means)
    stretches = _cut(groups, max(count, MIN_GROUPS))
    if stretches.count < MANY_STRETCHES:
        firsts = groups.firsts
        if content_links(content(firsts), classes[firsts]).z < RELATED_Z:
            return groups
    is_mostly_drift = count < MIN_GROUPS and explained_by(y, stretches.ids).share > MAX_DRIFT
    if is_mostly_drift or stretches.count < FEWEST_STRETCHES:
        raise _too_related(fix)
    return _noted(stretches, groups, "have like labels")


def _by_content(groups: Groups, classes: np.ndarray, content: Content, fix: str) -> Groups:
    """Stretches of a file that is sorted by its label, cut where the content changes most."""
    x = content(np.arange(len(classes)))
    links = content_links(x, classes)
    if links.z < SORTED_RELATED_Z:
        return groups
    # Chance makes some link weak, so pairs that did not choose the cut must agree.
    far = content_links(x, classes, FAR_LAGS)
    is_weak = np.maximum(links.across, far.across) < links.across.mean() / 2
    is_weak &= links.across == minimum_filter1d(links.across, 2 * max(NEAR_LAGS) - 1)
    starts = np.flatnonzero(np.diff(classes, prepend=-1))
    is_start = np.zeros(len(classes), bool)
    is_start[starts] = True
    for start, end in pairwise([*starts, len(classes)]):
        for window in np.array_split(np.arange(start + 1, end), MIN_GROUPS):
            if len(window):
                weakest = window[links.across[window].argmin()]
                is_start[weakest] = is_weak[weakest]
    stretches = Groups.of(is_start.cumsum())
    if stretches.count < max(FEWEST_STRETCHES, 2 * len(starts)):
        raise _too_related(fix)
    return _noted(stretches, groups, "of one label have like content")


def _noted(stretches: Groups, groups: Groups, likeness: str) -> Groups:
    note = f"Neighbouring rows {likeness}, so they stay together in {stretches.count:,}"
    return Groups(stretches.ids, (*groups.notes, f"{note} unbroken stretches."))


def _too_related(fix: str) -> UserError:
    return UserError(
        "Neighbouring rows have like labels and like content, as rows in order of time or of"
        f" source do, and even {MIN_GROUPS} long stretches of the file are not independent. A"
        f" probe could score by recognising a row's place. {fix}"
    )


def _is_sorted(score: np.ndarray) -> bool:
    """Whether nearly every step goes one way, as in one sorted file or a few that were joined."""
    steps = np.diff(score)
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(min(rises, falls) <= 0.1 * (rises + falls))


def _independent_stretches(groups: Groups, means: np.ndarray) -> int:
    """Half the most that are unrelated, since each border still parts some neighbours; or 0."""
    count = groups.count
    while count > MIN_GROUPS:
        count = max(MIN_GROUPS, int(count / np.sqrt(2)))
        stretch = _cut(groups, count).ids[groups.firsts]
        if serial_z(group_means(means, stretch)) < UNRELATED_Z:
            return count // 2
    return 0


def _cut(groups: Groups, count: int) -> Groups:
    """Up to `count` stretches of whole groups, with about as many rows in each."""
    starts = np.cumsum(groups.sizes) - groups.sizes
    return Groups.of((starts * count // len(groups.ids))[groups.ids])
