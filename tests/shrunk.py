"""Sizes and paths that make each packaged config run in seconds."""

from belief_lab.settings.parse import as_arguments
from tests import tiny_models

ANALYSIS = {
    "clustering.clusters": [3],
    "subspaces.max_dimension": 4,
    "subspaces.rows": 1000,
    "aanet.steps": 40,
    "aanet.max_vertices": 4,
    "aanet.batch_size": 32,
    "aanet.rows": 200,
    "aanet.restarts": 1,
    "aanet.final_restarts": 2,
    "aanet.bank_size": 12,
    "tests.rows": 400,
    "tests.candidates": 1,
    "verdict.resamples": 100,
    "sae.width": 32,
    "sae.k": 4,
    "sae.steps": 40,
    "sae.batch_size": 64,
    "data.tokens": 4000,
    "data.shard_tokens": 1500,
}
TOY = ANALYSIS | {
    "transformer.layers": 2,
    "transformer.width": 16,
    "transformer.heads": 2,
    "transformer.mlp_width": 32,
    "transformer.steps": 40,
    "transformer.warmup_steps": 4,
    "transformer.batch_size": 16,
}
SPECTRUM = {
    "splits.count": 2,
    "probes.permutations": 4,
    "mlp.epochs": 2,
    "layers.splits": 2,
    "steering.prompts": 4,
    "umap.enabled": False,
}
ATLAS = {"data.tokens": 10_000, "data.context": 24, "verdict.swapped_tokens": 200}
TRACKING = {"data.documents": 20, "data.context": 12, "patching.trials": 12}
TRACKED_TOY = TRACKING | {n: v for n, v in TOY.items() if n.startswith("transformer.")}
TRACKED_TOY |= {"training.checkpoints": 2}
WORDS = ["the", "house", "mind", "her"]
"""Single tokens of the tiny models."""


def tracking(config, model):
    """Settings for a tracking config, with a tiny `model` in the place of any that it names."""
    if not config.model.name:
        return TRACKED_TOY
    own = {"model.name": model, "data.words": WORDS, "prompts.writer": None}
    return TRACKING | own | ({"data.documents": 80} if config.kind == "labelled" else {})


def language(folder, save_model):
    """Settings for a tiny model and corpus, which are written to `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "corpus.txt").write_text("\n\n".join(tiny_models.tiny_documents(200)))
    return ANALYSIS | {
        "model.name": save_model(folder / "model"),
        "model.site": "blocks.1.hook_resid_post",
        "data.path": folder / "corpus.txt",
        "data.context": 24,
        "judge.encoder": tiny_models.save_qwen2(folder / "encoder"),
        "judge.examples": 4,
        "steering.candidates": 1,
        "steering.nulls": 1,
        "steering.prompts": 3,
        "steering.tokens": 3,
        "steering.sustain": 1,
        "steering.trials": 6,
    }


def arguments(*settings):
    return [argument for each in settings for argument in as_arguments(each)]


def findings(results):
    """All but how long a run took and what it found in its cache."""
    return {key: value for key, value in results.items() if key not in ("timings", "stages")}


def rebuilt(results):
    return [name for name, stage in results["stages"].items() if not stage["cached"]]
