"""What a spectrum run finds. These are the keys of its `results.json`."""

from dataclasses import dataclass, field

from belief_lab.probing.layers import Sweep
from belief_lab.probing.linear import Classification, Regression
from belief_lab.probing.locality import Locality
from belief_lab.probing.metrics import Gain
from belief_lab.probing.study import Ablation, Permutation
from belief_lab.runs.results import INLINE, Joined
from belief_lab.stats.arrays import Absent, Array
from belief_lab.studies.spectrum.settings import MlpSettings, ProbeSettings, SplitSettings


@dataclass(frozen=True)
class Reading:
    """How a model read the sentences."""

    model: str
    revision: str
    site: str | None
    pooling: str | None
    max_tokens: int
    truncated: int
    layer_sweep: Absent[Sweep] = None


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
class Probing(Joined):
    """All that is found in one representation."""

    reading: Reading | None = field(metadata=INLINE)
    ridge: Regression
    logistic: Classification
    locality: Locality
    permutation: Permutation
    ablation: Erased
    leace: Erased
    mlp_regressor: Regression | NoRegression = NoRegression()
    mlp_classifier: Classification | NoClassification = NoClassification()
    mlp_locality: Locality | None = None
    mlp_reason: str | None = "mlp.enabled is false"
    gain_over_tfidf: Absent[dict[str, Gain]] = None


@dataclass(frozen=True)
class Data:
    bundled: bool
    notes: list[str]
    repeated: int
    skipped_rows: list[int]
    tier_sizes: Array


@dataclass(frozen=True)
class Protocol:
    splits: SplitSettings
    probes: ProbeSettings
    mlp: MlpSettings


@dataclass(frozen=True)
class Results:
    n_rows: int
    tiers: list[str]
    data: Data
    protocol: Protocol
    representations: dict[str, Probing]
