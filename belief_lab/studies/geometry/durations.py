"""The work of each stage that takes time, for `--dry_run`.

It assumes that each method fills its quota of candidates and nulls, each with three vertices.
The host's seconds were measured on one core of a Xeon.
"""

from itertools import pairwise
from math import ceil

from belief_lab.language.sizes import Sizes
from belief_lab.runs.durations import CORE_OPERATIONS, Work
from belief_lab.runs.threads import MOST_PROCESSES, MOST_THREADS
from belief_lab.steps.costs import model_sizes, toy_sizes, toy_training
from belief_lab.studies.geometry.methods import METHODS
from belief_lab.studies.geometry.settings import GeometryConfig

VERTICES, HELD_OUT_SHARE = 3, 0.55
SMALL_PRODUCTS = 3
"""How many times as long an operation takes in a narrow layer or a small batch."""


def work_of(config: GeometryConfig, tokens: int) -> dict[str, Work]:
    stages: dict[str, Work] = {}
    if config.subject == "language":
        sizes = model_sizes(config.model)[0]
        stages["tokens"] = Work(host=1e-5 * tokens)
    else:
        sizes = toy_sizes(config.transformer, config.process.build().vocabulary)
        stages["transformer"] = toy_training(config.transformer, sizes, config.data.context)
    tested = 2 * config.tests.candidates * config.method_count
    stages["activations"] = Work(model=tokens * sizes.operations(config.model.hook.depth))
    if not config.confirm.run:
        stages |= _proposing(config, sizes.width, tokens) | _searching(config, tested, tokens)
    stages |= _testing(config, sizes, tested, tokens)
    if config.subject == "language" and config.steering.enabled:
        stages["steering"] = _steering(config, sizes)
    return stages


def _proposing(config: GeometryConfig, width: int, tokens: int) -> dict[str, Work]:
    def on_host(operations: float) -> Work:
        return Work(host=operations / CORE_OPERATIONS, threads=MOST_THREADS)

    sae, stages = config.sae, {}
    dense = min(tokens, config.data.dense_tokens) if sae.is_pretrained else tokens
    if config.needs_sae:
        if not sae.is_pretrained:
            training = 4 * sae.steps * sae.batch_size * width * sae.width
            stages["sae"] = Work(training=training, calls=3 * sae.steps)
        stages["latents"] = Work(training=2 * tokens * width * sae.width, host=3e-6 * tokens)
        stages["k_subspaces"] = on_host(sae.width**2 * (2 * width + 2000))
    if config.uses("subspaces"):
        rows = min(dense, config.subspaces.rows)
        stages["independent_subspaces"] = on_host(rows * (10 * width**2 + 2e7) + 40 * width**3)
    if config.uses("slow"):
        stages["slow_subspaces"] = on_host(4 * dense * width**2 + 20 * width**3)
    return stages


def _searching(config: GeometryConfig, tested: int, tokens: int) -> dict[str, Work]:
    aanet, clusters, stages = config.aanet, 2 * sum(config.clustering.clusters), {}
    fitted = tested if config.tests.screen else tested + clusters
    if config.tests.screen:
        stages["screen"] = Work(host=0.2 * (clusters + tested), threads=MOST_THREADS)
    inputs = config.sae.width // min(config.clustering.clusters, default=config.sae.width) + 8
    weights = 2 * sum(a * b for a, b in pairwise([inputs, *aanet.hidden, aanet.max_vertices]))
    for name, clouds, each in (
        ("aanet_search", fitted, (aanet.max_vertices - 1) * aanet.restarts),
        ("aanet_refit", tested, aanet.final_restarts),
    ):
        rows = clouds * each * aanet.steps * aanet.batch_size
        stages[name] = Work(
            training=SMALL_PRODUCTS * 6 * weights * rows,
            calls=4 * aanet.steps * ceil(clouds * each / aanet.bank_size),
            host=clouds * (6e-5 * aanet.rows + 5e-9 * tokens),
            threads=min(MOST_PROCESSES, max(1, clouds // 8)),
        )
    return stages


def _testing(config: GeometryConfig, sizes: Sizes, tested: int, tokens: int) -> dict[str, Work]:
    held_out, later = HELD_OUT_SHARE * tokens, sizes.blocks - config.model.hook.depth
    rows = min(tested * 2 * config.tests.rows, held_out)
    is_stored = not config.sae.is_pretrained or tokens <= config.data.dense_tokens
    reread = min(rows * config.data.context / 2, held_out)
    passing = reread * sizes.operations(later if is_stored else sizes.blocks)
    edited = tested // 2 * 2 * min(config.verdict.edited_tokens, held_out) / VERTICES
    return {
        "outputs": Work(model=passing, training=rows * sizes.logit_operations),
        "tests": Work(host=tested * 2e-4 * min(config.tests.rows, held_out), threads=MOST_THREADS),
        "dynamics": Work(
            host=tested * 6e-5 * min(config.verdict.rows, tokens), threads=MOST_THREADS
        ),
        "swaps": Work(
            model=edited * sizes.operations(later), training=edited * sizes.logit_operations
        ),
    }


def _steering(config: GeometryConfig, sizes: Sizes) -> Work:
    steering = config.steering
    steered = (steering.candidates + steering.nulls) * len(METHODS)
    cells = len(steering.types) * len(steering.scales) * len(steering.moves)
    pairs = VERTICES * (VERTICES - 1) * steering.prompts
    prompts = VERTICES * (config.judge.examples + 2 * steering.prompts)
    texts = prompts + (cells + 4) * min(pairs, steering.trials or pairs)
    read = prompts * min(steering.context or config.data.context, config.data.context) / 2
    written = texts * steering.tokens
    return Work(
        model=steered * (read + 2 * written) * sizes.operations(sizes.blocks),
        training=steered * written * sizes.logit_operations,
        calls=steered * ceil(texts / steering.batch_size) * steering.tokens * sizes.blocks,
        host=steered * texts * 0.01,
        threads=MOST_THREADS,
    )
