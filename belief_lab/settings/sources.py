"""Settings for what the geometry pipeline studies: the model, its data and its SAE."""

import re
from dataclasses import dataclass
from typing import Literal

from belief_lab.errors import require
from belief_lab.settings.common import at_least


@dataclass(frozen=True)
class ModelSettings:
    """The language model, and where it is read."""

    name: str | None = None
    """A hub name or a folder. Unset for a known process, or for data given as arrays."""
    site: str = "blocks.1.hook_resid_post"
    """The TransformerLens hook that is read and steered."""

    def __post_init__(self) -> None:
        require(
            re.fullmatch(r"blocks\.\d+\.hook_resid_(pre|mid|post)", self.site),
            f"model.site is {self.site!r}; name a residual hook, like blocks.6.hook_resid_post.",
        )


@dataclass(frozen=True)
class DataSettings:
    """The corpus."""

    path: str | None = None
    """A text, JSONL or Parquet file or a folder of them; for `arrays`, an .npz file."""
    tokens: int = 200_000
    """How many tokens to read, or to sample."""
    context: int = 128
    """Tokens in a chunk, BOS included."""
    shard_tokens: int = 16_384
    """Tokens in a stored shard."""

    def __post_init__(self) -> None:
        at_least("data", self, tokens=100, context=2, shard_tokens=self.context)


@dataclass(frozen=True)
class SaeSettings:
    """The sparse autoencoder."""

    architecture: Literal["topk", "l1", "jumprelu"] = "topk"
    """The kind that is trained."""
    width: int = 512
    """Latents."""
    k: int = 12
    """Active latents of a TopK SAE."""
    steps: int = 1500
    """Training steps."""

    def __post_init__(self) -> None:
        at_least("sae", self, k=1, width=self.k, steps=1)
