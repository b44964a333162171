"""A state: a few directions of a model's residual stream at one site, and what is known of them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from belief_lab.stats.claims import Claim

if TYPE_CHECKING:
    from belief_lab.language.reader import Model


@dataclass(frozen=True)
class Corner:
    """A value at which a state rests. One of a single dimension has two: off, then on."""

    value: tuple[float, ...]
    """(r,), in the state's own coordinates."""
    share: float = 0.0
    """Of the positions that were read, those that lie nearest to this corner."""
    tokens: tuple[str, ...] = ()
    """Those that move the state here, the strongest first."""
    promotes: tuple[str, ...] = ()
    """The tokens that are made likelier by moving the state here."""


@dataclass(frozen=True)
class Passage:
    """A stretch of text in which a state lies at one of its corners."""

    corner: int
    tokens: tuple[str, ...]
    weights: tuple[float, ...]
    """At each token, how near the state is to that corner: 1 at it, and 0 at the others."""


@dataclass(frozen=True, eq=False, kw_only=True)
class State:
    """Its value is `stream @ read_directions.T - offset`, which is 0 on average.

    Adding `change @ write_directions` to the stream moves the value by `change`.
    """

    id: str
    site: str
    read_directions: np.ndarray = field(repr=False)
    """(r, width)."""
    write_directions: np.ndarray = field(repr=False)
    """(r, width)."""
    offset: np.ndarray = field(repr=False)
    """(r,)."""
    kind: str | None = None
    corners: tuple[Corner, ...] = field(default=(), repr=False)
    on: tuple[str, ...] = ()
    """The tokens that turn it on; with more than two corners, that move it to each in turn."""
    off: tuple[str, ...] = ()
    promotes: tuple[str, ...] = ()
    passages: tuple[Passage, ...] = field(default=(), repr=False)
    sites: tuple[str, ...] = ()
    """Every site at which it can be read nearly as well as at its best."""
    r2_by_site: dict[str, float] = field(default_factory=dict, repr=False)
    """How well each site that was searched gives it, on other groups than were fitted."""
    half_life: float | None = None
    """The tokens after which its correlation with its earlier value has fallen by half."""
    harm: float | None = None
    """In nats a token: how far predictions diverge when it takes its values from another text."""
    claims: dict[str, Claim] = field(default_factory=dict, repr=False)
    passed: bool | None = None
    reason: str | None = None
    """Why it did not pass."""
    name: str | None = None
    """Model-labelled, if a judge was asked for one."""
    model: Model | None = field(default=None, repr=False)
    """The model that it belongs to, once it is bound to one."""

    @property
    def dimensions(self) -> int:
        return len(self.read_directions)

    def _repr_html_(self) -> str:
        from belief_lab.report.notebook import state_html

        return state_html(self)

    def values(self, stream: np.ndarray) -> np.ndarray:
        """From (..., width) at its site to (..., r)."""
        return stream @ self.read_directions.T - self.offset

    def corner_weights(self, values: np.ndarray) -> np.ndarray:
        """From (..., r) to barycentric coordinates (..., K), which sum to 1 and may be negative."""
        corners = np.array([(*corner.value, 1.0) for corner in self.corners])
        inverse = np.linalg.pinv(corners)
        return values @ inverse[:-1] + inverse[-1]
