"""What is studied: a toy trained on a known process, a language model on text, or given arrays."""

from typing import Protocol

from belief_lab.datamodules.rows import Rows
from belief_lab.runs.folder import Run
from belief_lab.runs.limits import Plan
from belief_lab.studies.geometry.outputs import Examples
from belief_lab.studies.geometry.results import Background, CandidateResult
from belief_lab.studies.geometry.settings import GeometryConfig
from belief_lab.studies.geometry.stages.confirmation import Earlier
from belief_lab.studies.geometry.stages.proposals import CandidatePool
from belief_lab.studies.geometry.stages.swaps import SwapClaims
from belief_lab.studies.geometry.stages.targets import Shortlist, Targets
from belief_lab.studies.geometry.stages.updating import Updates
from belief_lab.studies.geometry.subjects.arrays import GivenArrays
from belief_lab.studies.geometry.subjects.text import TextModel
from belief_lab.studies.geometry.subjects.toy import ToyModel


class GeometrySubject(Protocol):
    def plan(self) -> Plan: ...

    def propose(self, run: Run) -> tuple[CandidatePool, Background]: ...

    def reread(self, run: Run, earlier: Earlier) -> tuple[Rows, Background]:
        """New rows under an earlier run's model and SAE."""

    def targets(self, run: Run, tested: Shortlist) -> Targets: ...

    def updating(
        self, run: Run, tested: Shortlist, targets: Targets
    ) -> tuple[Updates, SwapClaims | None]:
        """The test of updating, with its causal claim where there is a model."""

    def examine(
        self, run: Run, tested: Shortlist, targets: Targets, results: list[CandidateResult]
    ) -> tuple[list[CandidateResult], Examples]:
        """Add what only this kind of subject can show, such as steering."""


def subject_of(config: GeometryConfig) -> GeometrySubject:
    if config.subject == "arrays":
        return GivenArrays(config)
    return ToyModel(config) if config.subject == "process" else TextModel(config)
