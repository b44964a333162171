"""Settings for what the geometry pipeline studies: the model, its data and its SAE."""

import io
import re
from dataclasses import dataclass, fields
from typing import Literal

from belief_lab.errors import UserError, require
from belief_lab.settings.common import at_least

MAX_TOKENS = 1_000_000_000


@dataclass(frozen=True)
class ModelSettings:
    """The language model, and where it is read."""

    name: str | None = None
    """A hub name or a folder. Unset for a known process, or for data given as arrays."""
    site: str = "blocks.1.hook_resid_post"
    """The TransformerLens hook that is read and steered."""
    gpus: int = 1
    """GPUs over which each process spreads the model's layers."""
    copy_of: str | None = None
    """The hub model that a folder holds, where a pretrained SAE names one."""
    stated_width: int | None = None
    """The residual width, for estimates when the model's own config cannot be fetched."""
    stated_parameters: int | None = None
    """The number of weights, for the same estimates."""

    def __post_init__(self) -> None:
        require(
            re.fullmatch(r"blocks\.(0|[1-9]\d*)\.hook_resid_(pre|mid|post)", self.site),
            f"model.site is {self.site!r}; name a residual hook, like blocks.6.hook_resid_post.",
        )
        at_least("model", self, gpus=1, stated_width=1, stated_parameters=1)


@dataclass(frozen=True)
class DataSettings:
    """The corpus."""

    path: str | None = None
    """A text, JSONL or Parquet file or a folder of them; for `arrays`, an .npz file."""
    dataset: str | None = None
    """A Hugging Face data set, streamed if `path` is unset."""
    subset: str | None = None
    """The data set's configuration."""
    split: str = "train"
    """The data set's split."""
    text_field: str = "text"
    """The field of a record that holds its text."""
    encoding: str = "utf-8-sig"
    """Of text and JSONL files; the default is UTF-8, with or without a byte-order mark."""
    tokens: int = 200_000
    """How many tokens to read, or to sample."""
    context: int = 128
    """Tokens in a chunk, BOS included."""
    shard_tokens: int = 16_384
    """Tokens in a stored shard."""
    dense_tokens: int = 262_144
    """With a pretrained or frozen SAE, the tokens whose dense activations are kept."""

    def __post_init__(self) -> None:
        at_least("data", self, tokens=100, context=2, shard_tokens=self.context, dense_tokens=1)
        require(
            self.tokens <= MAX_TOKENS,
            f"data.tokens is {self.tokens:,}; set it to {MAX_TOKENS:,} or less.",
        )
        require(self.path != "", "data.path is empty; name a file or a folder.")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise UserError(
                f"data.encoding is {self.encoding!r}; name one like utf-8, utf-16 or cp1252."
            ) from None


@dataclass(frozen=True)
class SaeTraining:
    """An SAE that is trained here."""

    architecture: Literal["topk", "l1", "jumprelu"] = "topk"
    """The kind that is trained."""
    width: int = 512
    """Latents."""
    k: int = 12
    """Active latents of a TopK SAE, and the number that a JumpReLU SAE aims for."""
    penalty: float = 1.0
    """The weight of an L1 or JumpReLU SAE's sparsity loss."""
    steps: int = 1500
    """Training steps."""
    batch_size: int = 512
    """Rows in a step, over all devices."""
    learning_rate: float = 4e-3
    """Adam's peak rate, on inputs whose entries have unit variance."""

    def __post_init__(self) -> None:
        at_least("sae", self, k=1, width=self.k, penalty=0, steps=1, batch_size=2)
        at_least("sae", self, learning_rate=1e-8)


@dataclass(frozen=True)
class SaeSettings(SaeTraining):
    """The sparse autoencoder. For a pretrained one, `width` and `k` serve only for estimates."""

    path: str | None = None
    """A pretrained SAE: a sae-lens folder or a GemmaScope params.npz. It overrides `release`."""
    release: str | None = None
    """A pretrained SAE's sae-lens release."""
    id: str | None = None
    """Its id within that release."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.path != "", "sae.path is empty; name a sae-lens folder or a params.npz.")
        require(
            self.path or bool(self.release) == bool(self.id),
            "sae.release and sae.id name a pretrained SAE together; set both or neither.",
        )

    @property
    def is_pretrained(self) -> bool:
        return bool(self.path or self.release)

    @property
    def training(self) -> SaeTraining:
        return SaeTraining(**{f.name: getattr(self, f.name) for f in fields(SaeTraining)})
