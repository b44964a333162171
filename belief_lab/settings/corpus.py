"""Settings for a corpus."""

from pydantic import Field

from belief_lab.errors import require
from belief_lab.settings.common import check_encoding, section

MAX_TOKENS = 1_000_000_000


@section
class DataSettings:
    """The corpus."""

    path: str | None = None
    """A text, JSONL, CSV or Parquet file or a folder of them; for `arrays`, an .npz file."""
    dataset: str | None = None
    """A Hugging Face data set, streamed if `path` is unset."""
    subset: str | None = None
    """The data set's configuration."""
    split: str = "train"
    """The data set's split."""
    revision: str | None = None
    """The data set's branch, tag or commit; its latest if unset."""
    text_field: str = "text"
    """The field of a record that holds its text."""
    encoding: str = "auto"
    """Of the files, such as cp1251 or gbk; `auto` detects each file's."""
    tokens: int = Field(default=200_000, ge=100, le=MAX_TOKENS)
    """How many tokens to read, or to sample."""
    context: int = Field(default=128, ge=2)
    """Tokens in a chunk, BOS included."""
    skip_tokens: list[str] = Field(default=[])
    """Text such as <unk>. The model still reads it, but its tokens are left out of the analysis."""
    shard_tokens: int = 16_384
    """Tokens in a stored shard."""
    dense_tokens: int = Field(default=262_144, ge=1)
    """With a pretrained or frozen SAE, the tokens whose dense activations are kept."""

    def __post_init__(self) -> None:
        require(self.shard_tokens >= self.context, "Raise data.shard_tokens to data.context.")
        require(self.path != "", "data.path is empty; name a file or a folder.")
        require(all(self.skip_tokens), "data.skip_tokens holds an empty string; remove it.")
        check_encoding(self.encoding)
