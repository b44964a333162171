"""Check the input and estimate a run's cost, before any model loads."""

from belief_lab.language.cursor import PIECE
from belief_lab.language.sizes import read_sizes
from belief_lab.runs.limits import GB, Plan
from belief_lab.studies.tracking.labelled import LabelledSource
from belief_lab.studies.tracking.reading import SHARD_ROWS
from belief_lab.studies.tracking.settings import TrackingConfig
from belief_lab.studies.tracking.sources import ProcessSource, PromptSource, Source
from belief_lab.studies.tracking.texts import CACHED_TOKENS

SOURCES = {"process": ProcessSource, "prompts": PromptSource, "labelled": LabelledSource}
LIBRARIES, HEAD_WIDTH = 1.2 * GB, 64


def open_source(config: TrackingConfig) -> Source:
    return SOURCES[config.kind](config)


def plan(config: TrackingConfig) -> Plan:
    source = open_source(config)
    width, layers, sites = source.sizes.width, source.sizes.layers or 1, len(source.sites)
    rows, context = min(source.tokens, config.probes.rows), config.data.context
    weights = source.sizes.parameters
    if source.writer:
        weights = max(weights, read_sizes(source.writer.source.location).parameters)
    cache = 8 * layers * width * max(CACHED_TOKENS, 2 * context)
    attention = 12 * PIECE * context * max(1, width // HEAD_WIDTH)
    shard = 8 * sites * width * (SHARD_ROWS + rows // source.count)
    joined = min(sites * width, config.probes.joined_width)
    probing = 16 * rows * max(width, joined) + 48 * max(width, joined) ** 2
    texts = source.tokens * (32 + 24 * (len(source.states) + len(source.alphabet or ())))
    running = 4 * weights + cache + attention + shard
    if not source.model:
        net = config.transformer
        per_token = layers * (16 * width + 2 * net.mlp_width + 3 * net.heads * context)
        running += 4 * max(net.batch_size * context, CACHED_TOKENS) * per_token
    readings = 2 + len(source.checkpoints)
    return Plan(
        [*source.lines, f"Probing {sites} sites of width {width:,} at {rows:,} positions."],
        memory=config.trainer.devices * (LIBRARIES + texts + max(running, probing)),
        disk=readings * 4 * rows * sites * (width + 2 * len(source.states)) + 2 * weights + texts,
        gpu_memory=2 * weights + (cache + attention) / 2 + GB if source.model else None,
    )
