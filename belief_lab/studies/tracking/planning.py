"""Check the input and estimate a run's cost, before any model loads."""

from dataclasses import replace

from belief_lab.language.cursor import PIECE
from belief_lab.language.sizes import read_sizes
from belief_lab.runs.durations import CORE_OPERATIONS, Work
from belief_lab.runs.limits import Plan
from belief_lab.steps.costs import plan_work, toy_training, value_bytes
from belief_lab.studies.tracking.labels.source import LabelledSource
from belief_lab.studies.tracking.reading import SHARD_ROWS
from belief_lab.studies.tracking.settings import TrackingConfig
from belief_lab.studies.tracking.sources import BeliefSource, ProcessSource, PromptSource
from belief_lab.studies.tracking.texts import CACHED_TOKENS

SOURCES = {"process": ProcessSource, "prompts": PromptSource, "labelled": LabelledSource}
HEAD_WIDTH = 64


def open_source(config: TrackingConfig) -> BeliefSource:
    return SOURCES[config.kind](config)


def plan(config: TrackingConfig) -> Plan:
    source = open_source(config)
    width, layers, sites = source.sizes.width, source.sizes.layers or 1, len(source.sites)
    rows, context = min(source.tokens, config.probes.rows), source.context
    weights = source.sizes.parameters
    if source.writer:
        weights = max(weights, read_sizes(source.writer.source.location).parameters)
    size, gpus = value_bytes(config.trainer), config.model.gpus
    cache = 2 * size * layers * width * max(CACHED_TOKENS, 2 * context)
    attention = 12 * PIECE * context * max(1, width // HEAD_WIDTH)
    shard = 8 * sites * width * (SHARD_ROWS + rows // source.count)
    joined = min(sites * width, config.probes.joined_width)
    probing = 16 * rows * max(width, joined) + 48 * max(width, joined) ** 2
    if config.kind == "labelled":  # each text is padded to the longest
        texts = 200 * source.tokens + 40 * source.count * source.length
        probing += 160 * rows * len(source.states)
    else:
        texts = source.tokens * (32 + 24 * (len(source.states) + len(source.alphabet or ())))
    layered = size * weights + cache
    if not source.model:
        net = config.transformer
        per_token = layers * (16 * width + 2 * net.mlp_width + 3 * net.heads * context)
        layered += 4 * max(net.batch_size * context, CACHED_TOKENS) * per_token
    readings = 2 + len(source.checkpoints)
    probed = f"Probing {sites} sites of width {width:,} at {rows:,} positions."
    on_cpu = plan_work(config.trainer, layered + attention, texts + shard)
    # Unless the model is spread, its weights pass through main memory on their way to the GPU.
    passing = size * weights if gpus == 1 else 0
    on_gpu = plan_work(config.trainer, layered / gpus + attention, texts + shard + passing)
    reading = replace(
        on_gpu,
        lines=[*source.lines, *source.groups, probed],
        memory=on_cpu.memory,
        work=_work(config, source, rows, readings),
        disk=readings * 4 * rows * sites * (width + 2 * len(source.states)) + 2 * weights + texts,
    )
    return reading.then(plan_work(config.trainer, device=0, host=texts + probing))


def _work(
    config: TrackingConfig, source: BeliefSource, rows: int, readings: int
) -> dict[str, Work]:
    sizes, trials, stages = source.sizes, config.patching.trials, {}
    passing, windows = sizes.operations(sizes.blocks), config.patching.windows
    if not source.model:
        stages["transformer"] = toy_training(config.transformer, sizes, source.context)
    if source.writer:
        written = source.tokens * len(source.states)
        stages["texts"] = Work(model=2 * written * (passing + sizes.logit_operations))
    probing = readings * len(source.sites) * (4 * rows * sizes.width**2 + 20 * sizes.width**3)
    edited = trials * (2 * len(windows) + 5) * max(windows)
    return stages | {
        "streams": Work(model=readings * source.tokens * passing),
        "probes and rivals": Work(host=5 + probing / CORE_OPERATIONS + 1e-3 * rows, threads=2),
        "patching": Work(
            model=(edited + source.tokens / 3) * passing, calls=2 * trials * sizes.blocks
        ),
    }
