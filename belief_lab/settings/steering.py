"""Settings for steering a language model, judging what it writes, and labelling vertices."""

import os
import re
from dataclasses import field
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import Field

from belief_lab.errors import require
from belief_lab.settings.common import UNKEYED, section

Move = Literal["published", "plain"]


@section
class SteeringSettings:
    """Moves toward a vertex, added to the residual stream while the model writes."""

    enabled: bool = field(default=False, metadata=UNKEYED)
    """Whether to steer a language model."""
    candidates: Annotated[int, Field(ge=0)] = field(default=10, metadata=UNKEYED)
    """How many of the leading candidates are steered."""
    nulls: Annotated[int, Field(ge=0)] = field(default=3, metadata=UNKEYED)
    """How many of the leading nulls are steered. To pass, a candidate must beat them."""
    prompts: int = Field(default=30, ge=2)
    """Near-vertex prompts for each vertex: so many to choose a cell, and so many to score it."""
    types: list[Literal[1, 2, 3]] = Field(default=[1, 2, 3])
    """1 steers the trigger; 2 also the first `sustain` new tokens; 3 all of them."""
    scales: list[float] = Field(default=[1.0, 5.0, 20.0])
    """The values of s."""
    moves: list[Move] = field(default_factory=lambda: ["published", "plain"])
    """`published` adds s·vertex − position; `plain` adds s·(vertex − position)."""
    tokens: int = Field(default=50, ge=1)
    """Tokens in a continuation."""
    sustain: int = Field(default=12, ge=0)
    """New tokens that type 2 steers."""
    trials: int | None = Field(default=None, ge=2)
    """The most (prompt, target) pairs in a cell; twice as many score the chosen one."""
    context: int | None = Field(default=None, ge=2)
    """Prompts of up to so many tokens are used first. None is ever cut."""
    batch_size: int = Field(default=64, ge=1)
    """Continuations written at once."""

    def __post_init__(self) -> None:
        for name in ("types", "scales", "moves"):
            values = getattr(self, name)
            require(
                0 < len(values) == len(set(values)),
                f"steering.{name} is {values}; list one or more values, each once.",
            )
        inside = all(0 < scale <= 1000 for scale in self.scales)
        require(inside, f"steering.scales is {self.scales}; use numbers above 0, up to 1000.")


@section
class JudgeSettings:
    """What assigns a continuation to a vertex, and the chat model that also writes labels."""

    kind: Literal["embedding", "chat"] = "embedding"
    """A classifier of sentence embeddings, or the chat model."""
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """The sentence-transformers model of the `embedding` judge: a hub name or a folder."""
    examples: int = Field(default=30, ge=2)
    """Natural continuations for each vertex that the judge learns from."""
    shown: int = Field(default=5, ge=1)
    """How many of those the chat model is shown."""
    model: str | None = None
    """The chat model: a hub name or a folder, or with `url` the name its server knows."""
    url: str | None = None
    """The base address of an OpenAI-compatible server, which usually ends in /v1."""
    max_tokens: int | None = Field(default=None, ge=1)
    """The most that the server may write; a model that reasons first needs hundreds or more."""
    limit_name: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    """What the server calls that limit."""
    temperature: float | None = Field(default=0.0, ge=0, le=2)
    """For the server; null leaves it out, as some models demand."""
    key_variable: str = field(default="BELIEF_LAB_API_KEY", metadata=UNKEYED)
    """The environment variable that holds the server's key, if it needs one."""
    timeout: Annotated[float, Field(ge=0.01)] = field(default=60.0, metadata=UNKEYED)
    """Seconds to wait for a reply."""
    retries: Annotated[int, Field(ge=0)] = field(default=14, metadata=UNKEYED)
    """Further tries after a timeout, a 429 or a server error; 14 take over a minute."""
    concurrency: Annotated[int, Field(ge=1)] = field(default=4, metadata=UNKEYED)
    """Requests in flight at once."""

    def __post_init__(self) -> None:
        require(
            self.model or (self.kind != "chat" and not self.url),
            "judge.kind chat and judge.url need a chat model; name it with judge.model.",
        )
        like_a_key = re.search(r"[^\W_]{20}", self.key_variable) and not self.key_variable.isupper()
        require(
            self.url or (self.max_tokens, self.temperature) == (None, 0),
            "judge.max_tokens and judge.temperature are for a server; set judge.url too.",
        )
        require(
            self.key_variable.isidentifier()
            and (self.key_variable in os.environ or not like_a_key),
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


@section
class LabelSettings:
    """Names for vertices, written by the chat model that `judge.model` names."""

    enabled: bool = True
    """Whether to label, where a chat model is named."""
    samples: int = Field(default=5, ge=1)
    """Independent readings of a vertex, which are then merged."""
    examples: int = Field(default=10, ge=1)
    """Contexts in each reading."""
    context: int = Field(default=32, ge=2)
    """Tokens of a context that are shown."""
