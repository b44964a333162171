"""What the search and the tests will need, known before any model loads."""

from belief_lab.errors import require
from belief_lab.runs.limits import GB, Plan
from belief_lab.steps.costs import LIBRARIES, model_sizes, plan_model, plan_work
from belief_lab.studies.geometry.durations import work_of
from belief_lab.studies.geometry.maths.k_subspaces import STORED_ROWS
from belief_lab.studies.geometry.settings import GeometryConfig
from belief_lab.studies.geometry.stages.banks import bank_bytes
from belief_lab.studies.geometry.stages.targets import RANDOM_DIRECTIONS


def search_bytes(config: GeometryConfig, width: int) -> float:
    """The AANet search's peak: the libraries, and one bank of clusters of twice the mean size."""
    latents = config.sae.width
    size = min(width, 2 * latents // min(config.clustering.clusters, default=latents))
    return LIBRARIES + bank_bytes(config.aanet, size)


def with_analysis(base: Plan, config: GeometryConfig, width: int) -> Plan:
    """The plan for reading the rows, followed by the search, the tests and steering."""
    clusters, latents = config.clustering.clusters, config.sae.width
    require(
        max(clusters, default=0) <= latents or config.sae.is_pretrained,
        f"clustering.clusters is {clusters}, more than the SAE's {latents} latents.",
    )
    fitted = min(sum(clusters), config.tests.candidates) if config.tests.screen else sum(clusters)
    networks = 2 * fitted * (config.aanet.max_vertices - 1) * config.aanet.restarts
    bank = search_bytes(config, width)
    clustering = 4 * latents * (3 * width + (latents if latents <= STORED_ROWS else 2048))
    tested = 2 * config.tests.candidates * config.method_count
    rows = tested * min(config.data.tokens, 2 * config.tests.rows)
    outputs = min(rows, config.data.tokens) * 4 * (width + RANDOM_DIRECTIONS)
    line = (
        f"Search: {sum(clusters):,} clusters and as many nulls. They take {networks:,} AANets, in"
        f" banks of up to {config.aanet.bank_size:,}, within about {bank / GB:.1f} GB."
    )
    lines = [line] if clusters and not config.confirm.run else []
    disk = outputs + rows * 4 * (2 * RANDOM_DIRECTIONS + config.tests.targets)
    work = work_of(config, base.tokens or config.data.tokens)
    plan = base.then(Plan(lines, LIBRARIES + clustering, disk, work=work))
    plan = plan.then(plan_work(config.trainer, bank - LIBRARIES))
    return plan.then(_steering(config)) if config.model.name and config.steering.enabled else plan


def _steering(config: GeometryConfig) -> Plan:
    """The cache holds a batch of continuations, and about half as many prompts that they share."""
    steering, sizes = config.steering, model_sizes(config.model)[0]
    prompt = min(steering.context or config.data.context, config.data.context)
    cached = 3 * steering.batch_size * (prompt + steering.tokens) // 2
    return plan_model(sizes, config.trainer, prompt, config.model.gpus, cached)
