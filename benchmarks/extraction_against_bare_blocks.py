"""GPT-2's block 6 to disk, against the Hugging Face model cut after that block, storing nothing.

Neither side's loading is timed. They take turns, and each one's fastest turn counts.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel

from belief_lab.datamodules.rows import Activations, Chunks
from belief_lab.language.models import load_model, model_source, start_token
from belief_lab.language.reader import Model
from belief_lab.language.sites import Site
from belief_lab.runs.stages import Job
from belief_lab.studies.geometry.stages.activations import read_shard

MODEL, BLOCK = "openai-community/gpt2", 6
CHUNKS, CONTEXT, BATCH, TURNS = 24, 128, 8, 3


def ours(model: Model, tokens: np.ndarray, out: Activations) -> None:
    count = np.arange(len(tokens))
    chunks = Chunks(tokens, np.full(len(tokens), CONTEXT), count, count % 3)
    activations, index = read_shard(model, chunks, Site(BLOCK), 0, True)
    out.dense(0).write(activations.numpy())
    out.index(0).write(index)


@torch.inference_mode()
def bare_blocks(bare: torch.nn.Module, tokens: np.ndarray) -> list[torch.Tensor]:
    batches = torch.from_numpy(tokens).split(BATCH)
    return [bare(batch, use_cache=False).last_hidden_state for batch in batches]


def measure() -> dict[str, float]:
    model, bare = load_model(model_source(MODEL), Job()), AutoModel.from_pretrained(MODEL).eval()
    bare.h, bare.ln_f = bare.h[: BLOCK + 1], torch.nn.Identity()
    tokens = np.random.default_rng(0).integers(50_000, size=(CHUNKS, CONTEXT))
    tokens[:, 0], times = start_token(model.tokenizer), []
    with tempfile.TemporaryDirectory() as folder:
        out = Activations(Path(folder))
        for _ in range(TURNS):
            start = time.perf_counter()
            ours(model, tokens, out)
            middle = time.perf_counter()
            expected = bare_blocks(bare, tokens)
            times.append([middle - start, time.perf_counter() - middle])
        difference = np.abs(out.dense(0).read() - torch.cat(expected)[:, 1:].flatten(0, 1).numpy())
    if difference.max() > 1e-3:
        raise AssertionError(f"The activations differ by up to {difference.max()}.")
    seconds, baseline = np.min(times, 0).tolist()
    return {
        "ratio": baseline / seconds,
        "seconds": seconds,
        "baseline_seconds": baseline,
        "largest_difference": float(difference.max()),
    }
