"""The latents of an SAE that rise and fall with a state."""

from __future__ import annotations

from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

import numpy as np
from pandas import DataFrame

from belief_lab.errors import require
from belief_lab.language.bridges import unwrapped
from belief_lab.language.models import model_source
from belief_lab.language.reader import Model
from belief_lab.language.sae_origin import SaeOrigin
from belief_lab.language.saes import encode, load_sae
from belief_lab.language.sites import Site
from belief_lab.runs.stages import Source
from belief_lab.states.windows import Windows, read_values

if TYPE_CHECKING:
    from belief_lab.states.state import State

LEAST_TOKENS = 500
"""Among thousands of latents, some would follow any state along fewer."""


def following_latents(state: State, texts: Any, sae: Any, copy_of: str | None) -> DataFrame:
    model = state.reader
    if isinstance(sae, str | PathLike):
        sae = load_sae(fspath(sae), model.device)
    require(
        hasattr(sae, "encode") and hasattr(sae, "cfg"),
        f"The SAE is a {type(sae).__name__}; give a sae-lens SAE, or the folder of one.",
    )
    site = _site_of(sae, state, copy_of)
    windows = Windows.of_sample(model, texts, state.context, LEAST_TOKENS)
    values = np.empty((len(windows), state.dimensions))
    is_kept = np.empty(len(windows), bool)
    products, squares = np.zeros((sae.cfg.d_sae, 1 + state.dimensions)), np.zeros(sae.cfg.d_sae)
    for rows, [stream, encoded] in windows.scan([state.site, site]):
        kept = ~(windows.sinks(state.site, stream) | windows.sinks(site, encoded))
        values[rows], is_kept[rows] = read_values(state, stream), kept
        latents = encode(sae, encoded)[kept].astype(float)
        products += latents.T @ np.c_[np.ones(kept.sum()), values[rows[kept]]]
        squares += latents.power(2).sum(0)
    return _ranked(state, values[is_kept], products, squares)


def _site_of(sae: Any, state: State, copy_of: str | None) -> Site:
    """The site that the SAE was made for, which need not be the state's."""
    model, origin = state.reader, SaeOrigin.of(sae.cfg.to_dict())
    site = Site.parse(state.site)
    if origin.depth is not None:
        block, is_middle = int(origin.depth), origin.depth % 1
        site = Site(block - 1) if block else Site(0, "pre")
        site = Site(block, "mid") if is_middle else site
    name = _name_of(model)
    source = model_source(name) if name and origin.model_fingerprint else Source(name, "")
    origin.check(source, site, model.width, copy_of)
    model.check(site)
    return site


def _name_of(model: Model) -> str:
    named = unwrapped(model.given) if model.borrowed_blocks else model.tokenizer
    return getattr(named, "name_or_path", "")


def _ranked(
    state: State, values: np.ndarray, products: np.ndarray, squares: np.ndarray
) -> DataFrame:
    """`products` holds each latent's sum, and then the sums of its products with the values."""
    means = products[:, 0] / len(values)
    variances = squares / len(values) - means**2
    covariances = products[:, 1:] / len(values) - np.outer(means, values.mean(0))
    slopes = covariances @ np.linalg.pinv(np.atleast_2d(np.cov(values.T, bias=True)))
    varying = np.flatnonzero(variances > 1e-9 * squares / len(values))
    explained = (slopes * covariances).sum(1)[varying] / variances[varying]
    table = DataFrame({"latent": varying, "r": np.sqrt(explained.clip(0, 1))})
    if state.corners:
        heights = slopes[varying] @ np.array([corner.value for corner in state.corners]).T
        table["corner"] = [f"V{corner}" for corner in heights.argmax(1)]
    return table.sort_values("r", ascending=False, kind="stable", ignore_index=True)
