"""Settings for steering a language model, judging what it writes, and labelling vertices."""

from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from belief_lab.errors import require
from belief_lab.settings.common import at_least

Move = Literal["published", "plain"]


@dataclass(frozen=True)
class SteeringSettings:
    """Moves toward a vertex, added to the residual stream while the model writes."""

    enabled: bool = False
    """Whether to steer a language model."""
    candidates: int = 10
    """How many of the leading candidates are steered."""
    nulls: int = 3
    """How many of the leading nulls are steered."""
    prompts: int = 30
    """Near-vertex prompts for each vertex: so many to choose a cell, and so many to score it."""
    types: list[int] = field(default_factory=lambda: [1, 2, 3])
    """1 steers the trigger; 2 also the first `sustain` new tokens; 3 all of them."""
    scales: list[float] = field(default_factory=lambda: [1.0, 5.0, 20.0])
    """The values of s."""
    moves: list[Move] = field(default_factory=lambda: ["published", "plain"])
    """`published` adds s·vertex − position; `plain` adds s·(vertex − position)."""
    tokens: int = 50
    """Tokens in a continuation."""
    sustain: int = 12
    """New tokens that type 2 steers."""
    trials: int | None = None
    """The most (prompt, target) pairs in a cell; twice as many score the chosen one."""
    context: int | None = None
    """Prompts of up to so many tokens are used first. None is ever cut."""
    batch_size: int = 64
    """Continuations written at once."""

    def __post_init__(self) -> None:
        at_least("steering", self, candidates=0, nulls=0, prompts=2, tokens=1, sustain=0)
        at_least("steering", self, trials=2, context=2, batch_size=1)
        for name in ("types", "scales", "moves"):
            values = getattr(self, name)
            require(
                0 < len(values) == len(set(values)),
                f"steering.{name} is {values}; list one or more values, each once.",
            )
        require(set(self.types) <= {1, 2, 3}, f"steering.types is {self.types}; use 1, 2 and 3.")
        require(
            all(0 < scale <= 1000 for scale in self.scales),
            f"steering.scales is {self.scales}; use numbers above 0, up to 1000.",
        )


@dataclass(frozen=True)
class JudgeSettings:
    """What assigns a continuation to a vertex, and the chat model that also writes labels."""

    kind: Literal["embedding", "chat"] = "embedding"
    """A classifier of sentence embeddings, or the chat model."""
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """The sentence-transformers model of the `embedding` judge: a hub name or a folder."""
    examples: int = 30
    """Natural continuations for each vertex that the judge learns from."""
    shown: int = 5
    """How many of those the chat model is shown."""
    model: str | None = None
    """The chat model: a hub name or a folder, or with `url` the name its server knows."""
    url: str | None = None
    """The base address of an OpenAI-compatible server, which usually ends in /v1."""
    key_variable: str = "BELIEF_LAB_API_KEY"
    """The environment variable that holds the server's key, if it needs one."""
    timeout: float = 60.0
    """Seconds to wait for a reply."""
    retries: int = 4
    """Further tries after a timeout, a 429 or a server error."""
    concurrency: int = 4
    """Requests in flight at once."""

    def __post_init__(self) -> None:
        at_least("judge", self, examples=2, shown=1, timeout=0.01, retries=0, concurrency=1)
        require(
            self.model or (self.kind != "chat" and not self.url),
            "judge.kind chat and judge.url need a chat model; name it with judge.model.",
        )
        require(
            self.key_variable.isidentifier(),
            "judge.key_variable must be the name of an environment variable, not the key itself.",
        )
        if self.url is not None:
            require(
                self.url.startswith(("http://", "https://")) and urlsplit(self.url).hostname,
                "judge.url must be an address that starts with http:// or https://.",
            )
            require(
                "@" not in self.url and "?" not in self.url,
                "judge.url is stored with the run, so it may hold no password or query;"
                f" put the key in the variable {self.key_variable}.",
            )


@dataclass(frozen=True)
class LabelSettings:
    """Names for vertices, written by the chat model that `judge.model` names."""

    enabled: bool = True
    """Whether to label, where a chat model is named."""
    samples: int = 5
    """Independent readings of a vertex, which are then merged."""
    examples: int = 10
    """Contexts in each reading."""
    context: int = 32
    """Tokens of a context that are shown."""

    def __post_init__(self) -> None:
        at_least("labels", self, samples=1, examples=1, context=2)
