"""Settings of the spectrum study."""

import re
from dataclasses import field
from typing import Literal

from pydantic import Field

from belief_lab.errors import require
from belief_lab.language.sites import Site
from belief_lab.settings.common import UNKEYED, Config, check_encoding, section
from belief_lab.settings.sentences import EmbeddingSettings

TFIDF = "tfidf"
VECTORS = "vectors"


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
class SpectrumDataSettings(RatedDataSettings):
    """The rated sentences. Columns go by name, or by position from 0; `none` leaves one out."""

    rows: int | None = Field(default=None, ge=20)
    """A file with more rows than this is sampled down to it, at random."""
    transfer: list[str | RatedDataSettings] | str = field(default_factory=list)
    """Other rated files to try the probes on: each a path, or a mapping like this section."""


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
    start_token: bool = True
    """At a site: begin with a start token, and leave it out of the mean."""
    prompt: str | None = None
    """Text before each sentence, like 'query: ', or around it, with {text} in its place."""
    chat: bool = False
    """At a site: give each sentence as a user's turn, in the model's chat template."""

    def __post_init__(self) -> None:
        if self.site is not None:
            Site.parse(self.site, f"The site of {self.model}")
        require(
            self.site
            or not (self.pooling == "mean" or self.layer_sweep or self.gpus > 1 or self.chat),
            f"{self.model} has no site, so it is read as a sentence-transformers model, which has"
            " no pooling, layer_sweep, gpus or chat setting. Give it a site, or leave those out.",
        )
        require(
            (self.prompt or "").count("{text}") <= 1,
            f"The prompt of {self.model} holds {{text}} more than once; keep one.",
        )


@section
class SplitSettings:
    """The train-test splits that every probe shares."""

    count: int = Field(default=20, ge=2, le=1000)
    """Splits."""
    parts: int = Field(default=5, ge=2)
    """One part in this many is held out; 5 gives 80/20."""


@section
class LinearProbeSettings:
    """The linear probes and their tests."""

    alpha: float | Literal["auto"] = "auto"
    """Ridge's penalty; `auto` chooses it inside each training split."""
    c: float | Literal["auto"] = "auto"
    """The logistic probe's inverse penalty, or `auto`."""
    permutations: int = Field(default=200, ge=0, le=100_000)
    """Shuffles of the labels; no p-value is below 1 / (1 + permutations)."""
    controls: int = Field(default=20, ge=1, le=10_000)
    """Random directions, and directions of permuted scores, to ablate on each split."""
    centre: bool | None = True
    """Subtract the training rows' mean before scaling vectors; only false turns it off."""

    def __post_init__(self) -> None:
        for name, value in (("alpha", self.alpha), ("c", self.c)):
            require(
                value == "auto" or value > 0,
                f"probes.{name} is {value}; set it above 0, or to auto.",
            )

    @property
    def centres(self) -> bool:
        return self.centre is not False


@section
class DoseSettings:
    """Steering: the probe's direction is added to a language model's stream while it writes."""

    enabled: bool = field(default=False, metadata=UNKEYED)
    """Whether to steer each representation that has a site."""
    judge: str | None = field(default=None, metadata=UNKEYED)
    """The representation whose probe rates the texts; if unset, one of another model."""
    doses: tuple[float, ...] = (2.0, 4.0, 8.0)
    """Each is tried both ways. A dose of 1 moves the probe by the ratings' standard deviation."""
    prompts: int = Field(default=160, ge=4, le=100_000)
    """Openings of rated sentences that are continued. In a small file, some come twice."""
    opening: int = Field(default=3, ge=1)
    """Tokens of a sentence that are kept."""
    tokens: int = Field(default=20, ge=1)
    """Tokens that are written."""
    directions: int = Field(default=10, ge=3, le=1000)
    """Random directions, each tried at the largest dose."""
    batch_size: int = Field(default=256, ge=1)
    """Texts written at once."""

    def __post_init__(self) -> None:
        require(
            self.doses and all(0 < dose <= 1000 for dose in self.doses),
            f"steering.doses is {list(self.doses)}; list numbers above 0, up to 1000.",
        )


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
    data: SpectrumDataSettings = field(default_factory=SpectrumDataSettings)
    representations: dict[str, Representation | None] = field(default_factory=dict)
    """By name: model, and optionally site, pooling, prompt and others. null drops one."""
    tfidf: bool = True
    """Whether to run the TF-IDF baseline."""
    embedding: EmbeddingSettings = field(default_factory=EmbeddingSettings)
    splits: SplitSettings = field(default_factory=SplitSettings)
    probes: LinearProbeSettings = field(default_factory=LinearProbeSettings)
    mlp: MlpSettings = field(default_factory=MlpSettings)
    layers: LayerSettings = field(default_factory=LayerSettings)
    umap: UmapSettings = field(default_factory=UmapSettings)
    steering: DoseSettings = field(default_factory=DoseSettings)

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
        if self.steering.enabled:
            require(
                self.judges,
                "Steering needs a language model; give a representation a site, like"
                " blocks.6.hook_resid_post.",
            )

    @property
    def has_vectors(self) -> bool:
        """Whether the data file brings its own vectors, so that no model is read."""
        return (self.data.path or "").lower().endswith(".npz")

    @property
    def models(self) -> dict[str, Representation]:
        named = {} if self.has_vectors else self.representations
        return {name: model for name, model in named.items() if model is not None}

    @property
    def names(self) -> list[str]:
        if self.has_vectors:
            return [VECTORS]
        return [*self.models, TFIDF] if self.tfidf else list(self.models)

    @property
    def judges(self) -> dict[str, str]:
        """For each representation that is steered, the one that rates its texts.

        A model could pass its own probe with text that means nothing to any other reader.
        """
        models, wanted, judges = self.models, self.steering.judge, {}
        steered = [name for name in models if models[name].site] if self.steering.enabled else []
        for name in steered:
            others = [other for other in models if models[other].model != models[name].model]
            others.sort(key=lambda other: models[other].site is not None)
            if self.tfidf:
                others.append(TFIDF)
            require(
                others, f"Steering {name} needs another model to rate its texts, or --tfidf true."
            )
            require(
                wanted in (None, *others),
                f"steering.judge is {wanted!r}; the texts of {name} need a probe that does not read"
                f" the same model: {', '.join(others)}.",
            )
            judges[name] = wanted or others[0]
        return judges


CONFIG = SpectrumConfig
