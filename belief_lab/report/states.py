"""How a state is shown: in words, across the layers, along a text and in its simplex."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.colors import LinearSegmentedColormap, to_hex
from numpy.typing import ArrayLike

from belief_lab.language.sites import Site
from belief_lab.report.claims import ClaimRow
from belief_lab.report.corners import as_words, blend, corner_colour
from belief_lab.report.numbers import counted
from belief_lab.report.passages import coloured, shaded
from belief_lab.stats.simplex import barycentric, polygon

WORDS, LABELLED_SITES = 3, 12
ON = 1
"""The corner at which a state of two corners is on."""
READABILITY = LinearSegmentedColormap.from_list("r2", ["#f4f7fa", "#c3dcef", "#4d9bd1", "#0a3d6b"])


@dataclass(frozen=True)
class Word:
    text: str
    corner: int | None = None
    """The corner whose colour it takes, if any."""


@dataclass(frozen=True)
class Phrase:
    """Such as "on at", and the tokens that follow."""

    lead: str
    words: Sequence[Word] = ()

    def __str__(self) -> str:
        corners = groupby(self.words, key=lambda word: word.corner)
        listed = " / ".join(" ".join(f"‹{word.text}›" for word in words) for _, words in corners)
        return f"{self.lead} {listed}".rstrip()


@dataclass(frozen=True)
class Cell:
    """A site on the map."""

    colour: str
    on_hover: str
    is_read_here: bool


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    colour: str


@dataclass(frozen=True)
class StateView:
    state: Any
    """A `State`, or its stored `Description`."""

    @property
    def has_two_ends(self) -> bool:
        return len(self.state.corners) <= 2

    @property
    def kind(self) -> str:
        kind = self.state.kind or "state"
        return kind if self.has_two_ends else f"{kind} of {len(self.state.corners)} corners"

    @property
    def place(self) -> str:
        return site_in_words(self.state.site)

    @property
    def depth(self) -> float:
        return Site.parse(self.state.site).depth

    @property
    def causes(self) -> list[Phrase]:
        """Such as "on at she, her" and "off at he"."""
        state = self.state
        if self.has_two_ends:
            phrases = [Phrase("on at", _words(state.on, ON)), Phrase("off at", _words(state.off))]
        else:
            each = 2 if len(state.corners) <= 4 else 1
            phrases = [Phrase("moved by", self._by_corner("tokens", each))]
        return [phrase for phrase in phrases if phrase.words]

    @property
    def effects(self) -> list[Phrase]:
        """Such as "lasts 30 tokens" and "promotes herself"."""
        state, phrases = self.state, []
        if state.half_life:
            phrases.append(Phrase(f"lasts {counted(round(state.half_life), 'token')}"))
        elif state.passed:
            phrases.append(Phrase("lasts throughout"))
        promoted = _words(state.promotes) if self.has_two_ends else self._by_corner("promotes", 1)
        return [*phrases, Phrase("promotes", promoted)] if promoted else phrases

    @property
    def phrases(self) -> list[Phrase]:
        return [*self.causes, *self.effects]

    @property
    def sentence(self) -> str:
        named = [f"“{self.state.name}”"] if self.state.name else []
        return "; ".join([*named, f"a {self.kind} {self.place}", *map(str, self.phrases)]) + "."

    @property
    def keywords(self) -> str:
        """All that a search should find it by."""
        state = self.state
        tokens = [*state.on, *state.off, *state.promotes]
        tokens += [token for corner in state.corners for token in corner.tokens + corner.promotes]
        return " ".join([state.id, self.kind, state.name or "", *as_words(tokens)]).lower()

    def corner_name(self, corner: int) -> str:
        return ("off", "on")[corner] if self.has_two_ends else f"V{corner}"

    def cells(self, sites: Sequence[str]) -> list[Cell]:
        cells = []
        for site in sites:
            r2 = self.state.r2_by_site.get(site)
            colour = "#fff" if r2 is None else to_hex(READABILITY(float(np.clip(r2, 0, 1))))
            measured = "not searched" if r2 is None else f"R² {r2:z.2f}"
            cells.append(Cell(colour, f"{measured} {site_in_words(site)}", site == self.state.site))
        return cells

    def claim_rows(self, says: dict[str, str], margins: dict[str, float]) -> list[ClaimRow]:
        return [
            ClaimRow(name, claim, says.get(name, ""), margins.get(name))
            for name, claim in self.state.claims.items()
        ]

    def along(self, tokens: Sequence[str], values: ArrayLike) -> Markup:
        """Colour a text by the state's values (tokens, r)."""
        weights = self._weights(values)
        if self.has_two_ends:
            return shaded(tokens, weights[:, ON], ON)
        return coloured(tokens, weights)

    def clearest(self, passage: Any) -> Markup:
        """Colour one of the state's own passages."""
        return shaded(passage.tokens, passage.weights, passage.corner)

    @property
    def outline(self) -> list[Dot]:
        """The corners of its simplex, in a circle of radius 1 whose y points down."""
        places = polygon(len(self.state.corners)).round(3).tolist()
        return [Dot(x, -y, corner_colour(corner)) for corner, (x, y) in enumerate(places)]

    def dots(self, values: ArrayLike) -> list[Dot]:
        """Place values (tokens, r) in that simplex."""
        weights = self._weights(values)
        places = (weights @ polygon(weights.shape[1])).round(3).tolist()
        colours = map(to_hex, blend(weights).clip(0, 1))
        return [Dot(x, -y, colour) for (x, y), colour in zip(places, colours, strict=True)]

    def _weights(self, values: ArrayLike) -> np.ndarray:
        """A value beyond the simplex is shown on its edge."""
        places = np.array([corner.value for corner in self.state.corners])
        weights = barycentric(np.reshape(values, (-1, places.shape[1])), places).clip(0)
        return weights / weights.sum(1, keepdims=True)

    def _by_corner(self, field: str, each: int) -> list[Word]:
        return [
            word
            for number, corner in enumerate(self.state.corners)
            for word in _words(getattr(corner, field), number)[:each]
        ]


def site_in_words(name: str) -> str:
    site = Site.parse(name)
    where = {"pre": "before", "mid": "within", "post": "after"}[site.place]
    return f"{where} block {site.block}"


def site_labels(sites: Sequence[str]) -> list[str]:
    """The blocks' numbers for the map's heading; of many, only every so many."""
    step = 1 if len(sites) <= LABELLED_SITES else -(-2 * len(sites) // LABELLED_SITES)
    return [str(Site.parse(site).block) if n % step == 0 else "" for n, site in enumerate(sites)]


def _words(tokens: Sequence[str], corner: int | None = None) -> list[Word]:
    return [Word(text, corner) for text in as_words(tokens)[:WORDS]]
