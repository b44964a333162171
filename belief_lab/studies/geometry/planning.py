"""What the search and the tests will need, known before any model loads."""

from belief_lab.errors import require
from belief_lab.geometry.k_subspaces import STORED_ROWS
from belief_lab.runs.limits import GB, Plan
from belief_lab.steps.banks import bank_bytes
from belief_lab.studies.geometry.settings import GeometryConfig
from belief_lab.studies.geometry.targets import RANDOM_DIRECTIONS


def search_bytes(config: GeometryConfig, width: int) -> float:
    """The AANet search's peak: the libraries, and one bank of clusters of twice the mean size."""
    latents = config.sae.width
    size = min(width, 2 * latents // min(config.clustering.clusters, default=latents))
    return 1.5 * GB + bank_bytes(config.aanet, size)


def with_analysis(base: Plan, config: GeometryConfig, width: int) -> Plan:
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
        [*base.lines, *[line] * (bool(clusters) and not config.confirm.run)],
        max(base.memory, bank, 1.5 * GB + clustering),
        base.disk + outputs + rows * 4 * (2 * RANDOM_DIRECTIONS + config.tests.targets),
        base.gpu_memory and max(base.gpu_memory, bank),
    )
