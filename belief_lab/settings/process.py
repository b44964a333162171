"""Settings for a known process and the toy transformer that learns it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from belief_lab.errors import require
from belief_lab.processes import hmm
from belief_lab.processes.product import Process
from belief_lab.settings.common import at_least

MAX_VOCABULARY = 8192
KINDS: dict[str, tuple[Callable[..., hmm.Hmm], tuple[str, ...]]] = {
    "mess3": (hmm.mess3, ("x", "a")),
    "bloch": (hmm.bloch_walk, ("alpha", "beta")),
    "markov": (hmm.markov_chain, ("states", "stay")),
    "hmm": (hmm.from_matrices, ("matrices", "start")),
}


@dataclass(frozen=True)
class Component:
    """One independent part of a process."""

    OPTIONAL: ClassVar[set[str]] = {"start"}

    kind: Literal["mess3", "bloch", "markov", "hmm"]
    x: float | None = None
    a: float | None = None
    alpha: float | None = None
    beta: float | None = None
    states: int | None = None
    stay: float | None = None
    matrices: list[list[list[float]]] | None = None
    start: list[float] | None = None

    def build(self) -> hmm.Hmm:
        make, names = KINDS[self.kind]
        given = {n: value for n, value in vars(self).items() if n != "kind" and value is not None}
        require(
            set(names) - self.OPTIONAL <= set(given) <= set(names),
            f"A {self.kind} component takes {' and '.join(names)};"
            f" it was given {', '.join(given) or 'nothing'}.",
        )
        return make(**given)


@dataclass(frozen=True)
class ProcessSettings:
    """A known process, on which a toy transformer is trained."""

    components: list[Component] = field(default_factory=list)
    """Independent parts, such as {kind: mess3, x: 0.05, a: 0.85}."""

    def __post_init__(self) -> None:
        size = self.build().vocabulary
        require(
            size <= MAX_VOCABULARY,
            f"process.components multiply to {size:,} tokens; the limit is {MAX_VOCABULARY:,}.",
        )

    def build(self) -> Process:
        """Components are named by kind and order: mess3_0, mess3_1, bloch_0."""
        seen: Counter[str] = Counter()
        parts = {}
        for component in self.components:
            parts[f"{component.kind}_{seen[component.kind]}"] = component.build()
            seen[component.kind] += 1
        return Process(parts)


@dataclass(frozen=True)
class TransformerSettings:
    """The toy transformer and its training."""

    layers: int = 3
    """Pre-norm blocks."""
    width: int = 128
    """Of the residual stream."""
    heads: int = 4
    """They divide the width between them."""
    mlp_width: int = 512
    """Of each ReLU MLP."""
    targets: Literal["exact", "sampled"] = "exact"
    """Train on the exact next-token distribution, or on the sampled token."""
    steps: int = 2400
    """Training steps."""
    batch_size: int = 64
    """Fresh sequences in a step, over all devices."""
    learning_rate: float = 2e-3
    """AdamW's peak."""
    warmup_steps: int = 200
    """Linear warm-up."""
    decay: bool = True
    """After the warm-up, decay the rate to zero along a cosine."""

    def __post_init__(self) -> None:
        at_least(
            "transformer",
            self,
            layers=1,
            width=1,
            heads=1,
            mlp_width=1,
            steps=1,
            batch_size=1,
            learning_rate=1e-9,
            warmup_steps=0,
        )
        require(
            self.width % self.heads == 0,
            f"transformer.width is {self.width}; make it a multiple of its {self.heads} heads.",
        )
