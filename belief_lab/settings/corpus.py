"""Settings for a corpus."""

from pathlib import Path

from pydantic import Field

from belief_lab.errors import require
from belief_lab.settings.common import check_encoding, section

MAX_TOKENS = 1_000_000_000

LONGEST_NAME, LONGEST_PATH = 255, 4096


def check_name(setting: str, value: str | None, wanted: str) -> None:
    """Refuse the printed form of a list or a model, where a path or a hub name belongs."""
    name = value or ""
    is_printed = "\n" in name or name.startswith(('["', "['", "[[", "[{", '{"'))
    longest = max(len(part.encode(errors="replace")) for part in name.split("/"))
    require(
        not is_printed and longest <= LONGEST_NAME and len(name) <= LONGEST_PATH,
        f"{setting} must name {wanted}, but it holds {name[:40]!r}…. Save that to disk, and give"
        " its path.",
    )


@section
class DataSettings:
    """The corpus."""

    path: str | None = None
    """A file or folder of text, code, chats or tables; for `arrays`, an .npz file."""
    dataset: str | None = None
    """A Hugging Face data set, streamed if `path` is unset."""
    subset: str | None = None
    """The data set's configuration."""
    split: str = "train"
    """The data set's split."""
    revision: str | None = None
    """The data set's branch, tag or commit; its latest if unset."""
    text_field: str = "text"
    """The field of a record that holds its text, or its list of messages."""
    group_column: str | None = None
    """A field, such as the author, whose equal values keep records in one split."""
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
        check_name("data.path", self.path, "a file or a folder")
        check_name("data.dataset", self.dataset, "a Hugging Face data set")
        require(self.path != "", "data.path is empty; name a file or a folder.")
        require(all(self.skip_tokens), "data.skip_tokens holds an empty string; remove it.")
        check_encoding(self.encoding)

    @property
    def folder_or_file(self) -> str | None:
        """`path`, or a `dataset` that is a folder which `save_to_disk` wrote."""
        if self.path or not self.dataset:
            return self.path
        saved = (Path(self.dataset, name).is_file() for name in ("state.json", "dataset_dict.json"))
        return self.dataset if any(saved) else None
