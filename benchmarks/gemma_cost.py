"""The `gemma2_9b` study's cost, stage by stage: `python -m benchmarks.gemma_cost`.

It is computed from the config and the model's shapes, and nothing is run. A multiplication and an
addition are two operations, and training a weight on a row costs six.
"""

import argparse
from itertools import pairwise

from belief_lab.studies import load_config
from belief_lab.studies.geometry.settings import GeometryConfig

LAYERS, WIDTH, INNER, QUERIES, KEYS, VOCABULARY = 42, 3584, 14_336, 4096, 2048, 256_000
METHODS, VERTICES, HELD_OUT_SHARE = 3, 3, 0.55


def operations(config: GeometryConfig) -> dict[str, float]:
    data, aanet, steering, latents = config.data, config.aanet, config.steering, config.sae.width
    block = 2 * (2 * WIDTH * (QUERIES + KEYS) + 3 * WIDTH * INNER) + 2 * QUERIES * data.context
    whole, logits = LAYERS * block, 2 * WIDTH * VOCABULARY
    clusters, tested = 2 * sum(config.clustering.clusters), 2 * METHODS * config.tests.candidates
    inputs = 2 * latents * len(config.clustering.clusters) / clusters
    weights = 2 * sum(a * b for a, b in pairwise([inputs, *aanet.hidden, aanet.max_vertices]))
    networks = clusters * (aanet.max_vertices - 1) * aanet.restarts + tested * aanet.final_restarts
    rows = tested * 2 * config.tests.rows
    reread = min(rows * data.context / 2, HELD_OUT_SHARE * data.tokens)
    cells = len(steering.types) * len(steering.scales) * len(steering.moves)
    texts = VERTICES * (
        config.judge.examples + steering.prompts * (2 + (VERTICES - 1) * (cells + 2))
    )
    written = (data.context / 2 + steering.tokens) * whole + steering.tokens * logits
    return {
        "Reading the corpus as far as the site": data.tokens * config.model.hook.depth * block,
        "Encoding it with the SAE": data.tokens * 2 * WIDTH * latents,
        "Clustering the decoder": 2 * latents**2 * WIDTH,
        "Slow states": data.dense_tokens * 4 * WIDTH**2,
        f"{networks:,} AANets": networks * aanet.steps * aanet.batch_size * 6 * weights,
        "Targets for the tested rows, at most": reread * whole + rows * logits,
        "`helps`, at most": tested * 2 * config.verdict.edited_tokens * (whole + logits),
        "Steering, at most": METHODS * (steering.candidates + steering.nulls) * texts * written,
    }


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    config = load_config("gemma2_9b")
    assert isinstance(config, GeometryConfig)
    found = operations(config)
    for name, count in (found | {"All": sum(found.values())}).items():
        print(f"| {name} | {count / 1e15:,.3g} |")


if __name__ == "__main__":
    main()
