"""Settings of the spectrum study."""

import re
from dataclasses import field
from typing import Literal

from pydantic import Field

from belief_lab.errors import require
from belief_lab.language.sites import Site
from belief_lab.settings.common import Config, section
from belief_lab.settings.sentences import EmbeddingSettings, RatedDataSettings

TFIDF = "tfidf"
VECTORS = "vectors"


@section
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
    gpus: int = Field(default=1, ge=1)
    """At a site: GPUs that each process spreads the model over."""

    def __post_init__(self) -> None:
        if self.site is not None:
            Site.parse(self.site, f"The site of {self.model}")
        require(
            self.site or (self.pooling == "last" and not self.layer_sweep and self.gpus == 1),
            f"{self.model} has no site, so it is read as a sentence-transformers model, which has"
            " no pooling, layer_sweep or gpus setting. Give it a site, or leave those out.",
        )


@section
class SplitSettings:
    """The train-test splits that every probe shares."""

    count: int = Field(default=20, ge=2, le=1000)
    """Splits."""
    parts: int = Field(default=5, ge=2)
    """One part in this many is held out; 5 gives 80/20."""


@section
class ProbeSettings:
    """The linear probes and their tests."""

    alpha: float = Field(default=1.0, gt=0)
    """Ridge's penalty."""
    c: float = Field(default=1.0, gt=0)
    """The logistic probe's inverse penalty."""
    permutations: int = Field(default=200, ge=0, le=100_000)
    """Shuffles of the labels; no p-value is below 1 / (1 + permutations)."""
    controls: int = Field(default=20, ge=1, le=10_000)
    """Random directions, and directions of permuted scores, to ablate on each split."""


@section
class MlpSettings:
    """The MLP probes."""

    enabled: bool = True
    """Whether to train them."""
    hidden: tuple[int, ...] = (128, 64)
    """Sizes of the hidden layers."""
    learning_rate: float = Field(default=0.0015, gt=0)
    """Adam's step."""
    batch_size: int = Field(default=200, ge=1)
    """The most rows in a step."""
    epochs: int = Field(default=200, ge=1)
    """The most passes over the training rows."""
    patience: int = Field(default=5, ge=1)
    """A network stops after this many passes without doing better on its stopping rows."""

    def __post_init__(self) -> None:
        require(
            self.hidden and all(1 <= size <= 8192 for size in self.hidden),
            f"mlp.hidden is {list(self.hidden)}; list sizes from 1 to 8192, like [128, 64].",
        )


@section
class LayerSettings:
    """The layer sweep."""

    splits: int = Field(default=5, ge=2, le=1000)
    """Splits on which each layer is scored."""
    max_rows: int = Field(default=2000, ge=100, le=10_000)
    """A larger file is sampled down to this."""
    neighbours: int = Field(default=10, ge=1)
    """Neighbours for tier coherence."""


@section
class UmapSettings:
    """The 2-D and 3-D maps."""

    enabled: bool = True
    """Whether to draw them."""
    neighbours: int = Field(default=15, ge=2)
    """UMAP's n_neighbors."""
    min_dist: float = Field(default=0.1, ge=0, le=1)
    """UMAP's min_dist."""


@section
class SpectrumConfig(Config):
    """Rated sentences → representations → probes → tests."""

    pipeline: str = "spectrum"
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


CONFIG = SpectrumConfig
