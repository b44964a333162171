"""Settings for finding candidates, fitting simplices to them and testing them."""

from dataclasses import dataclass, field
from typing import Literal

from belief_lab.errors import require
from belief_lab.settings.common import at_least, share

MAX_VERTICES = 12


@dataclass(frozen=True)
class ClusteringSettings:
    """k-subspace clustering of the SAE's decoder rows."""

    clusters: list[int] = field(default_factory=lambda: [6])
    """One clustering for each number; an empty list turns the method off."""
    min_firing: float = 0.01
    """Latents that fire on a smaller share of rows are left out."""
    rounds: int = 20
    """Most rounds of assigning and refitting."""

    def __post_init__(self) -> None:
        at_least("clustering", self, min_firing=0, rounds=1)
        require(
            all(n > 0 for n in self.clusters) and len(set(self.clusters)) == len(self.clusters),
            f"clustering.clusters is {self.clusters}; list distinct numbers from 1 up.",
        )


@dataclass(frozen=True)
class SubspaceSettings:
    """Independent subspace analysis of the residual stream."""

    enabled: bool = True
    """Whether to propose candidates this way too."""
    max_dimension: int = 32
    """The most principal components that are tried."""
    rows: int = 15_000
    """Rows that it is fitted on."""

    def __post_init__(self) -> None:
        at_least("subspaces", self, max_dimension=2, rows=100)


@dataclass(frozen=True)
class AanetSettings:
    """The networks that fit simplices."""

    max_vertices: int = 8
    """K runs from 2 to this."""
    hidden: list[int] = field(default_factory=lambda: [64, 32])
    """The encoder's widths; the decoder mirrors them."""
    steps: int = 1000
    """Most steps for each network."""
    batch_size: int = 128
    """Rows in a step."""
    learning_rate: float = 2.5e-3
    """Adam's, at the start of a cosine decay."""
    restarts: int = 1
    """Networks for each candidate and K while K is chosen."""
    final_restarts: int = 3
    """Networks for each tested candidate at its K. Their agreement is its stability."""
    noise: float = 0.05
    """Added to the bottleneck before decoding."""
    simplex_weight: float = 4.0
    """Of the penalty for leaving the simplex."""
    extrema_weight: float = 2.0
    """Of the term that ties the extrema to the vertices."""
    extrema_decay: bool = False
    """Divide that weight by the step."""
    patience: int = 6
    """Checks, 50 steps apart, without improvement before a network stops."""
    rows: int = 4000
    """Most active rows that a network is fitted on."""
    bank_size: int = 64
    """Networks trained at once. It bounds memory; a GPU is best used with 1024 or more."""

    def __post_init__(self) -> None:
        at_least("aanet", self, max_vertices=3, steps=1, batch_size=1, learning_rate=1e-9, noise=0)
        at_least("aanet", self, restarts=1, final_restarts=1, patience=1, rows=100, bank_size=1)
        at_least("aanet", self, simplex_weight=0, extrema_weight=0)
        require(
            self.max_vertices <= MAX_VERTICES,
            f"aanet.max_vertices is {self.max_vertices}; the limit is {MAX_VERTICES}.",
        )
        require(all(n > 0 for n in self.hidden), f"aanet.hidden is {self.hidden}; use widths ≥ 1.")


@dataclass(frozen=True)
class TestSettings:
    """Which candidates are tested, and the published tests."""

    __test__ = False  # not a pytest class

    candidates: int = 10
    """Leading candidates of each method; as many nulls are tested beside them."""
    rows: int = 4000
    """Most rows of a candidate in each of the select and test splits."""
    targets: int = 50
    """Tokens whose log-probabilities are predicted."""
    likely_tokens: int = 1000
    """The controls' targets come from so many of the likeliest tokens; the paper's from all."""
    vertex_rule: Literal["weight", "distance"] = "weight"
    """A row is near a vertex if b_k > vertex_threshold, or if ‖b − e_k‖ < vertex_threshold."""
    vertex_threshold: float = 0.7
    """The paper's draft has weight 0.7; its code has distance 0.02."""
    vertex_rows: int = 200
    """Most near-vertex rows of each vertex."""
    interior_rows: int = 500
    """Most interior rows."""
    rows_per_document: int = 10
    """Most interior rows from one document."""

    def __post_init__(self) -> None:
        at_least("tests", self, candidates=1, rows=100, targets=2, vertex_rows=2)
        at_least("tests", self, interior_rows=20, rows_per_document=1, likely_tokens=self.targets)
        share("tests", self, "vertex_threshold")


@dataclass(frozen=True)
class VerdictSettings:
    """The six controls behind `belief_like`."""

    alpha: float = 0.05
    """Family-wise level, by Holm's method across candidates."""
    least_variance: float = 0.005
    """Least effect of the four prediction controls, as a share of the targets' variance."""
    least_tightness: float = 0.03
    """Least effect of `cornered`, as a log ratio of lengths."""
    least_misfit: float = 0.01
    """Least effect of `joint`, as a share of the cloud's variance."""
    resamples: int = 2000
    """Of documents; raised as needed to reach Holm's threshold."""

    def __post_init__(self) -> None:
        at_least("verdict", self, least_variance=0, least_tightness=0, least_misfit=0)
        at_least("verdict", self, resamples=100)
        share("verdict", self, "alpha")
