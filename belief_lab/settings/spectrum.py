"""Settings of the spectrum pipeline."""

import math
import re
from dataclasses import dataclass, field
from typing import Literal

from belief_lab.errors import require
from belief_lab.settings.common import Config, at_least

TFIDF = "tfidf"
VECTORS = "vectors"


def _at_most(section: str, settings: object, **bounds: float) -> None:
    for name, bound in bounds.items():
        value = getattr(settings, name)
        require(value <= bound, f"{section}.{name} is {value}; the limit is {bound:,}.")


def _positive(section: str, settings: object, *names: str) -> None:
    for name in names:
        value = getattr(settings, name)
        require(0 < value < math.inf, f"{section}.{name} is {value}; set it above 0.")


@dataclass(frozen=True)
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
    """Rows that belong together, such as one author's; a group is never split."""
    tier_order: str | list[str | int | float] | None = None
    """The tiers from low to high, like low,mid,high; by mean score if unset."""
    bins: int = 7
    """Quantile bins that stand in for tiers where there are none."""
    sheet: str | int | None = None
    """The name of the sheet to read, in a workbook that has several."""
    quoted: bool | None = None
    """Whether quotation marks enclose cells (true) or are part of the text (false)."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark, for scores like 1,234 that can be read both ways."""

    def __post_init__(self) -> None:
        at_least("data", self, bins=2)
        _at_most("data", self, bins=50)


@dataclass(frozen=True)
class Representation:
    """A sentence-transformers model or, with a site, a language model's residual stream."""

    model: str
    """A hub name or a folder."""
    site: str | None = None
    """A TransformerLens hook, like blocks.23.hook_resid_post."""
    pooling: Literal["last", "mean"] = "last"
    """At a site: the last token, or the mean over tokens."""
    layer_sweep: bool = False
    """At a site: also compare every block."""
    gpus: int = 1
    """At a site: GPUs that each process spreads the model over."""

    def __post_init__(self) -> None:
        at_least("A representation", self, gpus=1)
        require(
            self.site is None or re.fullmatch(r"blocks\.\d+\.hook_resid_(pre|mid|post)", self.site),
            f"The site of {self.model} is {self.site!r}; name a residual hook, like"
            " blocks.6.hook_resid_post.",
        )
        require(
            self.site or (self.pooling == "last" and not self.layer_sweep and self.gpus == 1),
            f"{self.model} has no site, so it is read as a sentence-transformers model, which has"
            " no pooling, layer_sweep or gpus setting. Give it a site, or leave those out.",
        )


@dataclass(frozen=True)
class EmbeddingSettings:
    """How sentences go through a model."""

    batch_size: int = 32
    """Sentences in a forward pass."""
    max_tokens: int = 512
    """Longer sentences are cut here, or at the model's own limit, and counted."""

    def __post_init__(self) -> None:
        at_least("embedding", self, batch_size=1, max_tokens=4)


@dataclass(frozen=True)
class SplitSettings:
    """The train-test splits that every probe shares."""

    count: int = 20
    """Splits."""
    parts: int = 5
    """One part in this many is held out; 5 gives 80/20."""

    def __post_init__(self) -> None:
        at_least("splits", self, count=2, parts=2)
        _at_most("splits", self, count=1000)


@dataclass(frozen=True)
class ProbeSettings:
    """The linear probes and their tests."""

    alpha: float = 1.0
    """Ridge's penalty."""
    c: float = 1.0
    """The logistic probe's inverse penalty."""
    permutations: int = 200
    """Shuffles of the labels; no p-value is below 1 / (1 + permutations)."""
    controls: int = 20
    """Random directions, and directions of permuted scores, to ablate on each split."""

    def __post_init__(self) -> None:
        _positive("probes", self, "alpha", "c")
        at_least("probes", self, permutations=0, controls=1)
        _at_most("probes", self, permutations=100_000, controls=10_000)


@dataclass(frozen=True)
class MlpSettings:
    """The MLP probes."""

    enabled: bool = True
    """Whether to train them."""
    hidden: tuple[int, ...] = (128, 64)
    """Sizes of the hidden layers."""
    learning_rate: float = 0.0015
    """Adam's step."""
    batch_size: int = 200
    """The most rows in a step."""
    epochs: int = 200
    """The most passes over the training rows."""
    patience: int = 5
    """A network stops after this many passes without doing better on its stopping rows."""

    def __post_init__(self) -> None:
        at_least("mlp", self, batch_size=1, epochs=1, patience=1)
        _positive("mlp", self, "learning_rate")
        require(
            self.hidden and all(1 <= size <= 8192 for size in self.hidden),
            f"mlp.hidden is {list(self.hidden)}; list sizes from 1 to 8192, like [128, 64].",
        )


@dataclass(frozen=True)
class LayerSettings:
    """The layer sweep."""

    splits: int = 5
    """Splits on which each layer is scored."""
    max_rows: int = 2000
    """A larger file is sampled down to this."""
    neighbours: int = 10
    """Neighbours for tier coherence."""

    def __post_init__(self) -> None:
        at_least("layers", self, splits=2, max_rows=100, neighbours=1)
        _at_most("layers", self, splits=1000, max_rows=10_000)


@dataclass(frozen=True)
class UmapSettings:
    """The 2-D and 3-D maps."""

    enabled: bool = True
    """Whether to draw them."""
    neighbours: int = 15
    """UMAP's n_neighbors."""
    min_dist: float = 0.1
    """UMAP's min_dist."""

    def __post_init__(self) -> None:
        at_least("umap", self, neighbours=2, min_dist=0)
        _at_most("umap", self, min_dist=1)


@dataclass(frozen=True)
class SpectrumConfig(Config):
    """Rated sentences → representations → probes → tests."""

    pipeline: Literal["geometry", "spectrum"] = "spectrum"
    """Which study to run."""
    data: RatedDataSettings = field(default_factory=RatedDataSettings)
    representations: dict[str, Representation | None] = field(default_factory=dict)
    """By name: model, and optionally site, pooling, layer_sweep and gpus. null drops one."""
    tfidf: bool = True
    """Whether to run the TF-IDF baseline."""
    embedding: EmbeddingSettings = field(default_factory=EmbeddingSettings)
    splits: SplitSettings = field(default_factory=SplitSettings)
    probes: ProbeSettings = field(default_factory=ProbeSettings)
    mlp: MlpSettings = field(default_factory=MlpSettings)
    layers: LayerSettings = field(default_factory=LayerSettings)
    umap: UmapSettings = field(default_factory=UmapSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.representations:
            require(
                re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", name) and name not in (TFIDF, VECTORS),
                f"A representation is called {name!r}; use up to 40 small letters, digits, _ and"
                f" -, and neither {TFIDF} nor {VECTORS}.",
            )
        require(
            self.has_vectors or self.models or self.tfidf,
            "There is nothing to probe; name a representation, or set --tfidf true.",
        )

    @property
    def has_vectors(self) -> bool:
        """Whether the data file brings its own vectors, so that no model is read."""
        return (self.data.path or "").lower().endswith(".npz")

    @property
    def models(self) -> dict[str, Representation]:
        named = {} if self.has_vectors else self.representations
        return {name: model for name, model in named.items() if model is not None}
