"""What a model's wiring allows, found by passing a few tokens through it.

A hook's name does not say where an architecture puts it, and there are too many to list.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from belief_lab.language.hooks import replaced, replacing
from belief_lab.language.loaded import LoadedModel
from belief_lab.language.sites import Site

if TYPE_CHECKING:
    from torch import Tensor

PARALLEL = "its attention and its MLP run in parallel, or it has only one of them"


def trial_tokens(model: LoadedModel) -> np.ndarray:
    """Two texts that differ only in their last token."""
    tokens = np.array([[0, 1, 2], [0, 1, 3]]) + model.vocabulary // 2
    return tokens[:, -model.context :] % model.vocabulary


def trial_text(vocabulary: int) -> np.ndarray:
    """One text of eight ordinary tokens: (1, 8)."""
    return (np.arange(8)[None] + vocabulary // 2) % vocabulary


def is_close(found: Tensor, expected: Tensor, tolerance: float) -> bool:
    """NaN counts as the same, so that whoever reads the model next names that as the fault."""
    return not ((found - expected).norm(dim=-1) > tolerance * expected.norm(dim=-1)).any()


def is_causal(model: LoadedModel) -> bool:
    """Whether no position sees a later token."""
    [stream] = model.read(trial_tokens(model), [Site(model.layers - 1)])
    return is_close(stream[0, :-1], stream[1, :-1], 1e-4 if model.is_float32 else 0.02)


def why_no_middle(model: LoadedModel, block: int) -> str | None:
    """A block's middle is after its attention and before its MLP, and all passes through it."""
    pre, mid, post = (Site(block, place) for place in ("pre", "mid", "post"))
    if model.bridge.get_hook_point(str(mid)) is None:
        return PARALLEL
    tokens, ran = trial_tokens(model), []
    mlp = model.bridge.get_hook_point(f"blocks.{block}.hook_mlp_out")
    with mlp.register_forward_hook(lambda *_: ran.append(mlp)) if mlp else nullcontext():
        model.read(tokens, [mid])
    if ran:
        return "it normalises after its MLP (post-norm), and the hook of that name lies there"
    before, between, after = model.read(tokens, [pre, mid, post])
    with model.editing(pre, lambda stream: -stream), model.editing(mid, lambda _: between):
        [pinned] = model.read(tokens, [post])
    if before.equal(between):
        return PARALLEL
    return None if is_close(pinned, after, 0.02) else "part of the stream passes round that point"


def stand_in(model: LoadedModel, site: Site) -> Callable[..., Any] | None:
    """What can take the place of each block before a site: a function that passes its input on.

    None if later blocks use more of them than the stream, such as their keys and values.
    """
    tokens, last, outputs = trial_tokens(model), Site(model.layers - 1), []
    first = model.bridge.blocks[0].original_component
    with first.register_forward_hook(lambda _, given, output: outputs.append(output)):
        stream, expected = model.read(tokens, [site, last])
    if not outputs:  # TransformerLens computes this kind of block itself
        return None
    output = outputs[0]

    def passed_on(hidden_states: Tensor, *_: Any, **__: Any) -> Any:
        if isinstance(output, tuple | list):
            return (hidden_states, *[None] * (len(output) - 1))
        return hidden_states

    try:
        with resuming(model, site, stream, passed_on):
            [found] = model.read(tokens, [last])
    except (KeyError, TypeError, AttributeError):  # a later block missed what an earlier one leaves
        return None
    return passed_on if is_close(found, expected, 1e-5) else None


@contextmanager
def resuming(
    model: LoadedModel, site: Site, stream: Tensor, skip: Callable[..., Any] | None
) -> Iterator[None]:
    """Within this, a pass goes on from `stream`, which is in place before any edit of the site."""

    def put(_: Any, given: tuple[Tensor]) -> Tensor:
        return replaced(site, given[0], stream.reshape(given[0].shape))

    with ExitStack() as stack:
        for block in range(int(site.depth) if skip else 0):
            original = model.bridge.blocks[block].original_component
            stack.enter_context(replacing(original, "forward", skip))
        stack.enter_context(model.bridge.get_hook_point(str(site)).register_forward_pre_hook(put))
        yield
