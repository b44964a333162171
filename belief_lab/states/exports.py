"""A state in the forms that steering-vectors and TransformerLens use."""

from __future__ import annotations

from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from belief_lab.errors import require
from belief_lab.language.hooks import replaced
from belief_lab.language.loaded import LoadedModel
from belief_lab.language.sites import Site
from belief_lab.language.tokens import start_token
from belief_lab.states.holding import Hold, held
from belief_lab.states.sinks import sink_norm

if TYPE_CHECKING:
    from belief_lab.states.state import State

SAME_ROW = 0.05
"""The relative distance within which a row is the start token's, in half precision too."""


def steering_vector(state: State, change: np.ndarray) -> Any:
    """The vector that moves the state by `change`, for the block whose output is its site."""
    depth = Site.parse(state.site).depth
    require(
        depth >= 1 and depth == int(depth),
        f"steering-vectors adds to a block's output, and {state.id} lies at {state.site}. Use"
        " to_hook.",
    )
    require(
        find_spec("steering_vectors"),
        "This needs steering-vectors: pip install --no-deps steering-vectors. Without --no-deps,"
        " pip would go back to transformers 4.",
    )
    from steering_vectors import SteeringVector

    vector = torch.from_numpy(change @ state.write_directions).float()
    return SteeringVector({int(depth) - 1: vector}, "decoder_block")


def lens_hook(state: State, target: np.ndarray) -> tuple[str, Callable[..., Tensor]]:
    """A hook sees no mask and no cache, so it knows a text's first token by its place or stream."""
    model, hold = state.reader, Hold(state, target, slice(None))
    longest, start = sink_norm(model, hold.site), model.tried(_start_stream, hold.site)

    def hook_function(activations: Tensor, hook: Any = None) -> Tensor:
        stream = activations.float()
        is_later = torch.ones(stream.shape[:2], dtype=torch.bool, device=stream.device)
        if start is not None:
            is_later = (stream - start.to(stream)).norm(dim=-1) > SAME_ROW * float(start.norm())
        if stream.shape[1] > 1:  # a single token is a step of cached generation
            is_later[:, 0] = False
        return replaced(hold.site, activations, held(stream, [hold], is_later.long(), longest))

    return state.site, hook_function


def _start_stream(model: LoadedModel, site: Site) -> Tensor | None:
    if model.tokenizer is None:
        return None
    return model.read(np.array([[start_token(model.tokenizer)]]), [site])[0][0, 0]
