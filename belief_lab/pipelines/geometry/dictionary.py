"""From token chunks to rows with SAE latents: train an SAE or take a pretrained one."""

from dataclasses import asdict, dataclass
from typing import Any

from belief_lab.datamodules.rows import Rows
from belief_lab.errors import require
from belief_lab.language import saes
from belief_lab.language.sizes import read_sizes
from belief_lab.pipelines.geometry.extraction import encode_rows, extract
from belief_lab.pipelines.geometry.health import health_warnings, measure_health
from belief_lab.runs import console
from belief_lab.runs.folder import Run
from belief_lab.runs.stages import Job, Source, Stage, derive_seed, stage
from belief_lab.settings.sources import DataSettings, ModelSettings, SaeSettings, SaeTraining


@dataclass(frozen=True)
class Dictionary:
    rows: Rows
    sae: Stage
    """sae-lens's files, and decoder.safetensors: latents @ decoder + bias is the reconstruction."""
    health: dict[str, Any]


def read_rows(
    run: Run,
    source: Source,
    tokens: Stage,
    model: ModelSettings,
    data: DataSettings,
    sae: SaeSettings,
    label: str = "",
) -> Dictionary:
    reading = {"source": source, "site": model.site, "gpus": model.gpus}
    notes = []
    if sae.is_pretrained:
        stored = _pretrained(run, source, model, sae, _named(label, "sae"))
        frozen = Source(str(stored.path), stored.key)
        rows = reread_rows(run, source, tokens, model, data, frozen, label)
        claims = saes.read_claims(sae.path or stored.path)
        if not (claims.model and claims.site):
            notes = ["The SAE does not name both its model and its site, so that was not checked."]
    else:
        activations = run.stage(extract, _named(label, "activations"), tokens=tokens, **reading)
        dense = Rows(tokens, activations)
        training = {"rows": dense, "settings": sae.training, "source": source, "site": model.site}
        stored = run.stage(train_sae, _named(label, "sae"), **training)
        latents = run.stage(encode_rows, _named(label, "latents"), rows=dense, sae=stored)
        rows = Rows(tokens, activations, latents)
    measured = run.stage(
        measure_health, _named(label, "sae_health"), rows=rows, sae=stored, **reading
    )
    health = measured.json("health")
    health["warnings"] = health_warnings(health) + notes
    console.say(
        f"{_named(label, 'SAE')}: {health['variance_explained']:.1%} of held-out variance at L0"
        f" {health['l0']:.1f}; {health['rows']:,} rows, leaving out {health['bos_rows']:,} BOS and"
        f" {health['huge_norm_rows']:,} of huge norm.",
        *(f"Warning: {warning}" for warning in health["warnings"]),
    )
    return Dictionary(rows, stored, health)


def reread_rows(
    run: Run,
    source: Source,
    tokens: Stage,
    model: ModelSettings,
    data: DataSettings,
    sae_folder: Source,
    label: str = "",
) -> Rows:
    """Rows and latents under a frozen SAE, given as the folder of a `sae` stage."""
    _check(saes.read_claims(sae_folder.location), source, model)
    activations = run.stage(
        extract,
        _named(label, "activations"),
        source=source,
        tokens=tokens,
        site=model.site,
        gpus=model.gpus,
        sae=sae_folder,
        dense_tokens=data.dense_tokens,
    )
    return Rows(tokens, activations)


def _named(label: str, name: str) -> str:
    return f"{label.rstrip('_ ')}_{name}" if label else name


def _check(claims: saes.Claims, source: Source, model: ModelSettings) -> None:
    claims.check(source, model.site, read_sizes(source.location).width, model.copy_of)


def _pretrained(
    run: Run, source: Source, model: ModelSettings, sae: SaeSettings, label: str
) -> Stage:
    if not sae.path:
        return run.stage(download_sae, label, release=sae.release, sae_id=sae.id)
    claims = saes.read_claims(sae.path)
    _check(claims, source, model)
    return run.stage(import_sae, label, file=saes.sae_source(sae.path), claims=claims)


@stage("pretrained_sae", version=1, seeded=False)
def download_sae(job: Job, *, release: str, sae_id: str) -> None:
    saes.export_sae(saes.fetch_sae(release, sae_id), job.path)


@stage("imported_sae", version=1, seeded=False)
def import_sae(job: Job, *, file: Source, claims: saes.Claims) -> None:
    """`claims` are in the key because a GemmaScope file takes them from its folders' names."""
    saes.export_sae(saes.load_sae(file.location), job.path)


@stage("sae", version=1, parallel="ddp")
def train_sae(job: Job, *, rows: Rows, settings: SaeTraining, source: Source, site: str) -> None:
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
            "hook_name": site,
            "prepend_bos": rows.tokens.json("summary")["bos"],
        }
        sae = module.for_raw_inputs(torch.from_numpy(data.mean), data.scale, metadata)
        saes.export_sae(sae, job.path)
