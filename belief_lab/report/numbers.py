"""How a number is written, in a sentence or a table."""

import math
from collections.abc import Sequence
from typing import Any

MISSING = "–"
LEAST_P = 1e-6
"""No test here is exact so far into its tail, so a smaller p-value is written as a bound."""


def number(value: Any, digits: int = 3) -> str:
    """Write a value with so many decimals, or a dash if it could not be measured."""
    if is_missing(value):
        return MISSING
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:z.{digits}f}".replace("-", "−")
    return f"{value:,}".replace("-", "−") if isinstance(value, int) else str(value)


def significant(value: float | None, digits: int = 2) -> str:
    """Write a value whose size is not known beforehand, such as 0.00021 or 340."""
    if value is None or not math.isfinite(value) or value == 0:
        return "0" if value == 0 else number(value)
    decimals = digits - 1 - math.floor(math.log10(abs(value)))
    if decimals > 7:
        return f"{value:.0e}".replace("-", "−")
    return number(float(value), max(0, decimals))


def p_value(value: float | None) -> str:
    if value is None or is_missing(value):
        return MISSING
    if value < LEAST_P:
        return f"<{LEAST_P:.6f}"
    return f"{value:.3f}" if value >= 0.001 else significant(value)


def span(interval: Sequence[float] | None, digits: int = 3) -> str:
    """Write an interval as "0.10 to 0.20"."""
    return " to ".join(number(end, digits) for end in interval) if interval else MISSING


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Write "1 feature" or "1,200 features"."""
    return f"{count:,} {noun if count == 1 else plural or f'{noun}s'}"


def is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))
