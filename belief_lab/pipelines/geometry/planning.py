"""What a geometry run will read and need, known before any model loads."""

from dataclasses import replace

import numpy as np

from belief_lab.datamodules.cluster_file import LAYOUT, read_cluster
from belief_lab.errors import require
from belief_lab.geometry.controls import LEAST_DOCUMENTS
from belief_lab.geometry.k_subspaces import STORED_ROWS
from belief_lab.pipelines.geometry.bank import bank_bytes
from belief_lab.pipelines.geometry.confirmation import Earlier
from belief_lab.pipelines.geometry.estimates import model_sizes, plan_language
from belief_lab.pipelines.geometry.targets import RANDOM_DIRECTIONS
from belief_lab.pipelines.geometry.toy import SCORED_SEQUENCES
from belief_lab.runs.limits import GB, Plan
from belief_lab.settings.geometry import GeometryConfig
from belief_lab.stats.splits import Split, assign_splits


def plan(config: GeometryConfig) -> Plan:
    earlier = Earlier.open(config) if config.confirm.run else None
    if config.subject == "arrays":
        return _plan_arrays(config)
    if config.subject == "process":
        base, width = _plan_process(config), config.transformer.width
    else:
        base = plan_language(config.model, config.data, config.sae)
        width = model_sizes(config.model)[0].width
    whole = _with_analysis(base, config, width)
    if earlier:
        ids = ", ".join(entry["id"] for entry in earlier.entries)
        return replace(whole, lines=[*base.lines, f"Confirming, frozen: {ids}."])
    return whole


def search_bytes(config: GeometryConfig, width: int) -> float:
    """The AANet search's peak: the libraries, and one bank of clusters of twice the mean size."""
    latents = config.sae.width
    size = min(width, 2 * latents // min(config.clustering.clusters, default=latents))
    return 1.5 * GB + bank_bytes(config.aanet, size)


def _plan_arrays(config: GeometryConfig) -> Plan:
    require(config.data.path, f"Set --data.path to an .npz file with {LAYOUT}.")
    given = read_cluster(str(config.data.path))
    (rows, latents), documents = given.latents.shape, given.groups.max() + 1
    tested = np.count_nonzero(assign_splits(np.arange(documents), config.seed) == Split.TEST)
    lines = [
        f"Read {rows:,} rows in {documents:,} groups: {latents:,} latents of width"
        f" {given.decoder.shape[1]:,}, and {given.targets.shape[1]:,} targets."
    ]
    if given.tokens is None:
        lines.append("Without `tokens` the contextual control cannot run, so there is no verdict.")
    if tested < LEAST_DOCUMENTS:
        lines.append(f"{tested} groups fall in the test split; a verdict needs {LEAST_DOCUMENTS}.")
    size = 3 * given.latents.nbytes + given.targets.nbytes + given.decoder.nbytes
    return Plan(lines, GB + 3 * size + bank_bytes(config.aanet, latents, candidates=1), 2 * size)


def _plan_process(config: GeometryConfig) -> Plan:
    process, net, data = config.process.build(), config.transformer, config.data
    sequences = data.tokens // data.context
    require(
        int(config.model.site.split(".")[1]) < net.layers,
        f"model.site is {config.model.site}, and the transformer has {net.layers} blocks, from 0.",
    )
    require(
        sequences >= 20, f"data.tokens gives {sequences} sequences; raise it to give 20 or more."
    )
    require(
        net.batch_size >= config.trainer.devices * config.trainer.num_nodes,
        f"transformer.batch_size is {net.batch_size}; give each device a sequence or more.",
    )
    block = net.width * (4 * net.width + 2 * net.mlp_width)
    weights = net.layers * block + net.width * (2 * process.vocabulary + data.context)
    per_token = net.layers * (16 * net.width + 2 * net.mlp_width + 3 * net.heads * data.context)
    batch = max(net.batch_size, SCORED_SEQUENCES) * data.context
    line = (
        f"Process: {', '.join(process.components)}, with {process.vocabulary:,} tokens;"
        f" {sequences:,} sequences of {data.context} are analysed."
    )
    sae = 48 * net.width * config.sae.width + 24 * config.sae.batch_size * config.sae.width
    return Plan(
        [line],
        memory=1.5 * GB + 20 * weights + 4 * batch * (per_token + 8 * process.vocabulary) + sae,
        disk=2 * data.tokens * (4 * net.width + 8 * config.sae.k + 48) + 24 * weights + sae,
    )


def _with_analysis(base: Plan, config: GeometryConfig, width: int) -> Plan:
    """Stages run one after another, so memory is that of the largest, and disk adds up."""
    clusters, latents = config.clustering.clusters, config.sae.width
    require(
        max(clusters, default=0) <= latents or config.sae.is_pretrained,
        f"clustering.clusters is {clusters}, more than the SAE's {latents} latents.",
    )
    networks = 2 * sum(clusters) * (config.aanet.max_vertices - 1) * config.aanet.restarts
    bank = search_bytes(config, width)
    clustering = 4 * latents * (3 * width + (latents if latents <= STORED_ROWS else 2048))
    tested = 2 * config.tests.candidates * (bool(clusters) + config.subspaces.enabled)
    rows = tested * min(config.data.tokens, 2 * config.tests.rows)
    outputs = min(rows, config.data.tokens) * 4 * (width + RANDOM_DIRECTIONS)
    line = (
        f"Search: {sum(clusters):,} clusters and as many nulls, so {networks:,} AANets, in banks of"
        f" up to {config.aanet.bank_size:,}, within about {bank / GB:.1f} GB."
    )
    return Plan(
        [*base.lines, *[line] * bool(clusters)],
        max(base.memory, bank, 1.5 * GB + clustering),
        base.disk + outputs + rows * 4 * (2 * RANDOM_DIRECTIONS + config.tests.targets),
        base.gpu_memory and max(base.gpu_memory, bank),
    )
