"""Which found state gives each of a user's labels best, and how well the whole stream does."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pandas import DataFrame

from belief_lab.errors import require
from belief_lab.language.sites import Site
from belief_lab.language.spans import UNLABELLED, label_tokens
from belief_lab.states.state import State
from belief_lab.states.windows import Windows
from belief_lab.stats.copies import near_copies
from belief_lab.stats.groups import Groups, join, place_in_group
from belief_lab.stats.regression import r2
from belief_lab.stats.resampling import paired_effect
from belief_lab.stats.ridge import Moments, least_squares
from belief_lab.stats.splits import Split, split_groups

LEAST_TOKENS, MOST_LABELS = 500, 200
LEAST_GROUPS, STRETCHES = 10, 30
"""Fewer texts than the first number are cut into about the second number of unbroken stretches."""
LEAST_CASES = 5
"""Each split needs so many tokens with a label, and so many without it."""
NO_SPLIT = -1


@dataclass(frozen=True)
class Match:
    """A row of the table. Each R² is on the test groups, for the label against all others."""

    label: str
    tokens: int
    state: str | None = None
    corner: str | None = None
    """The one at which the label is likeliest."""
    r2: float = np.nan
    r2_low: float = np.nan
    r2_high: float = np.nan
    probe_r2: float = np.nan
    probe_site: str | None = None
    reason: str | None = None
    """Why the label has no match."""


def match_labels(
    states: Sequence[State],
    texts: Any,
    spans: Sequence[Any],
    groups: Iterable[Any] | None,
    outside: str | None,
    seed: int,
) -> DataFrame:
    """Lines are fitted on one set of groups, the best is chosen on a second, and a third scores."""
    model = states[0].reader
    windows = Windows.of_sample(model, texts, states[0].context, LEAST_TOKENS)
    labelled = label_tokens(windows.texts, spans, outside)
    names = [name for name in labelled.names if name != outside]
    require(0 < len(names) <= MOST_LABELS, f"Give spans with 1 to {MOST_LABELS} labels in all.")
    labels = np.concatenate([own[1:] for own in labelled.labels])
    truth = labels[:, None] == [labelled.names.index(name) for name in names]
    units = _groups_of_rows(windows, groups)
    values, is_sink = windows.values(states)
    is_used = (labels != UNLABELLED) & ~is_sink
    splits = np.where(is_used, _splits(units, truth, seed), NO_SPLIT)

    testable = [column for column in range(len(names)) if _has_cases(truth[:, column], splits)]
    best = dict(
        zip(testable, _best_states(states, values, truth[:, testable], splits), strict=True)
    )
    middle = str(Site(model.layers // 2))
    sites = list(dict.fromkeys([middle, *(state.site for state in best.values())]))
    probes = _probe_scores(windows, sites, truth, splits) if best else {}
    matches = []
    for column, name in enumerate(names):
        own, tokens = truth[:, [column]], int(truth[is_used, column].sum())
        if column not in best:
            reason = "Too few groups have tokens with it, or without it, to fit, choose and test."
            matches.append(Match(name, tokens, reason=reason))
            continue
        state = best[column]
        site = max(probes, key=lambda site: probes[site][Split.SELECT][column])
        scored = _scored(state, values[state.id], own, splits, units.ids, seed)
        probe_r2 = float(probes[site][Split.TEST][column])
        matches.append(Match(name, tokens, **scored, probe_r2=probe_r2, probe_site=site))
    return DataFrame(matches)


def _groups_of_rows(windows: Windows, given: Iterable[Any] | None) -> Groups:
    groups, owners = near_copies([text.tokens for text in windows.texts]), windows.owners
    if given is not None:
        keys = list(given)
        count = len(windows.texts)
        require(len(keys) == count, f"{count:,} texts have {len(keys):,} groups.")
        groups = join(groups, Groups.of(keys))
    by_row = groups.take(owners)
    if by_row.count >= LEAST_GROUPS:
        return by_row
    if given is None:  # copies are cut alike, so that their stretches stay together
        stretches = place_in_group(owners) * STRETCHES // np.bincount(owners)[groups.firsts].sum()
        by_row = Groups.of(zip(by_row.ids, stretches, strict=True))
    require(
        by_row.count >= LEAST_GROUPS,
        f"The texts form {by_row.count} groups, and a match needs {LEAST_GROUPS} or more.",
    )
    return by_row


def _splits(units: Groups, truth: np.ndarray, seed: int) -> np.ndarray:
    """Each group counts under its rarest label, so that a rare one reaches every split."""
    rarest_first = np.argsort(truth.sum(0), kind="stable")
    strata = np.full(units.count, truth.shape[1])
    for column in rarest_first[::-1]:
        strata[units.ids[truth[:, column]]] = column
    return split_groups(units, seed, strata[units.ids])


def _has_cases(truth: np.ndarray, splits: np.ndarray) -> bool:
    counts = [np.bincount(truth[splits == split], minlength=2) for split in Split]
    return bool(np.min(counts) >= LEAST_CASES)


def _best_states(
    states: Sequence[State], values: Mapping[str, np.ndarray], truth: np.ndarray, splits: np.ndarray
) -> list[State]:
    """For each column of `truth`."""
    if not truth.shape[1]:
        return []
    fit, select, errors = splits == Split.FIT, splits == Split.SELECT, []
    for state in states:
        line = least_squares(values[state.id][fit], truth[fit])
        errors.append(np.square(line(values[state.id][select]) - truth[select]).sum(0))
    return [states[number] for number in np.argmin(errors, axis=0)]


def _scored(
    state: State,
    values: np.ndarray,
    truth: np.ndarray,
    splits: np.ndarray,
    groups: np.ndarray,
    seed: int,
) -> dict[str, Any]:
    fit, test = splits == Split.FIT, splits == Split.TEST
    line = least_squares(values[fit], truth[fit])
    predicted, actual = line(values[test])[:, 0], truth[test, 0]
    whole, left = np.square(actual - actual.mean()), np.square(actual - predicted)
    _, (low, high) = paired_effect(
        [whole - left], groups[test], np.random.default_rng(seed), whole=whole
    )
    corner = line(np.array([corner.value for corner in state.corners])).argmax()
    return {
        "state": state.id,
        "corner": f"V{corner}",
        "r2": r2(actual, predicted),
        "r2_low": low,
        "r2_high": high,
    }


def _probe_scores(
    windows: Windows, sites: Sequence[str], truth: np.ndarray, splits: np.ndarray
) -> dict[str, dict[Split, np.ndarray]]:
    """At each site and on each split, every label's R² from a ridge regression on the stream."""
    moments: dict[tuple[str, Split], Moments] = {}
    for rows, streams in windows.scan(sites):
        for site, stream in zip(sites, streams, strict=True):
            for split in Split:
                if (own := splits[rows] == split).any():
                    part = Moments.of(stream.cpu().numpy()[own], truth[rows[own]])
                    key = site, split
                    moments[key] = moments[key] + part if key in moments else part
    scores = {}
    for site in sites:
        probe = moments[site, Split.FIT].tune(moments[site, Split.SELECT])
        scores[site] = {
            split: 1 - moments[site, split].errors(probe) / moments[site, split].yy.clip(1e-12)
            for split in Split
        }
    return scores
