"""Hold states at values while a model runs.

With read directions R, write directions W and offset b, the stream x becomes
x + (target − (x Rᵀ − b)) (W Rᵀ)⁻¹ W. States at one place are stacked, and so are solved together.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from belief_lab.errors import require
from belief_lab.language.bridges import unwrapped
from belief_lab.language.positions import PositionWatcher, watching
from belief_lab.language.sites import Site
from belief_lab.states.sinks import sink_norm

if TYPE_CHECKING:
    from belief_lab.states.state import State

LEAST_EIGENVALUE = 0.02
"""Of W Rᵀ. Below it, the states are so nearly one that only a huge edit would part them."""


@dataclass(frozen=True, eq=False)
class Hold:
    state: State
    target: np.ndarray
    positions: slice | tuple[int, ...]

    @property
    def site(self) -> Site:
        return Site.parse(self.state.site)

    def covers(self, positions: Tensor) -> Tensor:
        """Marks those that are held. A text's first token and its padding never are."""
        own = self.positions
        if isinstance(own, tuple):
            return torch.isin(positions, torch.tensor(own, device=positions.device))
        start = own.start or 0
        marked = (positions >= max(start, 1)) & ((positions - start) % (own.step or 1) == 0)
        return marked if own.stop is None else marked & (positions < own.stop)

    def shares_its_place(self, other: Hold) -> bool:
        is_one_model = self.state.reader.given is other.state.reader.given
        return is_one_model and self.site.depth == other.site.depth


_IN_FORCE: list[Hold] = []


def chosen_positions(positions: Any) -> slice | tuple[int, ...]:
    """From None, a slice, a whole number or several."""
    if positions is None:
        return slice(None)
    if isinstance(positions, slice):
        numbers = [n for n in (positions.start, positions.stop, positions.step) if n is not None]
    else:
        listed = positions.tolist() if hasattr(positions, "tolist") else positions
        numbers = list(listed) if isinstance(listed, list | tuple | range | set) else [listed]
    require(
        all(isinstance(n, int | np.integer) and not isinstance(n, bool) for n in numbers),
        f"positions is {positions!r:.60}; give a whole number, a list of them, or a slice.",
    )
    require(
        min(numbers, default=0) >= 0,
        "Positions count from a text's start, since its end moves as the model writes; give none"
        " below 0.",
    )
    if isinstance(positions, slice):
        return positions
    require(any(numbers), "positions holds none but 0, and a text's first token is never held.")
    return tuple(int(number) for number in numbers if number)


@contextmanager
def holding(hold: Hold) -> Iterator[Any]:
    """Within this, the hold is in force in the user's own model and in all that reads it."""
    model, site = hold.state.reader, hold.site
    model.check(site)
    _joint_map([*filter(hold.shares_its_place, _IN_FORCE), hold])  # refuses before any pass
    longest = sink_norm(model, site)

    def edit_for(watcher: PositionWatcher) -> Callable[[Tensor], Tensor]:
        def edit(stream: Tensor) -> Tensor:
            holds = list(filter(hold.shares_its_place, _IN_FORCE))
            return held(stream, holds, watcher.positions(stream), longest) if holds else stream

        return edit

    with ExitStack() as stack:
        # A model that was compiled earlier would go on running without the hooks.
        stack.enter_context(torch.compiler.set_stance("force_eager"))
        bridge = model.bridge
        watcher = stack.enter_context(watching(bridge.original_model, bridge.blocks[site.block]))
        stack.enter_context(model.editing(site, edit_for(watcher)))
        if model.borrowed_blocks:
            network, block = unwrapped(model.given), model.borrowed_blocks[site.block]
            watcher = stack.enter_context(watching(network, block))
            stack.enter_context(model.editing_given(site, edit_for(watcher)))
        _IN_FORCE.append(hold)
        stack.callback(_IN_FORCE.remove, hold)
        yield model.given


def held(stream: Tensor, holds: Sequence[Hold], positions: Tensor, longest: float) -> Tensor:
    """The float32 stream (texts, tokens, width) under some holds, but for its longer rows."""
    is_ordinary = stream.norm(dim=-1, keepdim=True) <= longest
    active = torch.stack([hold.covers(positions) for hold in holds], -1) & is_ordinary
    for pattern in set(map(tuple, active.flatten(0, 1).tolist())):
        if together := [hold for hold, is_on in zip(holds, pattern, strict=True) if is_on]:
            read, goal, write = (torch.from_numpy(own).to(stream) for own in _joint_map(together))
            with torch.autocast(stream.device.type, enabled=False):
                moved = stream + (goal - stream @ read.T) @ write
            rows = (active == torch.tensor(pattern, device=active.device)).all(-1, keepdim=True)
            stream = torch.where(rows, moved, stream)
    return stream


def _joint_map(holds: Sequence[Hold]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """R, the wanted x Rᵀ, and (W Rᵀ)⁻¹ W. Of two holds of one state, the later counts."""
    latest = list({hold.state.read_directions.tobytes(): hold for hold in holds}.values())
    read = np.concatenate([hold.state.read_directions for hold in latest], dtype=float)
    write = np.concatenate([hold.state.write_directions for hold in latest], dtype=float)
    goal = np.concatenate([hold.target + hold.state.offset for hold in latest])
    effects = write @ read.T
    require(
        np.abs(np.linalg.eigvals(effects)).min() >= LEAST_EIGENVALUE,
        f"{' and '.join(hold.state.id for hold in latest)} are too nearly one state to be held at"
        " values of their own. Hold one of them.",
    )
    return read, goal, np.linalg.solve(effects, write)
