"""Candidates without their nulls, for benchmarks that study the search alone."""

from belief_lab.studies.geometry.results import Proposal
from belief_lab.studies.geometry.stages.proposals import CandidatePool


class WithoutNulls(CandidatePool):
    """Nulls are ranked and corrected apart, so no candidate's result depends on them."""

    def listing(self) -> list[Proposal]:
        return [entry for entry in super().listing() if not entry.is_null]
