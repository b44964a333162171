"""Which heads and MLPs write a state. The stream is their sum, and the state is linear in it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from pandas import DataFrame
from torch import Tensor

from belief_lab.errors import require
from belief_lab.language.reader import Model
from belief_lab.language.sites import Site
from belief_lab.states.windows import Windows, read_values

if TYPE_CHECKING:
    from belief_lab.states.state import State

IN_FLOAT32, IN_HALF = 1e-3, 0.25
"""How far the parts may miss the state, as a share of its size, before the model is refused."""
LEAST_BEFORE, LEAST_AFTER = 2, 3
"""A switch is a change of the nearest corner, with so many tokens at the old and the new one."""
LEAST_ROLE = 0.02


@dataclass(frozen=True, eq=False, repr=False)
class Writers:
    """The rows are the texts' tokens in order, less each text's first and the attention sinks."""

    table: DataFrame
    """A row for each part, the largest `share` first, with `sets`, `carries` and `role`."""
    contributions: dict[str, np.ndarray]
    """For each part, (rows, r). They add up to `values`."""
    values: np.ndarray
    switches: int
    """The number over which `sets` and `carries` are measured."""

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()


@dataclass(frozen=True)
class _Branch:
    """A block's attention or MLP: the hook of what it adds, and for attention that of its heads."""

    name: str
    output: str
    block: Any = None
    heads: str | None = None


def find_writers(state: State, texts: Any) -> Writers:
    model, windows = state.reader, Windows.of_sample(state.reader, texts, state.context, least=2)
    branches, embedding = list(_branches(model, Site.parse(state.site))), str(Site(0, "pre"))
    hooks = [state.site, embedding, *(h for b in branches for h in (b.output, b.heads) if h)]
    values = np.empty((len(windows), state.dimensions), np.float32)
    parts, is_sink = dict[str, np.ndarray](), np.empty(len(windows), bool)
    for rows, streams in windows.scan(hooks):
        found = dict(zip(hooks, streams, strict=True))
        values[rows] = read_values(state, found[state.site])
        is_sink[rows] = windows.sinks(state.site, found[state.site])
        read = torch.from_numpy(state.read_directions).to(found[embedding])
        for name, own in [("embedding", found[embedding] @ read.T), *_parts(branches, found, read)]:
            if name not in parts:
                parts[name] = np.zeros(values.shape, np.float32)
            parts[name][rows] += own.cpu().numpy()
    parts["biases"] = parts.pop("biases", np.zeros_like(values))
    parts["centring"] = np.zeros_like(values) - state.offset
    parts = {name: own[~is_sink] for name, own in parts.items()}
    values = values[~is_sink]
    _check_sum(model, parts, values)
    return tabulated(state, parts, values, windows.owners[~is_sink])


def _branches(model: Model, site: Site) -> Iterator[_Branch]:
    def has(hook: str) -> bool:
        return model.bridge.get_hook_point(hook) is not None

    for number in range(int(np.ceil(site.depth))):
        block, prefix = model.bridge.blocks[number], f"blocks.{number}"
        heads, mlp = f"{prefix}.attn.hook_z", f"{prefix}.hook_mlp_out"
        require(
            has(heads) and has(f"{prefix}.hook_attn_out"),
            f"Block {number} of this model has no attention heads that TransformerLens can read,"
            " so its writers cannot be told apart.",
        )
        yield _Branch(f"L{number}", f"{prefix}.hook_attn_out", block, heads)
        if number + 1 <= site.depth and has(mlp):
            yield _Branch(f"L{number}MLP", mlp)


def _parts(
    branches: list[_Branch], found: Mapping[str, Tensor], read: Tensor
) -> Iterator[tuple[str, Tensor]]:
    for branch in branches:
        if branch.heads is None:
            yield branch.name, found[branch.output] @ read.T
            continue
        heads, bias = _heads(branch.block, found[branch.heads], found[branch.output], read)
        yield from ((f"{branch.name}H{n}", own) for n, own in enumerate(heads.unbind(1)))
        yield "biases", bias


