"""What a spectrum run finds. These are the keys of its `results.json`."""

from dataclasses import dataclass, field
from typing import Literal

from belief_lab.runs.results import INLINE, Joined
from belief_lab.stats.arrays import Absent, Array
from belief_lab.stats.claims import Claim
from belief_lab.studies.spectrum.maths.doses import DoseResponse
from belief_lab.studies.spectrum.maths.layers import Sweep
from belief_lab.studies.spectrum.maths.lexical import Terms
from belief_lab.studies.spectrum.maths.linear import (
    Classification,
    LogisticScores,
    Regression,
    RidgeScores,
)
from belief_lab.studies.spectrum.maths.locality import Locality
from belief_lab.studies.spectrum.maths.metrics import PairedGain
from belief_lab.studies.spectrum.maths.order import TierOrder
from belief_lab.studies.spectrum.maths.probing import Ablation, Permutation
from belief_lab.studies.spectrum.maths.transfer import Agreement
from belief_lab.studies.spectrum.settings import LinearProbeSettings, MlpSettings, SplitSettings


@dataclass(frozen=True)
class ModelReading:
    """How a model read the sentences."""

    model: str
    revision: str
    site: str | None
    pooling: Literal["last", "mean"] | None
    max_tokens: int
    start_token: bool | None
    prompt: str | None
    chat: bool
    truncated: int
    layer_sweep: Absent[Sweep] = None
    declared_start: Absent[bool] = None
    """Whether the start token was chosen as formats 1 and 2 chose it."""


@dataclass(frozen=True)
class Leace:
    ridge_r2: float
    ridge_r2_sd: float | None


@dataclass(frozen=True)
class Erased(Joined):
    """What Ridge and an MLP still read after a removal."""

    linear: Ablation | Leace = field(metadata=INLINE)
    mlp_r2: float | None = None
    mlp_r2_sd: float | None = None


@dataclass(frozen=True)
class NoRegression:
    r2: None = None
    mse: None = None


@dataclass(frozen=True)
class NoClassification:
    accuracy: None = None
    f1: None = None


@dataclass(frozen=True)
class MlpFailures:
    """Splits whose MLP did hardly better than a constant on the test rows. They still count."""

    regressor: list[int]
    classifier: list[int]


@dataclass(frozen=True)
class Transfer(Joined):
    file: str
    agreement: Agreement = field(metadata=INLINE)
    n_rows: int
    shared_rows: int
    """Left out, since the probe was fitted on the same sentences."""


@dataclass(frozen=True)
class SteeredText:
    dose: float
    text: str
    rating: float


@dataclass(frozen=True)
class SteeringResult(Joined):
    """Responses are in standard deviations of the ratings."""

    curve: DoseResponse = field(metadata=INLINE)
    judge: str
    prompts: int
    step_norm: float
    """Of a dose of 1."""
    examples: list[list[SteeredText]]
    """The first prompts, each at the lowest dose, none and the highest."""


@dataclass(frozen=True, kw_only=True)
class RepresentationResult(Joined):
    reading: ModelReading | None = field(metadata=INLINE)
    claims: dict[str, Claim]
    """`decodable` and `ordered`; where they apply, `beyond_tfidf`, `transfers_N` and `steers`."""
    ridge: RidgeScores
    logistic: LogisticScores
    locality: Locality
    permutation: Permutation
    ablation: Erased
    leace: Erased
    tier_order: TierOrder
    terms: Absent[Terms] = None
    """What TF-IDF counts."""
    mlp_regressor: Regression | NoRegression = NoRegression()
    mlp_classifier: Classification | NoClassification = NoClassification()
    mlp_locality: Locality | None = None
    mlp_reason: str | None = "mlp.enabled is false"
    mlp_failures: MlpFailures | None = None
    gain_over_tfidf: Absent[dict[str, PairedGain]] = None
    transfer: list[Transfer] = field(default_factory=list)
    steering: SteeringResult | None = None

    @property
    def score_probes(self) -> dict[str, Regression]:
        """Those that were trained, by their keys."""
        probes = {"ridge": self.ridge, "mlp_regressor": self.mlp_regressor}
        return {key: each for key, each in probes.items() if isinstance(each, Regression)}

    @property
    def tier_probes(self) -> dict[str, Classification]:
        """Those that were trained, by their keys."""
        probes = {"logistic": self.logistic, "mlp_classifier": self.mlp_classifier}
        return {key: each for key, each in probes.items() if isinstance(each, Classification)}


@dataclass(frozen=True)
class PairedDifference:
    """Ridge's R² in `a` less that in `b`, on the same splits, and its 95% interval."""

    a: str
    b: str
    difference: float
    interval: tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class RatedData:
    file: str | None
    bundled: bool
    notes: list[str]
    repeated: int
    skipped_rows: list[int]
    tier_sizes: Array
    grouped: bool
    """Whether the file names its groups."""
    groups: list[str]
    """Which rows were kept together, and why."""


@dataclass(frozen=True)
class Protocol:
    splits: SplitSettings
    probes: LinearProbeSettings
    mlp: MlpSettings


@dataclass(frozen=True)
class Results:
    n_rows: int
    tiers: list[str]
    data: RatedData
    protocol: Protocol
    representations: dict[str, RepresentationResult]
    comparisons: list[PairedDifference]
