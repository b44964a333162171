"""What a run on a language model will read and cost, known without loading the model."""

from pathlib import Path

from belief_lab.datamodules.survey import survey
from belief_lab.errors import require
from belief_lab.language import sae_registry
from belief_lab.language.hub import UnreachableError
from belief_lab.language.loaded import BATCH_TOKENS
from belief_lab.language.models import model_source
from belief_lab.language.saes import read_origin
from belief_lab.language.sizes import Sizes, read_sizes
from belief_lab.runs.durations import Work
from belief_lab.runs.limits import GB, Plan
from belief_lab.runs.stages import Source
from belief_lab.settings.common import Config, TrainerSettings
from belief_lab.settings.process import TransformerSettings
from belief_lab.steps.source_settings import ModelSettings, Sources

LIBRARIES, CUDA_LIBRARIES, CUDA_CONTEXT = 1.3 * GB, 2.5 * GB, GB
"""What each process holds before any work."""
LOGIT_ROWS = 512


def plan_language(config: Sources) -> Plan:
    """Check the corpus, the model's config and a pretrained SAE, and estimate the cost."""
    model, data, sae = config.model, config.data, config.sae
    trainer = config.trainer if isinstance(config, Config) else TrainerSettings()
    lines, tokens = survey(data)
    sizes, stated = model_sizes(model)
    require(sizes.is_decoder, f"{model.name} is not a causal language model; name one that is.")
    model.hook.check(sizes.layers)
    require(
        sizes.context is None or data.context <= sizes.context,
        f"data.context is {data.context}; the model reads {sizes.context} tokens at most.",
    )
    latents = _check_sae(config, sizes) or sae.width
    lines += [
        f"Model: about {sizes.parameters / 1e6:,.1f} million weights, width {sizes.width:,},"
        f" read at {model.site}."
        + (" Its config could not be fetched, so these are the stated sizes." if stated else ""),
        f"SAE: {latents:,} latents, "
        + ("pretrained." if sae.is_pretrained else f"{sae.architecture}, trained here."),
    ]
    sae_bytes = 8 * sizes.width * latents
    dense = min(tokens, data.dense_tokens + data.shard_tokens) if sae.is_pretrained else tokens
    disk = 4 * sizes.width * dense + (8 * sae.k + 48) * tokens + 5 * sae_bytes
    shard = 16 * sizes.width * min(tokens, data.shard_tokens)
    sampled = 0 if data.path or data.dataset else 64 * data.context
    encoder = 2 * sae_bytes if sae.is_pretrained else 0
    reading = plan_model(sizes, trainer, data.context, model.gpus, sampled, encoder, shard)
    training = 0 if sae.is_pretrained else 6 * sae_bytes + 24 * sae.batch_size * latents
    return reading.then(Plan(lines, 0, disk, tokens=tokens)).then(
        plan_work(trainer, training, shard)
    )


def _check_sae(config: Sources, sizes: Sizes) -> int | None:
    """Its number of latents, where its files are here."""
    model, sae, name = config.model, config.sae, str(config.model.name)
    if sae.path:
        origin = read_origin(sae.path)
        origin.check(model_source(name), model.hook, sizes.width, model.copy_of)
        return origin.latents
    if sae.release and (entry := sae_registry.named(sae.release, str(sae.id))):
        source = Source(str(Path(name).expanduser()).partition("@")[0], "")
        entry.origin.check(source, model.hook, sizes.width, model.copy_of)
    return None


def value_bytes(trainer: TrainerSettings) -> int:
    """The size of one of a model's weights or activations."""
    return 2 if trainer.precision == "bf16-mixed" else 4


def plan_model(
    sizes: Sizes,
    trainer: TrainerSettings,
    context: int,
    gpus: int = 1,
    cached: int = 0,
    beside: float = 0,
    host: float = 0,
) -> Plan:
    """The memory of a stage that runs the model, with so many tokens in its KV cache.

    `beside` is bytes that lie on the model's device, and `host` bytes that lie in main memory.
    """

    size = value_bytes(trainer)

    def needs(device: str) -> tuple[float, float, float]:
        batch = max(context, BATCH_TOKENS[device])
        passing = batch * (24 * size * sizes.width + 12 * sizes.heads * context)
        logits = 12 * LOGIT_ROWS * sizes.vocabulary
        return size * sizes.parameters, size * sizes.cached * cached, max(passing, logits) + beside

    weights, cache, working = needs("cuda")
    on_cpu = plan_work(trainer, sum(needs("cpu")), host)
    # Unless the model is spread, its weights pass through main memory on their way to the GPU.
    passing = weights if gpus == 1 else 0
    on_gpu = plan_work(trainer, (weights + cache) / gpus + working, host + passing)
    return Plan([], on_cpu.memory, 0, on_gpu.gpu_memory, on_gpu.host_memory)


def plan_work(trainer: TrainerSettings, device: float, host: float = 0) -> Plan:
    """The memory of a stage whose every process holds so many bytes on its device and beside it."""
    processes, starter = (
        trainer.devices,
        LIBRARIES if trainer.devices * trainer.num_nodes > 1 else 0,
    )
    return Plan(
        [],
        memory=starter + processes * (LIBRARIES + device + host),
        disk=0,
        gpu_memory=CUDA_CONTEXT + 1.1 * device,  # the allocator keeps some in reserve
        host_memory=starter + processes * (CUDA_LIBRARIES + host),
    )


def toy_sizes(net: TransformerSettings, vocabulary: int) -> Sizes:
    weights = net.layers * net.width * (4 * net.width + 2 * net.mlp_width) + net.width * vocabulary
    return Sizes(net.width, weights, net.layers, vocabulary=vocabulary, heads=net.heads)


def toy_training(net: TransformerSettings, sizes: Sizes, context: int) -> Work:
    """A step costs three passes, and the exact targets are computed on the host."""
    tokens = net.steps * net.batch_size * context
    passing = sizes.operations(net.layers) + sizes.logit_operations
    return Work(model=3 * tokens * passing, calls=4 * net.steps * net.layers, host=1e-5 * tokens)


def model_sizes(model: ModelSettings) -> tuple[Sizes, bool]:
    """The model's sizes, and whether they follow only from those that the settings state."""
    require(model.name, "model.name is unset; name a hub model or a folder.")
    try:
        return read_sizes(str(model.name)), False
    except UnreachableError:
        if not (model.stated_width and model.stated_parameters):
            raise
        return Sizes.typical(model.stated_width, model.stated_parameters), True
