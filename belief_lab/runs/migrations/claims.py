"""The claims of earlier formats, as today's `Claim`."""

from typing import Any

Stored = dict[str, Any]
KEYS = ("effect", "interval", "p", "passed", "reason")


def as_claim(old: Stored) -> Stored:
    """It keeps its numbers and its verdict. What its release did not measure is None."""
    return dict.fromkeys(KEYS) | old
