"""Texts whose known states are labelled at every character, and how they are cut and split."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

UNKNOWN = -1
"""The label of a character at which the text has not yet set the state."""
CHARACTERS = 700
"""The length of a passage, which is a little over 127 tokens of prose."""
PASSAGES_PER_GROUP = 12
SCORED_SHARE = 0.3


@dataclass(frozen=True)
class Passage:
    """A text, the file or stretch that it comes from, and the states along it."""

    group: str
    text: str
    labels: Mapping[str, np.ndarray]
    """For each state, (characters,): the value that holds once that character has been read."""

    def cut(self, start: int, end: int) -> "Passage":
        labels = {state: values[start:end] for state, values in self.labels.items()}
        return Passage(self.group, self.text[start:end], labels)

    def at_tokens(self, state: str, offsets: np.ndarray) -> np.ndarray:
        """Each token, given as (tokens, 2) character offsets, takes its last character's label."""
        return self.labels[state][(np.asarray(offsets)[:, 1] - 1).clip(0)]


@dataclass(frozen=True)
class Corpus:
    """Passages from two disjoint sets of groups. Any leading part of each has many groups."""

    given: list[Passage]
    """Methods read these without labels. Probes and matches are chosen and fitted on them."""
    scored: list[Passage]

    @property
    def states(self) -> list[str]:
        return list(self.given[0].labels)


def inside(length: int, spans: Iterable[tuple[int, int]]) -> np.ndarray:
    """Labels that are 1 from each span's start up to, but not at, its end, and 0 elsewhere."""
    labels = np.zeros(length, np.int8)
    for start, end in spans:
        labels[start:end] = 1
    return labels


def latest(length: int, events: Iterable[tuple[int, int]], first: int = UNKNOWN) -> np.ndarray:
    """Labels that hold the value of the latest (character, value) event."""
    labels = np.full(length, first, np.int8)
    for character, value in sorted(events):
        labels[character:] = value
    return labels


def draw_spans(starts: Iterable[int], length: int, seed: int) -> list[tuple[int, int]]:
    """Some spans of a document that do not overlap, each from one of the ascending starts."""
    spans, free = [], 0
    for start in starts:
        if free <= start <= length - CHARACTERS // 2:
            free = start + CHARACTERS
            spans.append((start, min(free, length)))
    order = np.random.default_rng(seed).permutation(len(spans))
    return [spans[index] for index in order[:PASSAGES_PER_GROUP]]


def draw_passages(document: Passage, starts: Iterable[int]) -> list[Passage]:
    """Passages of a labelled document. The starts are places where no construct is half read."""
    length = len(document.text)
    return [document.cut(*span) for span in draw_spans(starts, length, seed=length)]


def split_groups(groups: Iterable[Sequence[Passage]], share: float) -> list[list[Passage]]:
    """A share of the groups, evenly spaced, and the rest. In each, the groups take turns."""
    filled = [group for group in groups if group]
    taken = np.diff(np.floor(share * np.arange(len(filled) + 1))) > 0
    rng, parts = np.random.default_rng(0), []
    for chosen in (taken, ~taken):
        turns = zip_longest(*(filled[index] for index in rng.permutation(np.flatnonzero(chosen))))
        parts.append([passage for turn in turns for passage in turn if passage is not None])
    return parts


def corpus_of(groups: Iterable[Sequence[Passage]]) -> Corpus:
    """The groups' passages, split by group. A text that occurs twice is kept once."""
    seen: set[str] = set()
    distinct = []
    for group in groups:
        fresh = {passage.text: passage for passage in group if passage.text not in seen}
        seen.update(fresh)
        distinct.append(list(fresh.values()))
    scored, given = split_groups(distinct, SCORED_SHARE)
    return Corpus(given=given, scored=scored)
