"""The tracking study's config."""

from dataclasses import field
from string import ascii_uppercase
from typing import Any, Literal

from pydantic import Field

from belief_lab.errors import require
from belief_lab.language.sites import Site
from belief_lab.language.spans import OUTSIDE
from belief_lab.processes.kinds import build_process
from belief_lab.settings.common import Config, section
from belief_lab.settings.process import ProcessSettings, TransformerSettings

MAX_TOKENS, MAX_SYMBOLS, MAX_STATES = 20_000_000, 512, 50
MAX_TRIALS = 10_000
LETTERS = list(dict.fromkeys("FQV" + ascii_uppercase[::-1]))
TOPICS = {topic: f"This post is about {topic}." for topic in ("cooking", "law", "football")}
Kind = Literal["process", "prompts", "labelled"]


@section
class SubjectSettings:
    """The model that is studied."""

    name: str | None = None
    """A hub name or a folder. If unset, a toy transformer is trained on the process."""
    sites: list[str] = field(default_factory=list)
    """The hooks that are probed; if empty, the residual stream after every block."""
    gpus: int = Field(default=1, ge=1)
    """GPUs over which each process spreads the model's layers."""

    def __post_init__(self) -> None:
        for site in self.sites:
            Site.parse(site, "An entry of model.sites")


@section
class TextSettings:
    """The texts. A table's columns go by name, or by position from 0."""

    tokens: int = Field(default=12_800, ge=20, le=MAX_TOKENS)
    """How many tokens to sample, to write or, at most, to take from a table."""
    documents: int | None = Field(default=None, ge=1)
    """How many texts. If set, it takes the place of `tokens`."""
    context: int | None = Field(default=None, ge=2)
    """Tokens in a text, BOS included. If unset, 320; for labels 64, spans 256 and chats 512."""
    words: list[str | bool | int | float | None] = field(default_factory=lambda: [*LETTERS])
    """The words that spell a process's tokens, in order. Each is read after a space."""
    path: str | None = None
    """A table of labelled texts: CSV, TSV, JSONL, JSON, Parquet or xlsx; or a CoNLL file."""
    text_column: str | int | None = None
    """The texts: strings, lists of messages or, with tags, lists of words."""
    label_column: str | int | None = None
    """One label for each text. Labels need no order."""
    spans_column: str | int | None = "spans"
    """In its place, labels that change along a text: lists of {start, end, label} in characters."""
    tags_column: str | int | None = None
    """In its place, a tag for each word of a text, or for each message of a chat."""
    outside_label: str | None = OUTSIDE
    """The label of text outside every span, and of the tag O. If null, that text is not probed."""
    turn_column: str | int | None = None
    """For chats with one label, the message that first tells it, from 0. Turns count from there."""
    group_column: str | int | None = None
    """Texts that belong together, such as one chapter's; inferred if unset, or `none`."""
    missing_labels: list[str] | None = None
    """Cells that mean "no label", whose rows are skipped; NA, N/A, #N/A and NaN if unset."""
    sheet: str | int | None = None
    """The name of the sheet to read, in a workbook that has several."""
    quoted: bool | None = None
    """Whether quotation marks enclose cells (true) or are part of the text (false)."""
    encoding: str | None = None
    """Of a text table, such as cp1251 or gbk; detected if unset."""

    def __post_init__(self) -> None:
        for word in self.words:
            require(
                isinstance(word, str),
                f"YAML read an entry of data.words as {word!r}, which is not text. Quote each"
                """ word, like --data.words '["yes", "no"]'.""",
            )


@section
class PromptSettings:
    """Natural text that a model writes after a hidden choice among prompts."""

    states: dict[str, str | list[dict[str, str]]] = field(default_factory=lambda: {**TOPICS})
    """Each hidden state's name and prompt: a text, or a list of messages to reply to."""
    writer: str | None = None
    """The model that writes, which must have the same tokenizer; model.name if unset."""
    stay: float = Field(default=1.0, ge=0, le=1)
    """The probability that the state stays at each token; else it moves to another at random."""

    def __post_init__(self) -> None:
        require(
            2 <= len(self.states) <= MAX_STATES,
            f"prompts.states has {len(self.states)} prompt(s); give 2 to {MAX_STATES}, like"
            " '{sea: A tale of the sea., law: The court held that}'.",
        )


@section
class TrainingSettings:
    """What a toy transformer learns, and when it is probed."""

    checkpoints: int = Field(default=6, ge=0, le=100)
    """Earlier steps that are probed too: step 0, then ever further apart."""
    components: list[dict[str, Any]] = field(default_factory=list)
    """Another process to train on, as a control; if empty, process.components."""


@section
class StreamProbeSettings:
    """The linear probes."""

    rows: int = Field(default=40_000, ge=1000)
    """About the most positions that are kept, which bounds memory and disk."""
    joined_width: int = Field(default=2048, ge=1)
    """The most inputs of the probe on all sites joined. Wider streams are narrowed to fit."""


@section
class PatchingSettings:
    """The test of whether the belief is used."""

    trials: int = Field(default=100, ge=0, le=MAX_TRIALS)
    """Test rows that are given another's belief, or texts another's label; 0 skips the test."""
    windows: list[int] = field(default_factory=lambda: [1, 5, 10])
    """How many of the last positions are edited for a belief. The claim is made at the widest."""
    site: str | None = None
    """Where; if unset, the best site before the last block."""

    def __post_init__(self) -> None:
        require(
            self.windows and 1 <= min(self.windows) <= max(self.windows) <= 256,
            f"patching.windows is {self.windows}; list numbers from 1 to 256.",
        )


@section
class TrackingConfig(Config):
    """Texts with a known belief → every layer → probes, rivals, patching and predictions."""

    source: Kind | None = None
    """Of the beliefs. If unset: a process if one is given, else data.path, else prompts."""
    margin: float = Field(default=0.05, ge=0, lt=1)
    """A claim passes if the 95% interval of its effect lies above this."""
    model: SubjectSettings = field(default_factory=SubjectSettings)
    data: TextSettings = field(default_factory=TextSettings)
    process: ProcessSettings = field(default_factory=ProcessSettings)
    prompts: PromptSettings = field(default_factory=PromptSettings)
    transformer: TransformerSettings = field(default_factory=TransformerSettings)
    training: TrainingSettings = field(default_factory=TrainingSettings)
    probes: StreamProbeSettings = field(default_factory=StreamProbeSettings)
    patching: PatchingSettings = field(default_factory=PatchingSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            bool(self.process.components) == (self.kind == "process"),
            "process.components belongs to the in_context and rrxor configs, which need it.",
        )
        require(
            self.data.path is None or self.kind == "labelled",
            "This config makes its own texts. For data.path, use the labelled config.",
        )
        require(self.model.name or self.kind == "process", "Name a model with --model.name.")
        size, other = self.process.build().vocabulary, self.training.components
        require(
            size <= MAX_SYMBOLS,
            f"The process has {size:,} tokens; the tracking study's limit is {MAX_SYMBOLS}.",
        )
        require(
            not other or (not self.model.name and build_process(other).vocabulary == size),
            f"training.components is for a toy, with no model.name, and needs the {size} tokens of"
            " process.components.",
        )

    @property
    def kind(self) -> Kind:
        unnamed: Kind = "prompts" if self.data.path is None else "labelled"
        return self.source or ("process" if self.process.components else unnamed)


CONFIG = TrackingConfig
