"""A model's sizes, read from its config without loading it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from belief_lab.errors import UserError, require
from belief_lab.language.models import config_file
from belief_lab.runs.store import read_json


@dataclass(frozen=True)
class Sizes:
    width: int
    parameters: int
    """An estimate, good enough for memory."""
    layers: int | None = None
    context: int | None = None


def read_sizes(name: str | Path) -> Sizes:
    file = config_file(name)
    try:
        config = read_json(file)
        config |= config.get("text_config") or {}
    except (ValueError, AttributeError, TypeError):
        raise UserError(f"{file} is damaged; save or download the model again.") from None

    def size(*names: str) -> Any:
        return next((config[n] for n in names if isinstance(config.get(n), int)), None)

    width = size("hidden_size", "n_embd", "d_model", "n_embed", "dim")
    layers = size("num_hidden_layers", "n_layer", "n_layers", "num_layers")
    require(width and layers, f"{file} gives no width or depth; name a causal language model.")
    gated = size("intermediate_size")
    experts = size("num_local_experts", "num_experts") or 1
    block = 4 * width**2 + experts * (3 * width * gated if gated else 8 * width**2)
    tables = 1 if config.get("tie_word_embeddings", True) else 2
    parameters = layers * block + tables * width * (size("vocab_size", "d_vocab") or 0)
    return Sizes(width, parameters, layers, size("max_position_embeddings", "n_positions", "n_ctx"))
