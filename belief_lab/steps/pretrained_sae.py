"""Fetch or import a pretrained SAE, and check that it was made for the model and site."""

from dataclasses import dataclass
from typing import Any

from belief_lab.errors import require
from belief_lab.language import sae_registry, saes
from belief_lab.language.models import pinned
from belief_lab.language.sae_layouts import locate
from belief_lab.language.sae_registry import Entry
from belief_lab.language.saes import Sae
from belief_lab.language.sizes import read_sizes
from belief_lab.runs.folder import Run
from belief_lab.runs.stages import Job, Source, stage
from belief_lab.steps.source_settings import ModelSettings, SaeSettings


def check_sae(origin: saes.SaeOrigin, source: Source, model: ModelSettings) -> None:
    origin.check(source, model.hook, read_sizes(pinned(source)).width, model.copy_of)


@dataclass(frozen=True)
class Adapting:
    """What an SAE's own files cannot tell."""

    input_scale: float | None
    can_centre: bool
    """TransformerLens centres only a model with LayerNorm, whatever it is asked."""

    def export(self, sae: Any, out: Sae) -> None:
        if self.input_scale:
            require(
                sae.cfg.normalize_activations == "expected_average_only_in",
                "This SAE needs no sae.input_scale; unset it.",
            )
            sae.fold_activation_norm_scaling_factor(self.input_scale)
        if not self.can_centre:
            sae.cfg.metadata[saes.PROCESSING] = None
        saes.export_sae(sae, out)


def pretrained_sae(
    run: Run, source: Source, model: ModelSettings, settings: SaeSettings, label: str = "sae"
) -> Sae:
    adapting = Adapting(settings.input_scale, read_sizes(pinned(source)).has_layer_norm)
    if settings.path:
        origin, file = saes.read_origin(settings.path), saes.sae_source(settings.path)
        check_sae(origin, source, model)
        entry = sae_registry.downloaded_to(locate(settings.path)[1].parent)
        importing = import_sae.named(label)
        return run.stage(importing, file=file, origin=origin, entry=entry, adapting=adapting)
    sae = run.stage(
        download_sae.named(label),
        release=str(settings.release),
        sae_id=str(settings.id),
        revision=settings.revision,
        adapting=adapting,
    )
    check_sae(saes.read_origin(sae.path), source, model)
    if revision := sae.config["revision"]:
        run.revisions[sae.config["repository"]] = revision
    return sae


@stage("pretrained_sae", seeded=False)
def download_sae(
    job: Job, out: Sae, *, release: str, sae_id: str, revision: str | None, adapting: Adapting
) -> None:
    adapting.export(saes.fetch_sae(release, sae_id, revision), out)


@stage("imported_sae", seeded=False)
def import_sae(
    job: Job,
    out: Sae,
    *,
    file: Source,
    origin: saes.SaeOrigin,
    entry: Entry | None,
    adapting: Adapting,
) -> None:
    """`origin` is in the key because some layouts take it from their folders' names."""
    adapting.export(saes.load_sae(file.location, entry=entry), out)
