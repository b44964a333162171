"""Settings for a known process and the toy transformer that learns it."""

from dataclasses import field
from typing import Any, Literal

from pydantic import Field

from belief_lab.errors import require
from belief_lab.processes.kinds import build_process, parameters_of
from belief_lab.processes.product import Process
from belief_lab.settings.common import section

MAX_LAYERS = 128


@section
class ProcessSettings:
    """A known process, on which a toy transformer is trained."""

    components: list[dict[str, Any]] = field(default_factory=list)
    """Independent parts, such as {kind: mess3, x: 0.05, a: 0.85}."""

    def __post_init__(self) -> None:
        require(
            not self.components or self.build().informative,
            "No token ever changes the belief of this process, so there is nothing to look for."
            " A chain starts in its stationary distribution, which may be one absorbing state; if"
            " so, give it a `start`. A coin needs another beside it, in a mixture.",
        )

    @property
    def kinds(self) -> list[tuple[str, dict[str, Any]]]:
        """Equal for two ways of writing one process."""
        return [parameters_of(each) for each in self.components]

    def build(self) -> Process:
        return build_process(self.components)


@section
class TransformerSettings:
    """The toy transformer and its training."""

    layers: int = Field(default=3, ge=1, le=MAX_LAYERS)
    """Pre-norm blocks."""
    width: int = Field(default=128, ge=1)
    """Of the residual stream."""
    heads: int = Field(default=4, ge=1)
    """They divide the width between them."""
    mlp_width: int = Field(default=512, ge=1)
    """Of each ReLU MLP."""
    targets: Literal["exact", "sampled"] = "exact"
    """Train on the exact next-token distribution, or on the sampled token."""
    steps: int = Field(default=2400, ge=0)
    """Training steps. With 0, the untrained network is studied."""
    batch_size: int = Field(default=64, ge=1)
    """Fresh sequences in a step, over all devices."""
    learning_rate: float = Field(default=2e-3, ge=1e-9)
    """AdamW's peak."""
    warmup_steps: int = Field(default=200, ge=0)
    """Linear warm-up."""
    decay: bool = True
    """After the warm-up, decay the rate to zero along a cosine."""

    def __post_init__(self) -> None:
        require(
            self.width % self.heads == 0,
            f"transformer.width is {self.width}; make it a multiple of its {self.heads} heads.",
        )
