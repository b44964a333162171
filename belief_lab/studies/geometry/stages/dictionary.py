"""From token chunks to rows with SAE latents: train an SAE or take a pretrained one."""

import shutil
from dataclasses import asdict, dataclass, replace

import numpy as np

from belief_lab.datamodules.rows import Rows, Tokens
from belief_lab.errors import require
from belief_lab.language import saes
from belief_lab.language.models import ModelSource
from belief_lab.language.sae_layouts import CONFIG, WEIGHTS
from belief_lab.language.saes import Decoder, Normalising, Sae
from belief_lab.language.sites import Site
from belief_lab.runs import console
from belief_lab.runs.folder import Run
from belief_lab.runs.stages import Job, Source, derive_seed, stage
from belief_lab.steps.pretrained_sae import check_sae, pretrained_sae
from belief_lab.steps.source_settings import SaeTraining, Sources
from belief_lab.studies.geometry.stages.activations import encode_rows, extract
from belief_lab.studies.geometry.stages.health import Health, measure_health


@dataclass(frozen=True)
class Dictionary:
    rows: Rows
    sae: Sae
    health: Health


def read_stream(
    run: Run, source: ModelSource, tokens: Tokens, site: Site, prefix: str = ""
) -> Rows:
    """Rows without latents."""
    reading = extract.named(f"{prefix}activations")
    return Rows(tokens, run.stage(reading, source=source, tokens=tokens, site=site))


def read_rows(
    run: Run, source: ModelSource, tokens: Tokens, config: Sources, prefix: str = ""
) -> Dictionary:
    """`prefix` tells apart the stages of a second model in one run."""
    site, settings, notes = config.model.hook, config.sae, []
    if settings.is_pretrained:
        sae = pretrained_sae(run, source, config.model, settings, f"{prefix}sae")
        rows = reread_rows(run, source, tokens, config, sae, prefix)
        origin = saes.read_origin(settings.path or sae.path)
        if not (origin.model and origin.site):
            notes = ["The SAE does not name both its model and its site, so that was not checked."]
    else:
        rows, training = (
            read_stream(run, source, tokens, site, prefix),
            train_sae.named(f"{prefix}sae"),
        )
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
    )
    if config.data.skip_tokens:
        console.say(f"data.skip_tokens leaves out {health.skipped_rows or 0:,} more.")
    for warning in health.warnings:
        console.say(f"Warning: {warning}")
    if Normalising.of(sae.config).kind != "none":
        sae = run.stage(scale_decoder.named(f"{prefix}scaled_sae"), rows=rows, sae=sae)
    return Dictionary(rows, sae, health)


def reread_rows(
    run: Run, source: ModelSource, tokens: Tokens, config: Sources, sae: Sae, prefix: str = ""
) -> Rows:
    """Rows and latents under a frozen SAE."""
    check_sae(saes.read_origin(sae.path), source, config.model)
    site, dense = config.model.hook, config.data.dense_tokens
    reading = extract.named(f"{prefix}activations")
    found = run.stage(reading, source=source, tokens=tokens, site=site, sae=sae, dense_tokens=dense)
    return Rows(tokens, found)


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
