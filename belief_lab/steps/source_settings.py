"""Settings for what is studied: the model, its data and its SAE."""

from dataclasses import field, fields

from pydantic import Field

from belief_lab.errors import require
from belief_lab.language.sites import Site
from belief_lab.modules.sae_kinds import SAE_KINDS
from belief_lab.settings.common import section
from belief_lab.settings.corpus import DataSettings, check_name


@section
class ModelSettings:
    """The language model, and where it is read."""

    name: str | None = None
    """A hub name, which may end in @REVISION, or a folder. Unset for a process or arrays."""
    site: str = "blocks.1.hook_resid_post"
    """The TransformerLens hook that is read and steered."""
    gpus: int = Field(default=1, ge=1)
    """GPUs over which each process spreads the model's layers."""
    copy_of: str | None = None
    """The hub model that a folder holds, where a pretrained SAE names one."""
    stated_width: int | None = Field(default=None, ge=1)
    """The residual width, for estimates when the model's own config cannot be fetched."""
    stated_parameters: int | None = Field(default=None, ge=1)
    """The number of weights, for the same estimates."""

    def __post_init__(self) -> None:
        check_name("model.name", self.name, "a hub model or a folder")
        Site.parse(self.site, "model.site")

    @property
    def hook(self) -> Site:
        return Site.parse(self.site)


@section
class SaeTraining:
    """An SAE that is trained here."""

    architecture: str = "topk"
    """The kind that is trained: topk, batchtopk, matryoshka, jumprelu or l1."""
    width: int = 512
    """Latents."""
    k: int = Field(default=12, ge=1)
    """Active latents in each row for topk; on average for batchtopk, matryoshka and jumprelu."""
    penalty: float = Field(default=1.0, ge=0)
    """The weight of an L1 or JumpReLU SAE's sparsity loss."""
    steps: int = Field(default=1500, ge=1)
    """Training steps."""
    batch_size: int = Field(default=512, ge=2)
    """Rows in a step, over all devices."""
    learning_rate: float = Field(default=4e-3, ge=1e-8)
    """Adam's peak rate, on inputs whose entries have unit variance."""

    def __post_init__(self) -> None:
        require(self.width >= self.k, f"sae.width is {self.width}; set it to {self.k} or more.")
        require(
            self.architecture in SAE_KINDS,
            f"sae.architecture is {self.architecture!r}; name one of {', '.join(SAE_KINDS)}.",
        )


@section
class SaeSettings(SaeTraining):
    """The sparse autoencoder. For a pretrained one, `width` and `k` serve only for estimates."""

    path: str | None = None
    """A pretrained SAE's folder: sae-lens, sparsify or GemmaScope. It overrides `release`."""
    release: str | None = None
    """A pretrained SAE's sae-lens release, or its hub repository."""
    id: str | None = None
    """Its id within that release, or its folder in that repository."""
    revision: str | None = None
    """The branch, tag or commit of its repository."""
    input_scale: float | None = Field(default=None, gt=0)
    """The factor on its inputs in training, where its files say only that there was one."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_name("sae.path", self.path, "a folder or a params.npz")
        require(self.path != "", "sae.path is empty; name a sae-lens folder or a params.npz.")
        require(
            self.path or bool(self.release) == bool(self.id),
            "sae.release and sae.id name a pretrained SAE together; set both or neither.",
        )

    @property
    def is_pretrained(self) -> bool:
        return bool(self.path or self.release)

    @property
    def training(self) -> SaeTraining:
        return SaeTraining(**{f.name: getattr(self, f.name) for f in fields(SaeTraining)})


@section
class Sources:
    """The sections of a config that say what is read."""

    model: ModelSettings = field(default_factory=ModelSettings)
    data: DataSettings = field(default_factory=DataSettings)
    sae: SaeSettings = field(default_factory=SaeSettings)
