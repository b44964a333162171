"""From token chunks to rows with SAE latents: train an SAE or take a pretrained one."""

import shutil
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from belief_lab.datamodules.rows import Rows, Tokens
from belief_lab.errors import require
from belief_lab.language import sae_registry, saes
from belief_lab.language.models import ModelSource, pinned
from belief_lab.language.sae_layouts import CONFIG, WEIGHTS, locate
from belief_lab.language.sae_registry import Entry
from belief_lab.language.saes import Decoder, Normalising, Sae
from belief_lab.language.sites import Site
from belief_lab.language.sizes import read_sizes
from belief_lab.runs import console
from belief_lab.runs.folder import Run
from belief_lab.runs.stages import Job, Source, derive_seed, stage
from belief_lab.settings.sources import ModelSettings, SaeSettings, SaeTraining, Sources
from belief_lab.steps.activations import encode_rows, extract
from belief_lab.studies.geometry.stages.health import Health, measure_health


@dataclass(frozen=True)
class Dictionary:
    rows: Rows
    sae: Sae
    health: Health


def read_rows(
    run: Run, source: ModelSource, tokens: Tokens, config: Sources, prefix: str = ""
) -> Dictionary:
    """`prefix` tells apart the stages of a second model in one run."""
    site, settings, notes = config.model.hook, config.sae, []
    if settings.is_pretrained:
        sae = pretrained_sae(run, source, config.model, settings, f"{prefix}sae")
        rows = reread_rows(run, source, tokens, config, sae, prefix)
        claims = saes.read_claims(settings.path or sae.path)
        if not (claims.model and claims.site):
            notes = ["The SAE does not name both its model and its site, so that was not checked."]
    else:
        reading, training = extract.named(f"{prefix}activations"), train_sae.named(f"{prefix}sae")
        rows = Rows(tokens, run.stage(reading, source=source, tokens=tokens, site=site))
        sae = run.stage(training, rows=rows, settings=settings.training, source=source, site=site)
        latents = run.stage(encode_rows.named(f"{prefix}latents"), rows=rows, sae=sae)
        rows = replace(rows, latents=latents)
    measuring = measure_health.named(f"{prefix}sae_health")
    health = run.stage(measuring, source=source, rows=rows, sae=sae, site=site).health.read()
    health = replace(health, warnings=health.warnings + notes)
    console.say(
        f"{prefix.replace('_', ' ')}SAE: {health.variance_explained:.1%} of held-out variance at"
        f" L0 {health.l0:.1f}; {health.rows:,} rows, leaving out {health.bos_rows:,} BOS and"
        f" {health.huge_norm_rows:,} of huge norm.",
        *[f"data.skip_tokens leaves out {health.skipped_rows or 0:,} more."]
        * bool(config.data.skip_tokens),
        *(f"Warning: {warning}" for warning in health.warnings),
    )
    if Normalising.of(sae.config).kind != "none":
        sae = run.stage(scale_decoder.named(f"{prefix}scaled_sae"), rows=rows, sae=sae)
    return Dictionary(rows, sae, health)


def reread_rows(
    run: Run, source: ModelSource, tokens: Tokens, config: Sources, sae: Sae, prefix: str = ""
) -> Rows:
    """Rows and latents under a frozen SAE."""
    _check(saes.read_claims(sae.path), source, config.model)
    site, dense = config.model.hook, config.data.dense_tokens
    reading = extract.named(f"{prefix}activations")
    found = run.stage(reading, source=source, tokens=tokens, site=site, sae=sae, dense_tokens=dense)
    return Rows(tokens, found)


def _check(claims: saes.Claims, source: Source, model: ModelSettings) -> None:
    claims.check(source, model.hook, read_sizes(pinned(source)).width, model.copy_of)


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
        claims, file = saes.read_claims(settings.path), saes.sae_source(settings.path)
        _check(claims, source, model)
        entry = sae_registry.downloaded_to(locate(settings.path)[1].parent)
        importing = import_sae.named(label)
        return run.stage(importing, file=file, claims=claims, entry=entry, adapting=adapting)
    sae = run.stage(
        download_sae.named(label),
        release=str(settings.release),
        sae_id=str(settings.id),
        revision=settings.revision,
        adapting=adapting,
    )
    _check(saes.read_claims(sae.path), source, model)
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
    claims: saes.Claims,
    entry: Entry | None,
    adapting: Adapting,
) -> None:
    """`claims` are in the key because some layouts take them from their folders' names."""
    adapting.export(saes.load_sae(file.location, entry=entry), out)


@stage("scaled_sae", seeded=False)
def scale_decoder(job: Job, out: Sae, *, rows: Rows, sae: Sae) -> None:
    """An SAE that rescales each row decodes in units of its own. Steering needs the stream's."""
    typical = np.median(Normalising.of(sae.config).measure(rows.dense(0))[1])
    weights = sae.decoder.read()
    out.decoder.write(Decoder(typical * weights.decoder, typical * weights.bias))
    for name in (CONFIG, WEIGHTS):
        shutil.copyfile(sae.path / name, out.path / name)


@stage("sae", parallel="ddp")
def train_sae(
    job: Job, out: Sae, *, rows: Rows, settings: SaeTraining, source: Source, site: Site
) -> None:
    import torch

    from belief_lab.datamodules.activations import ActivationData
    from belief_lab.modules.sae import SaeModule
    from belief_lab.runs.training import fit

    require(
        settings.batch_size >= job.world_size,
        f"sae.batch_size is {settings.batch_size}; set it to {job.world_size} or more.",
    )
    data = ActivationData(rows, settings.batch_size, job.seed)
    module = SaeModule(inputs=data.width, **asdict(settings))
    module.start_from(data.examples(settings.width), derive_seed(job.seed, "sae"))
    every = max(50, settings.steps // 6)
    fit(job, module, data, steps=settings.steps, validate_every=every, full_precision=True)
    if job.rank == 0:
        metadata = {
            "model_name": source.location,
            "model_fingerprint": source.fingerprint,
            "hook_name": str(site),
            "prepend_bos": rows.tokens.summary.read().bos,
        }
        sae = module.for_raw_inputs(torch.from_numpy(data.mean), data.scale, metadata)
        saes.export_sae(sae, out)
