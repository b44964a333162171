"""What a tracking run finds. These are the keys of its `results.json`."""

from dataclasses import dataclass

from belief_lab.stats.arrays import Array
from belief_lab.stats.claims import Claim
from belief_lab.steps.toy import ToyScores
from belief_lab.studies.tracking.maths.alternatives import Specificity
from belief_lab.studies.tracking.maths.behaviour import Behaviour
from belief_lab.studies.tracking.maths.breakdowns import LabelR2, TurnAccuracy
from belief_lab.studies.tracking.maths.claims import Estimate, RivalComparison
from belief_lab.studies.tracking.maths.label_swaps import LabelPatching
from belief_lab.studies.tracking.maths.moves import Patching
from belief_lab.studies.tracking.maths.observers import Observers
from belief_lab.studies.tracking.maths.states import ClassifierScores


@dataclass(frozen=True)
class TextCounts:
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
    file: str | None
    """The name of the user's file."""


@dataclass(frozen=True)
class Layer:
    site: str
    r2: float
    untrained_r2: float


@dataclass(frozen=True)
class JoinedProbe:
    r2: float
    narrowed: bool
    """Whether the sites were too wide to be joined whole."""
    over_best: Estimate
    over_next_token: Estimate | None


@dataclass(frozen=True)
class Rivals:
    """Each one's R². Stored runs may lack the two that know the position."""

    token: float
    position: float | None
    linear_filter: float
    """Over natural text, a decaying bag of words."""
    bag_of_words: float
    position_and_tokens: float | None
    untrained_model: float
    window: float | None = None
    """None for a small alphabet, whose linear filter is a longer window."""
    next_token: float | None = None
    """None where it is unknown, or holds the whole belief."""


@dataclass(frozen=True)
class TrackingClaims:
    decodable: Claim
    beyond_rivals: Claim
    used: Claim
    predicts: Claim
    specific: Claim


@dataclass(frozen=True)
class Posterior:
    """Of written texts."""

    exact: ClassifierScores
    """The exact belief against the hidden states, on all texts."""
    graded_r: float | None
    graded_r_bag_of_words: float | None


@dataclass(frozen=True)
class LabelScores:
    commonest: float
    """The accuracy of always giving the test rows' commonest label."""
    sites: dict[str, ClassifierScores]
    bag_of_words: ClassifierScores
    has_spans: bool
    """Whether a label can change along a text."""
    by_label: list[LabelR2]
    by_turn: list[TurnAccuracy]
    """Empty unless the texts are chats."""
    turns_from_telling: bool
    """Whether turn 0 is the message that first tells the label, and not a chat's first."""


@dataclass(frozen=True)
class Checkpoint:
    step: int
    site: str
    r2: float
    joined_r2: float
    kl: float
    by_site: dict[str, float]


@dataclass(frozen=True)
class ExampleText:
    """The start of one test document."""

    tokens: list[str]
    positions: Array
    true: Array
    read: Array


@dataclass(frozen=True, kw_only=True)
class Results:
    source: str
    model: str | None
    """None for a toy that was trained here."""
    states: list[str]
    margin: float
    data: TextCounts
    claims: TrackingClaims
    layers: list[Layer]
    best: Layer
    joined: JoinedProbe
    rivals: Rivals
    contest: RivalComparison
    example: ExampleText
    patching: Patching | None = None
    label_patching: LabelPatching | None = None
    behaviour: Behaviour | None = None
    observers: Observers | None = None
    specificity: Specificity | None = None
    wrong_beliefs: dict[str, float] | None = None
    posterior: Posterior | None = None
    labels: LabelScores | None = None
    toy: ToyScores | None = None
    training: list[Checkpoint] | None = None
