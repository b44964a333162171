"""Candidates without their nulls, for benchmarks that study the search alone."""

from typing import Any

from belief_lab.pipelines.geometry.proposals import Proposals


class WithoutNulls(Proposals):
    """Nulls are ranked and corrected apart, so no candidate's result depends on them."""

    def listing(self) -> list[dict[str, Any]]:
        return [entry for entry in super().listing() if not entry["is_null"]]
