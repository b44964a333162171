"""Settings for a known process and the toy transformer that learns it."""

from collections import Counter
from dataclasses import field
from inspect import signature
from typing import Any, Literal

from pydantic import Field, ValidationError, validate_call

from belief_lab.errors import UserError, require
from belief_lab.processes.hmm import KINDS, Hmm
from belief_lab.processes.product import Process
from belief_lab.settings.common import section

MAX_VOCABULARY = 8192


def build_component(component: dict[str, Any]) -> Hmm:
    given = dict(component)
    name = given.pop("kind", None)
    require(str(name) in KINDS, f"A component's kind is {name!r}; name one of {', '.join(KINDS)}.")
    try:
        signature(KINDS[name]).bind(**given)
        return validate_call(KINDS[name])(**given)
    except TypeError:
        takes, got = " and ".join(signature(KINDS[name]).parameters), ", ".join(given) or "nothing"
        raise UserError(f"A {name} component takes {takes}; it was given {got}.") from None
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"A {name} component's {first['loc'][0]}: {first['msg']}.") from None


@section
class ProcessSettings:
    """A known process, on which a toy transformer is trained."""

    components: list[dict[str, Any]] = field(default_factory=list)
    """Independent parts, such as {kind: mess3, x: 0.05, a: 0.85}."""

    def __post_init__(self) -> None:
        size = self.build().vocabulary
        require(
            size <= MAX_VOCABULARY,
            f"process.components multiply to {size:,} tokens; the limit is {MAX_VOCABULARY:,}.",
        )

    @property
    def kinds(self) -> list[dict[str, Any]]:
        """Less the nulls that format 1 stored for every other kind's parameters."""
        return [{n: v for n, v in each.items() if v is not None} for each in self.components]

    def build(self) -> Process:
        """Components are named by kind and order: mess3_0, mess3_1, bloch_0."""
        seen: Counter[str] = Counter()
        parts = {}
        for component in self.kinds:
            hmm, name = build_component(component), component["kind"]
            parts[f"{name}_{seen[name]}"] = hmm
            seen[name] += 1
        return Process(parts)


@section
class TransformerSettings:
    """The toy transformer and its training."""

    layers: int = Field(default=3, ge=1)
    """Pre-norm blocks."""
    width: int = Field(default=128, ge=1)
    """Of the residual stream."""
    heads: int = Field(default=4, ge=1)
    """They divide the width between them."""
    mlp_width: int = Field(default=512, ge=1)
    """Of each ReLU MLP."""
    targets: Literal["exact", "sampled"] = "exact"
    """Train on the exact next-token distribution, or on the sampled token."""
    steps: int = Field(default=2400, ge=1)
    """Training steps."""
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
