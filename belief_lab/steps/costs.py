"""What a run on a language model will read and cost, known without loading the model."""

from belief_lab.datamodules.survey import survey
from belief_lab.errors import require
from belief_lab.language.models import UnreachableError, model_source
from belief_lab.language.saes import read_claims
from belief_lab.language.sizes import Sizes, read_sizes
from belief_lab.runs.limits import GB, Plan
from belief_lab.settings.sources import ModelSettings, Sources

LARGE_MODEL = 2e9


def plan_language(config: Sources) -> Plan:
    """Check the corpus, the model's config and a stored SAE, and estimate the cost."""
    model, data, sae = config.model, config.data, config.sae
    lines, tokens = survey(data)
    sizes, stated = model_sizes(model)
    model.hook.check(sizes.layers)
    require(
        sizes.context is None or data.context <= sizes.context,
        f"data.context is {data.context}; the model reads {sizes.context} tokens at most.",
    )
    latents = sae.width
    if sae.path:
        claims = read_claims(sae.path)
        claims.check(model_source(str(model.name)), model.hook, sizes.width, model.copy_of)
        latents = claims.latents
    lines += [
        f"Model: about {sizes.parameters / 1e6:,.1f} million weights, width {sizes.width:,},"
        f" read at {model.site}."
        + (" Its config could not be fetched, so these are the stated sizes." if stated else ""),
        f"SAE: {latents:,} latents, "
        + ("pretrained." if sae.is_pretrained else f"{sae.architecture}, trained here."),
    ]
    if large := sizes.parameters > LARGE_MODEL:
        lines.append("The estimates assume that a model of this size runs in bf16, as on a GPU.")
    sae_bytes = 8 * sizes.width * latents
    dense = min(tokens, data.dense_tokens + data.shard_tokens) if sae.is_pretrained else tokens
    shard = 16 * sizes.width * min(tokens, data.shard_tokens)
    working = 2 * sae_bytes if sae.is_pretrained else 6 * sae_bytes + 24 * sae.batch_size * latents
    on_gpu = 2 * sizes.parameters / model.gpus
    return Plan(
        lines,
        memory=1.5 * GB + (2 if large else 4) * sizes.parameters + working + shard,
        disk=4 * sizes.width * dense + (8 * sae.k + 48) * tokens + 5 * sae_bytes,
        gpu_memory=1.15 * on_gpu + working + GB,
    )


def model_sizes(model: ModelSettings) -> tuple[Sizes, bool]:
    """The model's sizes, and whether they are only those that the settings state."""
    require(model.name, "model.name is unset; name a hub model or a folder.")
    name = str(model.name)
    try:
        return read_sizes(name), False
    except UnreachableError:
        if not (model.stated_width and model.stated_parameters):
            raise
        return Sizes(model.stated_width, model.stated_parameters), True
