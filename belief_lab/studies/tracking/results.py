"""What a tracking run finds. These are the keys of its `results.json`."""

from dataclasses import dataclass

from belief_lab.stats.arrays import Array
from belief_lab.steps.toy import ToyScores
from belief_lab.studies.tracking.maths.alternatives import Specificity
from belief_lab.studies.tracking.maths.behaviour import Behaviour
from belief_lab.studies.tracking.maths.claims import Claim, Contest, Estimate
from belief_lab.studies.tracking.maths.moves import Patching
from belief_lab.studies.tracking.maths.observers import Observers
from belief_lab.studies.tracking.maths.states import Guesser


@dataclass(frozen=True)
class Data:
    documents: int
    test_documents: int
    test_groups: int
    rows: int
    sinks: int
    """Rows that were left out for a huge norm."""
    notes: list[str]
    groups: list[str]
    """Which texts were kept together in splits and intervals, in sentences."""
    limited_by: str | None
    """The setting that would give more texts; None if a table has no more."""


@dataclass(frozen=True)
class Layer:
    site: str
    r2: float
    untrained_r2: float


@dataclass(frozen=True)
class Joined:
    r2: float
    narrowed: bool
    """Whether the sites were too wide to be joined whole."""
    over_best: Estimate
    over_next_token: Estimate | None


@dataclass(frozen=True)
class Rivals:
    """Each one's R²."""

    token: float
    position: float
    linear_filter: float
    bag_of_words: float
    position_and_tokens: float
    untrained_model: float
    next_token: float | None = None
    """None where it is unknown, or holds the whole belief."""


@dataclass(frozen=True)
class Claims:
    decodable: Claim
    beyond_rivals: Claim
    used: Claim
    predicts: Claim
    specific: Claim


@dataclass(frozen=True)
class Posterior:
    """Of written texts."""

    exact: Guesser
    """The exact belief against the hidden states, on all texts."""
    graded_r: float | None
    graded_r_bag_of_words: float | None


@dataclass(frozen=True)
class Labels:
    commonest: float
    """The accuracy of always giving the test rows' commonest label."""
    sites: dict[str, Guesser]
    bag_of_words: Guesser


@dataclass(frozen=True)
class Checkpoint:
    step: int
    site: str
    r2: float
    joined_r2: float
    kl: float
    by_site: dict[str, float]


@dataclass(frozen=True)
class Example:
    """The start of the first test document."""

    tokens: list[str]
    positions: Array
    true: Array
    read: Array


@dataclass(frozen=True)
class Results:
    source: str
    model: str | None
    """None for a toy that was trained here."""
    states: list[str]
    margin: float
    data: Data
    claims: Claims
    layers: list[Layer]
    best: Layer
    joined: Joined
    rivals: Rivals
    contest: Contest
    example: Example
    patching: Patching | None
    behaviour: Behaviour | None = None
    observers: Observers | None = None
    specificity: Specificity | None = None
    wrong_beliefs: dict[str, float] | None = None
    posterior: Posterior | None = None
    labels: Labels | None = None
    toy: ToyScores | None = None
    training: list[Checkpoint] | None = None
