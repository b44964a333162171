"""A state: a few directions of a model's residual stream at one site, and what is known of them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from belief_lab.errors import UserError
from belief_lab.states.targets import coordinates
from belief_lab.stats.claims import Claim

if TYPE_CHECKING:
    from pandas import DataFrame

    from belief_lab.language.reader import Model
    from belief_lab.states.writers import Writers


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
    """If a judge was asked for one. It ends in "(model-labelled)"."""
    model: Model | None = field(default=None, repr=False)
    """The model that it belongs to, once it is bound to one."""
    context: int = field(default=128, repr=False)
    """The most tokens along which it is read at once, which is as many as when it was found."""

    @property
    def reader(self) -> Model:
        if self.model is None:
            raise UserError(f"{self.id} is bound to no model; open its atlas with open_atlas.")
        return self.model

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

    def set(self, value: Any, positions: Any = None) -> AbstractContextManager[Any]:
        """Within `with state.set(value) as model:`, the model runs with the state held there.

        Args:
            value: A number, or r of them; "on" or "off"; a corner, as "V2" or by one of its
                tokens; or "mean", which erases the state.
            positions: A whole number, several, or a slice; by default all. They count a text's
                tokens from 0, without its padding. The first token and attention sinks are left.
        """
        from belief_lab.states.holding import Hold, chosen_positions, holding

        return holding(Hold(self, coordinates(self, value), chosen_positions(positions)))

    def to_hook(self, value: Any = "on") -> tuple[str, Callable[..., Any]]:
        """A pair for TransformerLens's `fwd_hooks` that holds the state, as `set` does."""
        from belief_lab.states.exports import lens_hook

        return lens_hook(self, coordinates(self, value))

    def to_steering_vector(self, value: Any = "on", origin: Any = "mean") -> Any:
        """A steering-vectors `SteeringVector` that moves the state by `value` − `origin`."""
        from belief_lab.states.exports import steering_vector

        return steering_vector(self, coordinates(self, value) - coordinates(self, origin))

    def writers(self, texts: Any) -> Writers:
        """Each attention head's and MLP's share of the state, along some strings or chats."""
        from belief_lab.states.writers import find_writers

        return find_writers(self, texts)

    def latents(self, texts: Any, sae: Any, *, copy_of: str | None = None) -> DataFrame:
        """An SAE's latents by their correlation with the state, and the corner where each is high.

        Args:
            texts: Strings or chats.
            sae: A sae-lens `SAE` or its folder, for any residual site of the state's model.
            copy_of: The name by which the SAE knows the model, if it was loaded by another.
        """
        from belief_lab.states.latents import following_latents

        return following_latents(self, texts, sae, copy_of)