@torch.no_grad()
def _heads(block: Any, mixed: Tensor, output: Tensor, read: Tensor) -> tuple[Tensor, Tensor]:
    """What each head adds to the state (rows, heads, r), and what attention's bias adds (rows, r).

    A norm after attention, as in Gemma-2, has a gain for each dimension and a scale for each row.
    The scale is taken as it was, so that the heads' parts still add up.
    """
    weights = block.attn.W_O.to(read)
    mixed = mixed.reshape(len(mixed), *weights.shape[:2])
    bias = torch.zeros_like(read[0]) if block.attn.b_O is None else block.attn.b_O.to(read)
    gain, scale = torch.ones_like(bias), torch.ones_like(output[:, :1])
    if "ln1_post" in block.submodules:
        norm = block.submodules["ln1_post"].original_component
        gain = norm(gain.to(norm.weight)[None, None]).to(read)[0, 0]
        unscaled = (mixed.flatten(1) @ weights.flatten(0, 1) + bias) * gain
        scale = output.norm(dim=1, keepdim=True) / unscaled.norm(dim=1, keepdim=True).clamp(1e-20)
    heads = torch.einsum("nhd,hdr->nhr", mixed, weights @ (read * gain).T)
    return heads * scale[..., None], (bias * gain) @ read.T * scale


def _check_sum(model: Model, parts: Mapping[str, np.ndarray], values: np.ndarray) -> None:
    missed = np.linalg.norm(sum(parts.values(), -values.astype(float)))
    size = np.linalg.norm(values) + np.linalg.norm(parts["centring"])
    require(
        missed <= (IN_FLOAT32 if model.is_float32 else IN_HALF) * size,
        "What this model's heads and MLPs write does not add up to the state. Either a state is"
        " being held, or its blocks rescale the stream, as a norm on the stream itself does.",
    )


def tabulated(
    state: State, parts: dict[str, np.ndarray], values: np.ndarray, owners: np.ndarray
) -> Writers:
    """Each of the table's three columns adds up to 1. `owners` is each row's text."""
    corners = np.array([own.value for own in state.corners]).reshape(-1, state.dimensions)
    at_switch, afterwards, switches = _switch_weights(values, corners, owners)
    weights = {"share": values - values.mean(0, dtype=float)}
    weights |= {"sets": at_switch, "carries": afterwards}
    table = DataFrame({"part": list(parts)})
    for column, weight in weights.items():
        whole = np.vdot(weight, values) or np.nan
        table[column] = [np.vdot(weight, own) / whole for own in parts.values()]
    table["role"] = list(map(_role, table["sets"], table["carries"]))
    table = table.sort_values("share", ascending=False, kind="stable", ignore_index=True)
    return Writers(table, parts, values, switches)


def _switch_weights(
    values: np.ndarray, corners: np.ndarray, owners: np.ndarray
) -> tuple[np.ndarray, np.ndarray, int]:
    """Two sets of weights (rows, r), and the number of switches.

    Summed with them, a series gives how far it has moved toward the new corner since the token
    before each switch: at the switching token, and on average over the rest of the stay there.
    """
    at_switch, afterwards = np.zeros((2, *values.shape))
    if not len(corners):
        return at_switch, afterwards, 0
    nearest = np.linalg.norm(values[:, None] - corners, axis=2).argmin(1)
    firsts = np.flatnonzero(np.r_[True, (np.diff(nearest) != 0) | (np.diff(owners) != 0)])
    lengths = np.diff(firsts, append=len(values))
    is_lasting = (lengths[:-1] >= LEAST_BEFORE) & (lengths[1:] >= LEAST_AFTER)
    switches = 1 + np.flatnonzero(is_lasting & (np.diff(owners[firsts]) == 0))
    for first, length in zip(firsts[switches], lengths[switches], strict=True):
        move = corners[nearest[first]] - corners[nearest[first - 1]]
        at_switch[first] += move
        afterwards[first + 1 : first + length] += move / (length - 1)
        at_switch[first - 1] -= move
        afterwards[first - 1] -= move
    return at_switch, afterwards, len(switches)


def _role(sets: float, carries: float) -> str:
    if not max(sets, carries) >= LEAST_ROLE:
        return ""
    return "sets" if sets > carries else "carries"
