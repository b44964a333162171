"""The atlas's config."""

from dataclasses import field

from pydantic import Field

from belief_lab.errors import require
from belief_lab.language.sites import Site
from belief_lab.settings.common import Config, section
from belief_lab.settings.corpus import DataSettings, check_name


@section
class AtlasModel:
    """The language model, and where it is read."""

    name: str | None = None
    """A hub name, which may end in @REVISION, or a folder."""
    sites: list[str] = Field(default=[])
    """The TransformerLens hooks that are searched; every block's output if empty."""
    gpus: int = Field(default=1, ge=1)
    """GPUs over which each process spreads the model's layers."""

    def __post_init__(self) -> None:
        check_name("model.name", self.name, "a hub model or a folder")
        for site in self.sites:
            Site.parse(site, "A site of model.sites")

    def hooks(self, layers: int) -> list[Site]:
        """In the order in which a pass reaches them."""
        named = {Site.parse(site) for site in self.sites} or map(Site, range(layers))
        hooks = sorted(named, key=lambda site: (site.depth, site.block))
        hooks[-1].check(layers, "A site of model.sites")
        return hooks


@section
class SearchSettings:
    """How much text each step holds in memory."""

    tokens: int = Field(default=45_000, ge=1000)
    """The search holds so many at every site. Any more only refine the readers that it finds."""
    test_tokens: int = Field(default=40_000, ge=1000)
    """Held-out groups are taken until they have so many, or 30% of the text."""


@section
class VerdictSettings:
    """The margin that each claim's interval must lie above."""

    least_carried: float = Field(default=0.1, ge=0, lt=1)
    """Of `carried`. It and the next two are shares of squared error."""
    least_updated: float = Field(default=0.05, ge=0, lt=1)
    """Of `updated`."""
    least_lasting: float = Field(default=0.01, ge=0, lt=1)
    """Of `lasting`."""
    least_used: float = Field(default=1.0, ge=0)
    """Of `used`: a swap's harm over a random direction's. √(2 / width) is added to it."""
    swapped_tokens: int = Field(default=8000, ge=100)
    """Held-out tokens on which the harm of swaps is measured."""

    def margins(self, width: int) -> dict[str, float]:
        """Directions differ in their harm by chance, the more so the narrower the stream."""
        return {
            "carried": self.least_carried,
            "updated": self.least_updated,
            "lasting": self.least_lasting,
            "used": self.least_used + (2 / width) ** 0.5,
        }


@section
class ConfirmSettings:
    """Test an earlier atlas's states, frozen, on another corpus."""

    run: str | None = None
    """The earlier run's folder, or one that `Atlas.save` wrote."""


@section
class AtlasConfig(Config):
    """The states that a model keeps, at every layer."""

    pipeline: str = "atlas"
    model: AtlasModel = field(default_factory=AtlasModel)
    data: DataSettings = field(default_factory=DataSettings)
    search: SearchSettings = field(default_factory=SearchSettings)
    verdict: VerdictSettings = field(default_factory=VerdictSettings)
    confirm: ConfirmSettings = field(default_factory=ConfirmSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.confirm.run != "", "confirm.run is empty; name an atlas's folder.")
        require(self.data.context >= 16, f"data.context is {self.data.context}; set 16 or more.")


CONFIG = AtlasConfig
