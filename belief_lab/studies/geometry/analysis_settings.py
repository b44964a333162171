"""Settings for finding candidates, fitting simplices to them and testing them."""

from dataclasses import field
from typing import Literal

from pydantic import Field

from belief_lab.errors import require
from belief_lab.settings.common import section
from belief_lab.states.verdict import ClaimSettings

MAX_VERTICES = 12


@section
class ClusteringSettings:
    """k-subspace clustering of the SAE's decoder rows."""

    clusters: list[int] = field(default_factory=lambda: [6])
    """One clustering for each number; an empty list turns the method off."""
    min_firing: float = Field(default=0.01, ge=0)
    """Latents that fire on a smaller share of rows are left out."""
    rounds: int = Field(default=20, ge=1)
    """Most rounds of assigning and refitting."""

    def __post_init__(self) -> None:
        require(
            all(n > 0 for n in self.clusters) and len(set(self.clusters)) == len(self.clusters),
            f"clustering.clusters is {self.clusters}; list distinct numbers from 1 up.",
        )

    @property
    def enabled(self) -> bool:
        return bool(self.clusters)


@section
class SubspaceSettings:
    """Independent subspace analysis of the residual stream."""

    enabled: bool = True
    """Whether to propose candidates this way too."""
    max_dimension: int = Field(default=32, ge=2)
    """The most principal components that are tried."""
    rows: int = Field(default=15_000, ge=100)
    """Rows that it is fitted on."""


@section
class SlowSettings:
    """The directions of the residual stream that change most slowly along a text."""

    enabled: bool | None = None
    """Whether to propose candidates this way too; if unset, only for text."""
    lags: list[int] = Field(default=[4, 8, 16], min_length=1)
    """A slow direction agrees with itself so many tokens later."""
    components: int = Field(default=256, ge=2)
    """Leading principal components that are searched."""
    directions: int = Field(default=10, ge=1, le=100)
    """The slowest so many are grouped into candidates."""

    def __post_init__(self) -> None:
        require(min(self.lags) > 0, f"slow.lags is {self.lags}; use numbers from 1 up.")


@section
class AanetSettings:
    """The networks that fit simplices."""

    max_vertices: int = Field(default=8, ge=3, le=MAX_VERTICES)
    """K runs from 2 to this."""
    vertices: Literal["rank", "elbow"] = "rank"
    """K is the linear rank plus one where the singular values have a gap; or always the elbow."""
    hidden: list[int] = field(default_factory=lambda: [64, 32])
    """The encoder's widths; the decoder mirrors them."""
    steps: int = Field(default=1000, ge=1)
    """Most steps for each network."""
    batch_size: int = Field(default=128, ge=1)
    """Rows in a step."""
    learning_rate: float = Field(default=2.5e-3, ge=1e-9)
    """Adam's, at the start of a cosine decay."""
    restarts: int = Field(default=1, ge=1)
    """Networks for each candidate and K while K is chosen."""
    final_restarts: int = Field(default=3, ge=1)
    """Networks for each tested candidate at its K. Their agreement is its stability."""
    noise: float = Field(default=0.05, ge=0)
    """Added to the bottleneck before decoding."""
    simplex_weight: float = Field(default=4.0, ge=0)
    """Of the penalty for leaving the simplex."""
    extrema_weight: float = Field(default=2.0, ge=0)
    """Of the term that ties the extrema to the vertices."""
    extrema_decay: bool = False
    """Divide that weight by the step."""
    patience: int = Field(default=6, ge=1)
    """Checks, 50 steps apart, without improvement before a network stops."""
    rows: int = Field(default=4000, ge=100)
    """Most active rows that a network is fitted on."""
    bank_size: int = Field(default=64, ge=1)
    """Networks trained at once. It bounds memory; a GPU is best used with 1024 or more."""

    def __post_init__(self) -> None:
        require(all(n > 0 for n in self.hidden), f"aanet.hidden is {self.hidden}; use widths ≥ 1.")


@section
class TestSettings:
    """Which candidates are tested, and the published tests."""

    __test__ = False  # not a pytest class

    candidates: int = Field(default=10, ge=1)
    """Leading candidates of each method; as many nulls are tested beside them."""
    screen: bool = True
    """Rank by a quick test of updating, and fit only the leaders; or fit all, and rank by shape."""
    screen_rows: int = Field(default=15_000, ge=100)
    """Most rows of a candidate in that quick test."""
    rows: int = Field(default=4000, ge=100)
    """Most rows of a candidate in each of the select and test splits."""
    targets: int = Field(default=50, ge=2)
    """Tokens whose log-probabilities are predicted."""
    likely_tokens: int = 1000
    """The controls' targets come from so many of the likeliest tokens; the paper's from all."""
    vertex_rule: Literal["weight", "distance"] = "weight"
    """A row is near a vertex if b_k > vertex_threshold, or if ‖b − e_k‖ < vertex_threshold."""
    vertex_threshold: float = Field(default=0.7, gt=0, lt=1)
    """The paper's draft has weight 0.7; its code has distance 0.02."""
    vertex_rows: int = Field(default=200, ge=2)
    """Most near-vertex rows of each vertex."""
    interior_rows: int = Field(default=500, ge=20)
    """Most interior rows."""
    rows_per_document: int = Field(default=10, ge=1)
    """Most interior rows from one document."""

    def __post_init__(self) -> None:
        require(self.likely_tokens >= self.targets, "Raise tests.likely_tokens to tests.targets.")


@section
class VerdictSettings(ClaimSettings):
    """The claims behind `belief_like`, and the shape controls behind `mixture`."""

    least_variance: float = Field(default=0.005, ge=0)
    """Least effect of the four prediction controls, as a share of the targets' variance."""
    least_tightness: float = Field(default=0.03, ge=0)
    """Least effect of `cornered`, as a log ratio of lengths."""
    least_misfit: float = Field(default=0.01, ge=0)
    """Least effect of `joint`, as a share of the cloud's variance."""
