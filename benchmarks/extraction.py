"""GPT-2's block 6 to disk, against a full `run_with_cache`. Neither side's loading is timed.

`filtered_ratio` is against a pass that caches the one hook, but still runs to the logits.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from transformer_lens.model_bridge import TransformerBridge

from belief_lab.datamodules.rows import Activations, Chunks
from belief_lab.language.models import load_model, model_source, start_token
from belief_lab.language.reader import Model
from belief_lab.language.sites import Site
from belief_lab.runs.stages import Job
from belief_lab.steps.activations import read_shard

MODEL, SITE = "openai-community/gpt2", "blocks.6.hook_resid_post"
CHUNKS, CONTEXT, BATCH = 24, 128, 8


def ours(model: Model, tokens: np.ndarray, folder: Path) -> None:
    count, out = np.arange(len(tokens)), Activations(folder)
    chunks = Chunks(tokens, np.full(len(tokens), CONTEXT), count, count % 3)
    activations, index = read_shard(model, chunks, Site.parse(SITE), 0, True)
    out.dense(0).write(activations)
    out.index(0).write(index)


@torch.no_grad()
def cached_pass(
    bridge: TransformerBridge, tokens: np.ndarray, file: Path, names: str | None
) -> None:
    parts = [
        bridge.run_with_cache(batch, names_filter=names)[1][SITE][:, 1:].flatten(0, 1)
        for batch in torch.from_numpy(tokens).split(BATCH)
    ]
    np.save(file, torch.cat(parts).numpy())


def measure() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = load_model(model_source(MODEL), Job())
        bridge = TransformerBridge.boot_transformers(MODEL, device="cpu").eval()
        tokens = np.random.default_rng(0).integers(50_000, size=(CHUNKS, CONTEXT))
        tokens[:, 0] = start_token(model.tokenizer)
        cached_pass(bridge, tokens[:1], folder / "warm.npy", None)
        ours(model, tokens[:1], folder)
        times = [time.perf_counter()]
        ours(model, tokens, folder)
        times.append(time.perf_counter())
        for names in (None, SITE):
            cached_pass(bridge, tokens, folder / "baseline.npy", names)
            times.append(time.perf_counter())
        found = Activations(folder).dense(0).read()
        np.testing.assert_allclose(found, np.load(folder / "baseline.npy"), atol=1e-3)
    seconds, full, filtered = np.diff(times).tolist()
    return {
        "ratio": full / seconds,
        "seconds": seconds,
        "baseline_seconds": full,
        "filtered_ratio": filtered / seconds,
    }
