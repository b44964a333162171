"""Changes to a network's modules that last for one `with` block."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from belief_lab.language.sites import Site

if TYPE_CHECKING:
    from torch import Tensor


@contextmanager
def replacing(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Within this, an attribute has another value. One that was inherited is so again after it."""
    before = dict(vars(owner))
    setattr(owner, name, value)
    try:
        yield
    finally:
        if name in before:
            setattr(owner, name, before[name])
        else:
            delattr(owner, name)


@contextmanager
def evaluating(bridge: Any) -> Iterator[None]:
    """Within this, no module drops anything out. Each has its own mode again after it."""
    modules = {*bridge.modules(), *bridge.original_model.modules()}
    training = [module for module in modules if module.training]
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True


def hook_block(block: Any, site: Site, edit: Callable[[Tensor], Tensor]) -> Any:
    """Edit the stream before or after a Hugging Face block, until the handle is removed."""

    def before(_: Any, given: tuple, named: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
        if given:
            return (edit(given[0]), *given[1:]), named
        return given, named | {"hidden_states": edit(named["hidden_states"])}

    def after(_: Any, given: tuple, output: Any) -> Any:
        return (edit(output[0]), *output[1:]) if isinstance(output, tuple | list) else edit(output)

    if site.place == "pre":
        return block.register_forward_pre_hook(before, with_kwargs=True)
    return block.register_forward_hook(after)


def replaced(site: Site | None, old: Tensor, new: Tensor) -> Tensor:
    """The middle hook is on the MLP's branch: only a change in place reaches the skip path."""
    return old.copy_(new) if site and site.place == "mid" else new.to(old)
