"""The geometry study's config."""

from dataclasses import field
from typing import Literal

from belief_lab.errors import require
from belief_lab.settings.common import Config, section
from belief_lab.settings.process import ProcessSettings, TransformerSettings
from belief_lab.settings.steering import JudgeSettings, LabelSettings, SteeringSettings
from belief_lab.steps.source_settings import Sources
from belief_lab.studies.geometry.analysis_settings import (
    AanetSettings,
    ClusteringSettings,
    SlowSettings,
    SubspaceSettings,
    TestSettings,
    VerdictSettings,
)


@section
class ConfirmSettings:
    """Test an earlier run's candidates, frozen, on other data."""

    run: str | None = None
    """The earlier run's folder."""
    candidates: list[str] = field(default_factory=list)
    """Their ids; if empty, those that were belief-like."""

    def __post_init__(self) -> None:
        require(self.run or not self.candidates, "confirm.candidates needs confirm.run.")


@section
class AtlasStates:
    """Take states of an atlas as candidates too."""

    folder: str | None = None
    """An atlas run's folder, or one that `Atlas.save` wrote."""
    states: list[str] = field(default_factory=list)
    """Their ids; if empty, the leading ones that passed at model.site."""

    def __post_init__(self) -> None:
        require(self.folder or not self.states, "atlas.states needs atlas.folder.")

    @property
    def enabled(self) -> bool:
        return bool(self.folder)


@section
class GeometryConfig(Sources, Config):
    """Model → residual stream → SAE → candidates → simplices → tests."""

    process: ProcessSettings = field(default_factory=ProcessSettings)
    transformer: TransformerSettings = field(default_factory=TransformerSettings)
    clustering: ClusteringSettings = field(default_factory=ClusteringSettings)
    subspaces: SubspaceSettings = field(default_factory=SubspaceSettings)
    slow: SlowSettings = field(default_factory=SlowSettings)
    atlas: AtlasStates = field(default_factory=AtlasStates)
    aanet: AanetSettings = field(default_factory=AanetSettings)
    tests: TestSettings = field(default_factory=TestSettings)
    verdict: VerdictSettings = field(default_factory=VerdictSettings)
    steering: SteeringSettings = field(default_factory=SteeringSettings)
    judge: JudgeSettings = field(default_factory=JudgeSettings)
    labels: LabelSettings = field(default_factory=LabelSettings)
    confirm: ConfirmSettings = field(default_factory=ConfirmSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.process.components:
            require(
                not (self.model.name or self.data.path or self.data.dataset),
                "A known process brings its own model and data. For model.name or data.path, use"
                " the gpt2 or arrays config.",
            )
        require(
            self.subject == "arrays" or self.method_count,
            "Nothing proposes candidates; turn on clustering, subspaces or slow.",
        )
        require(
            self.subject == "language" or not self.atlas.enabled,
            "atlas.folder needs model.name, set to the atlas's own model.",
        )

    def uses(self, method: str) -> bool:
        """Whether a proposing method's section turns it on. Unset, it is on for text."""
        enabled = getattr(self, method).enabled
        return self.subject == "language" if enabled is None else enabled

    @property
    def method_count(self) -> int:
        return sum(map(self.uses, ("clustering", "subspaces", "slow", "atlas")))

    @property
    def needs_sae(self) -> bool:
        """An SAE is trained only for clusters. A pretrained one also describes subspaces."""
        return self.clustering.enabled or self.sae.is_pretrained

    @property
    def subject(self) -> Literal["process", "language", "arrays"]:
        if self.process.components:
            return "process"
        return "language" if self.model.name else "arrays"


CONFIG = GeometryConfig
