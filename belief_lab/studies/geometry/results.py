"""What a geometry run finds. These are the keys of its `results.json`."""

from dataclasses import dataclass, field
from typing import Self

from belief_lab.datamodules.rows import TokenCounts
from belief_lab.runs.results import INLINE, Joined
from belief_lab.states.memory import Memory
from belief_lab.states.verdict import Verdict
from belief_lab.stats.arrays import Absent, Array
from belief_lab.stats.claims import Claim
from belief_lab.steps.toy import ToyScores
from belief_lab.studies.geometry.analysis_settings import VerdictSettings
from belief_lab.studies.geometry.maths.published import Divergence, PublishedTest
from belief_lab.studies.geometry.maths.recovery import Recovery
from belief_lab.studies.geometry.stages.archetypes import Search
from belief_lab.studies.geometry.stages.health import Health
from belief_lab.studies.geometry.steering.scores import HitRates
from belief_lab.studies.geometry.steering.trials import Cell

NULL_PREFIX = "null_"
"""Every null's id starts with it."""


@dataclass(frozen=True)
class Proposal:
    id: str
    method: str
    is_null: bool
    n_features: int
    clusters: Absent[int] = None
    mean_firing: Absent[float] = None
    latents_within: Absent[list[int]] = None


@dataclass(frozen=True)
class Screen:
    """Four claims' effects on the select documents."""

    carried: float
    updated: float
    forecasts: float
    graded: float


@dataclass(frozen=True)
class Ranked(Joined):
    """A proposal with its place among its method's, or the reason why it has none."""

    proposal: Proposal = field(metadata=INLINE)
    n_vertices: Absent[int] = None
    search: Absent[Search] = None
    rank: int | None = None
    passed_filter: bool | None = None
    reason: Absent[str] = None
    vertex_spread: float | None = None
    screen: Absent[Screen] = None


@dataclass(frozen=True)
class Repeat:
    """The published test on something that should not pass it."""

    passed: bool | None
    near_vertex_p: float | None = None
    interior_p: float | None = None
    reason: Absent[str] = None


@dataclass(frozen=True)
class Measured:
    active_share: float
    test_rows: int
    test_documents: int
    controls: dict[str, Claim]
    published: PublishedTest
    kl: Divergence
    shuffled_latents: Absent[Repeat] = None
    random_subspace: Absent[Repeat] = None
    occupancy: Absent[Array] = None
    prediction_r2: Absent[dict[str, float]] = None
    explained_by: Absent[dict[str, float | None]] = None
    reconstruction_cosine: Absent[float] = None


@dataclass(frozen=True)
class Alignment:
    """A simplex against the true component that its weights predict best."""

    component: str
    r2: float
    accuracy: float | None
    vertex_error: float | None


@dataclass(frozen=True)
class Steering:
    score: float | None = None
    effect: float | None = None
    interval: tuple[float, float] | None = None
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class ToySteering(Steering):
    random: float
    others_moved: float | None
    component: str
    kl_before: float
    kl_after: float
    moves: int


@dataclass(frozen=True)
class Recognition:
    """How often the judge knows a vertex's natural continuations."""

    vertex: int
    prompts: int
    accuracy: float | None


@dataclass(frozen=True)
class CellScore(Joined):
    cell: Cell = field(metadata=INLINE)
    hit_rate: float | None
    sound: float
    trials: int


@dataclass(frozen=True)
class Shown:
    text: str
    verdict: int | str
    """The judge's answer."""


@dataclass(frozen=True)
class Trial:
    before: str
    trigger: str
    vertex: int
    target: int | None
    steered: Shown
    unsteered: Shown
    random: Shown


@dataclass(frozen=True)
class Judging:
    kind: str
    model: str | None
    counts: dict[str, int]


