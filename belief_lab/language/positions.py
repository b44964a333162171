"""Where the tokens of a user's own pass lie in their texts, whatever its padding and its cache."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from inspect import signature
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

PADDING = -1
CACHES = ("past_key_values", "cache_params", "cache", "state")
"""The names under which architectures take what they keep of earlier tokens."""


class PositionWatcher:
    """Notes the arguments of the modules around a network's blocks, as a pass goes in.

    Any of them may be the one that is called, and each hands on less than it was given.
    """

    def __init__(self) -> None:
        self._entered: dict[Module, dict[str, Any]] = {}
        self._known: dict[str, Any] = {}
        self._last: Tensor | None = None

    def positions(self, stream: Tensor) -> Tensor:
        """(texts, tokens) for the present pass's (texts, tokens, width), or `PADDING`."""
        known, length = self._known, stream.shape[1]
        if "attention_mask" in known:
            is_real = known["attention_mask"].to(stream.device) != 0
            found = torch.where(is_real, is_real.cumsum(1) - 1, PADDING)[:, -length:]
        elif "position_ids" in known:
            found = known["position_ids"].to(stream.device)[:, -length:]
        elif known.get("is_recurrent") and length == 1 and self._last is not None:
            found = self._last[:, -1:] + 1
        else:
            found = known.get("seen", 0) + torch.arange(length, device=stream.device)[None]
        self._last = found.expand(stream.shape[:2])
        return self._last

    def enter(self, module: Module, given: tuple, named: dict[str, Any]) -> None:
        arguments = dict(zip(signature(module.forward).parameters, given, strict=False)) | named
        self._entered[module] = _clues(arguments)
        self._known = {}
        for clues in reversed(self._entered.values()):  # the outermost call has the last word
            self._known |= clues

    def leave(self, module: Module, *_: Any) -> None:
        self._entered.pop(module, None)


def _clues(arguments: dict[str, Any]) -> dict[str, Any]:
    clues: dict[str, Any] = {
        name: value
        for name in ("attention_mask", "position_ids")
        if isinstance(value := arguments.get(name), Tensor) and value.ndim == 2
    }
    caches = [arguments[name] for name in CACHES if arguments.get(name) is not None]
    if caches:
        with suppress(AttributeError, ValueError):  # a recurrent model's cache has no length
            clues["seen"] = int(caches[0].get_seq_length())
    clues["is_recurrent"] = bool(caches) and "seen" not in clues
    return clues


@contextmanager
def watching(network: Module, block: Module) -> Iterator[PositionWatcher]:
    """Within this, the watcher follows every pass that goes through one of a network's blocks."""
    watcher = PositionWatcher()
    with ExitStack() as stack:
        for module in network.modules():
            if module is not block and block in module.modules():
                before = module.register_forward_pre_hook(watcher.enter, with_kwargs=True)
                stack.enter_context(before)
                stack.enter_context(module.register_forward_hook(watcher.leave, always_call=True))
        yield watcher
