"""How long a text a model can read step by step, with the result of one whole pass.

Some architectures, such as Mamba and RWKV, ignore the KV cache or the padding without a word.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from belief_lab.language import wiring
from belief_lab.language.reader import FINAL, Model

if TYPE_CHECKING:
    from torch import Tensor

CACHE_ERRORS = (TypeError, ValueError, AttributeError, IndexError, KeyError, RuntimeError)
"""What a model raises when it has a cache of its own kind."""


def new_cache(model: Model) -> Any:
    from transformers import DynamicCache

    return DynamicCache(config=model.bridge.original_model.config)


def cached_length(model: Model) -> int:
    """The longest text for which the KV cache is exact, which is 0 if it never is."""
    if model.tokenizer is None or not model.tried(_cache_is_exact):
        return 0
    return min(model.context, model.rescaled_after or model.context)


def reads_alike(model: Model, found: Tensor, whole: Tensor, forgetful: Tensor) -> bool:
    """Whether a stepwise reading is the whole pass's, and unlike one without the earlier tokens.

    The second test tells a lost cache from rounding where the earlier tokens matter little.
    """
    if found.shape != whole.shape:
        return False
    is_nearer = not (found - whole).norm() > 0.5 * (forgetful - whole).norm()
    return is_nearer and wiring.is_close(found, whole, 1e-3 if model.is_float32 else 0.25)


def _cache_is_exact(model: Model) -> bool:
    """Reads as a `Cursor` does: pieces of several tokens, a branch, and then single tokens."""
    import torch

    tokens = wiring.trial_text(model.vocabulary).repeat(2, 0)[:, : model.context]
    tokens[1, -2:] = tokens[0, :2]
    pieces = np.split(tokens, [3, tokens.shape[1] - 2, tokens.shape[1] - 1], axis=1)
    try:
        cache, seen, parts = new_cache(model), 0, []
        for number, piece in enumerate(pieces):
            if number == 2:
                cache.reorder_cache(torch.zeros(2, dtype=torch.long, device=model.device))
            texts = piece[:1] if number < 2 else piece
            [final] = model.read(texts, [FINAL], **cache_inputs(model, cache, texts, seen))
            parts.append(final.expand(2, -1, -1))
            seen += piece.shape[1]
    except torch.OutOfMemoryError:
        raise
    except CACHE_ERRORS:
        return False
    [whole] = model.read(tokens, [FINAL])
    [forgetful] = model.read(tokens[:, 3:], [FINAL])
    return reads_alike(model, torch.cat(parts[1:], 1), whole[:, 3:], forgetful)


def cache_inputs(model: Model, cache: Any, tokens: np.ndarray, seen: int) -> dict[str, Any]:
    """What a pass needs to read unpadded tokens that follow the `seen` ones in the cache."""
    import torch

    mask = torch.ones(len(tokens), seen + tokens.shape[1], dtype=torch.long, device=model.device)
    positions = mask.cumsum(1)[:, seen:] - 1
    return {
        "attention_mask": mask,
        "position_ids": positions,
        "past_key_values": cache,
        "use_cache": True,
    }