@dataclass(frozen=True)
class TextSteering(Steering):
    qualified: bool | None = None
    chance: float | None = None
    cell: Cell | None = None
    test: HitRates | None = None
    accuracy: list[Recognition] = field(default_factory=list)
    grid: list[CellScore] = field(default_factory=list)
    examples: list[Trial] = field(default_factory=list)
    judge: Judging | None = None


@dataclass(frozen=True)
class Verdicts:
    belief_like: bool | None
    p: float | None
    p_holm: float | None
    reason: str
    mixture: bool | None
    mixture_p: float | None
    mixture_p_holm: float | None
    mixture_reason: str

    @classmethod
    def of(cls, belief: Verdict, shape: Verdict) -> Self:
        return cls(
            belief_like=belief.holds,
            p=belief.p,
            p_holm=belief.p_holm,
            reason=belief.reason,
            mixture=shape.holds,
            mixture_p=shape.p,
            mixture_p_holm=shape.p_holm,
            mixture_reason=shape.reason,
        )


@dataclass(frozen=True)
class VertexTokens:
    promotes: list[str]
    """Those that a push toward it makes likelier."""
    triggers: list[str]
    """The commonest of the rows near it."""
    evidence: list[str]
    """Those at which the state moves toward it most."""


@dataclass(frozen=True)
class SourcePlace:
    number: int
    name: str
    rows: int
    weights: Array


@dataclass(frozen=True)
class Meaning:
    vertices: list[VertexTokens]
    sources: list[SourcePlace]
    source_r2: float | None


@dataclass(frozen=True)
class CandidateResult(Joined):
    """A candidate that was tested."""

    ranked: Ranked = field(metadata=INLINE)
    measured: Measured = field(metadata=INLINE)
    verdict: Verdicts = field(metadata=INLINE)
    dynamics: dict[str, Claim]
    memory: Memory | None
    margins: dict[str, float] = field(default_factory=dict)
    """For each claim of `dynamics`, the effect that its whole interval had to exceed."""
    strongest_null: Absent[str] = None
    """The null that raised the margin of `carried`, if one did."""
    part_of: Absent[str] = None
    """Another belief-like candidate that holds this one's state. The two are one finding."""
    meaning: Absent[Meaning] = None
    steering: TextSteering | ToySteering | Steering = Steering(reason="It was not steered.")
    truth: Absent[Alignment] = None
    labels: Absent[list[str | None]] = None

    @property
    def id(self) -> str:
        return self.ranked.proposal.id


@dataclass(frozen=True)
class Baselines:
    current_token: float
    random_partition: float | None
    untrained_model: float | None
    full_residual: float


@dataclass(frozen=True)
class ComponentBaselines:
    current_token: float
    full_residual: float
    is_simplex: bool
    states: int


@dataclass(frozen=True)
class Recoveries(Joined):
    methods: dict[str, Recovery | None] = field(metadata=INLINE)
    baselines: Baselines
    by_component: dict[str, ComponentBaselines]


@dataclass(frozen=True)
class About(Joined):
    kind: str
    counts: TokenCounts = field(metadata=INLINE)
    name: str | None = None
    fingerprint: Absent[str] = None
    site: Absent[str] = None
    data: str | None = None
    """The corpus or file as it was named, or the process's components."""


@dataclass(frozen=True)
class Background:
    """What is known before any simplex is fitted."""

    subject: About
    model: Absent[ToyScores] = None
    sae: Absent[Health] = None
    recovery: Absent[Recoveries] = None
    confirms: Absent[str] = None


@dataclass(frozen=True)
class SearchCounts:
    proposed: int
    unfitted: int


@dataclass(frozen=True)
class EarlierResult:
    """What the run that is being confirmed found of a candidate."""

    belief_like: bool | None
    dynamics: dict[str, Claim]


@dataclass(frozen=True)
class Results(Joined):
    background: Background = field(metadata=INLINE)
    search: SearchCounts
    verdict: VerdictSettings
    candidates: list[CandidateResult]
    earlier: Absent[dict[str, EarlierResult]] = None
