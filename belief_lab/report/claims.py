"""The figure of claims: each one's verdict, and its interval beside the margin that it must clear.

Effects differ in unit and by orders of magnitude, so each claim has an axis of its own. Zero lies
at the same place on all of them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from belief_lab.report.numbers import p_value, significant
from belief_lab.report.tables import Column, Table
from belief_lab.stats.claims import Claim

ZERO = 0.2
"""The share of an axis that lies below zero."""


def status(claim: Claim) -> str:
    if claim.passed is not None:
        return "shown" if claim.passed else "not shown"
    return "not tested" if claim.effect is None else "no verdict"


@dataclass(frozen=True)
class Bar:
    """Places are in percent of the axis."""

    axis_end: float
    """The effect at 100%."""
    zero: float
    margin: float | None
    low: float
    high: float
    effect: float | None
    """None if it lies off the axis."""
    cut_low: bool
    cut_high: bool
    """Whether the interval goes on past that end of the axis, which an arrowhead then marks."""


@dataclass(frozen=True)
class ClaimRow:
    name: str
    claim: Claim
    says: str = ""
    """What holds if it is shown, such as "each token moves it"."""
    margin: float | None = None
    """The effect that its whole interval must exceed."""

    @property
    def status(self) -> str:
        return status(self.claim)

    @property
    def bar(self) -> Bar | None:
        effect, interval = self.claim.effect, self.claim.interval
        if effect is None or not math.isfinite(effect):
            return None
        low, high = interval or (effect, effect)
        low, high = -math.inf if math.isnan(low) else low, math.inf if math.isnan(high) else high
        finite = [value for value in (effect, high, self.margin or 0) if math.isfinite(value)]
        axis_end = _round_up(max(finite) if max(finite) > 0 else 4 * abs(effect))
        axis_start = -axis_end * ZERO / (1 - ZERO)

        def place(value: float) -> float:
            return round(100 * min(max((value - axis_start) / (axis_end - axis_start), 0), 1), 1)

        return Bar(
            axis_end=axis_end,
            zero=place(0),
            margin=None if self.margin is None else place(self.margin),
            low=place(low),
            high=place(high),
            effect=place(effect) if effect >= axis_start else None,
            cut_low=low < axis_start,
            cut_high=high > axis_end,
        )


def claims_table(rows: Sequence[ClaimRow], name: str = "claims") -> Table:
    cells = []
    for row in rows:
        low, high = row.claim.interval or (None, None)
        cells.append(
            {
                "claim": row.name,
                "passed": row.claim.passed,
                "effect": row.claim.effect,
                "effect_low": low,
                "effect_high": high,
                "margin": row.margin,
                "p": row.claim.p,
                "reason": row.claim.reason,
            }
        )
    columns = [
        Column("claim"),
        Column("passed", "shown"),
        Column("effect", form=significant, ends=("effect_low", "effect_high")),
        Column("margin", form=significant),
        Column("p", form=p_value),
        Column("reason"),
    ]
    return Table(name, cells, columns, title="The claims", note="Brackets are 95% intervals.")


def _round_up(value: float) -> float:
    """To the next 1, 2 or 5 times a power of ten."""
    if value <= 0:
        return 1.0
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 2, 5, 10) if step * power >= value)
