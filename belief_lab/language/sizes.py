"""A model's sizes, read from its config without loading it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from belief_lab.errors import UserError, require
from belief_lab.language.models import config_file


@dataclass(frozen=True)
class Sizes:
    width: int
    parameters: int
    """An estimate, good enough for memory."""
    layers: int | None = None
    context: int | None = None
    vocabulary: int = 0
    heads: int = 1
    cached: int = 0
    """Values in the KV cache for each token."""
    has_layer_norm: bool = False
    """Whether its norms subtract the mean, as RMSNorm does not."""
    is_decoder: bool = True

    @property
    def blocks(self) -> int:
        """As many as its weights suggest, where the config is not known."""
        return self.layers or max(1, round(self.parameters / (17 * self.width**2)))

    @property
    def logit_operations(self) -> float:
        """For one token's logits."""
        return 2 * self.width * self.vocabulary

    def operations(self, blocks: float) -> float:
        """For one token's pass through so many blocks: two for each of their weights."""
        in_blocks = max(self.parameters - self.width * self.vocabulary, self.parameters / 4)
        return 2 * in_blocks * blocks / self.blocks

    @classmethod
    def typical(cls, width: int, parameters: int) -> "Sizes":
        """With the proportions of recent models, where a config cannot be read."""
        cached = parameters // (16 * width)  # keys and values, each half as wide as the stream
        return cls(width, parameters, vocabulary=256_000, heads=width // 128 or 1, cached=cached)


def read_sizes(name: str | Path) -> Sizes:
    file = config_file(name)
    try:
        config = json.loads(file.read_bytes())
        config |= config.get("text_config") or {}
    except (ValueError, AttributeError, TypeError):
        raise UserError(f"{file} is damaged; save or download the model again.") from None

    def size(*names: str) -> Any:
        return next((config[n] for n in names if isinstance(config.get(n), int)), None)

    width = size("hidden_size", "n_embd", "d_model", "n_embed", "dim")
    layers = size("num_hidden_layers", "n_layer", "n_layers", "num_layers")
    require(width and layers, f"{file} gives no width or depth; name a causal language model.")
    heads = size("num_attention_heads", "n_head", "n_heads") or 1
    head = size("head_dim", "d_head") or width // heads
    keys = head * (size("num_key_value_heads") or heads)
    experts = size("num_local_experts", "num_experts", "n_routed_experts") or 1
    expert_inner = size("moe_intermediate_size") if experts > 1 else None
    inner = expert_inner or size("intermediate_size", "ffn_dim", "d_mlp")
    has_layer_norm = not any("rms" in key or key == "norm_eps" for key in config)
    mlp = (2 if has_layer_norm else 3) * width * (inner or 4 * width)
    block = 2 * width * (heads * head + keys) + experts * mlp
    tables = 1 if config.get("tie_word_embeddings", True) else 2
    vocabulary = size("vocab_size", "d_vocab") or 0
    masked = any(kind.endswith("ForMaskedLM") for kind in config.get("architectures") or [])
    return Sizes(
        width=width,
        parameters=layers * block + tables * width * vocabulary,
        layers=layers,
        context=size("max_position_embeddings", "n_positions", "n_ctx"),
        vocabulary=vocabulary,
        heads=heads,
        cached=2 * layers * keys,
        has_layer_norm=has_layer_norm,
        is_decoder=not (masked or config.get("is_encoder_decoder")),
    )
