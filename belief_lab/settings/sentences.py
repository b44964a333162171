"""Settings for a table of sentences, and for how a model reads them."""

from typing import Literal

from pydantic import Field

from belief_lab.settings.common import check_encoding, section


@section
class RatedDataSettings:
    """The rated sentences. Columns go by name, or by position from 0; `none` leaves one out."""

    path: str | None = None
    """A CSV, TSV, JSONL, JSON, Parquet, xlsx or npz file; the bundled sentences if unset."""
    text_column: str | int | None = None
    """The sentences."""
    score_column: str | int | None = None
    """The scores, on any scale."""
    tier_column: str | int | None = None
    """The tiers, as names or numbers."""
    group_column: str | int | None = None
    """Rows that belong together, like one author's; inferred if unset, `none` if independent."""
    tier_order: str | list[str | int | float] | None = None
    """The tiers from low to high, like low,mid,high; by mean score if unset."""
    bins: int = Field(default=7, ge=2, le=50)
    """Quantile bins that stand in for tiers where there are none."""
    sheet: str | int | None = None
    """The name of the sheet to read, in a workbook that has several."""
    quoted: bool | None = None
    """Whether quotation marks enclose cells (true) or are part of the text (false)."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark, for scores like 1,234 that can be read both ways."""
    encoding: str | None = None
    """Of a text table, such as cp1251 or gbk; detected if unset."""

    def __post_init__(self) -> None:
        check_encoding(self.encoding)


@section
class EmbeddingSettings:
    """How sentences go through a model."""

    batch_size: int = Field(default=32, ge=1)
    """Sentences in a forward pass."""
    max_tokens: int = Field(default=512, ge=4)
    """Longer sentences are cut here, or at the model's own limit, and counted."""
