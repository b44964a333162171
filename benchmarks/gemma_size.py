"""The `gemma2_9b` study's parts at their real shapes, on random weights.

python -m benchmarks.gemma_size idle     the work beside the model's, on any machine
python -m benchmarks.gemma_size passes   the model's own, on a GPU with 80 GB
"""

import argparse
import gc
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
import torch
from scipy.sparse import csr_array
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModelForCausalLM, Gemma2Config, PreTrainedTokenizerFast

import belief_lab
from belief_lab.datamodules.rows import RowIndex, Rows
from belief_lab.language.generation import generate
from belief_lab.language.models import open_model
from belief_lab.language.sites import Site
from belief_lab.runs.limits import GB
from belief_lab.stats.splits import Split
from belief_lab.studies.geometry.maths.candidates import Cluster
from belief_lab.studies.geometry.maths.k_subspaces import Directions, k_subspaces
from belief_lab.studies.geometry.samples import fill_pools

LAYERS, WIDTH, VOCABULARY, CONTEXT = 42, 3584, 256_000, 256
LATENTS, ACTIVE, CLUSTERS, SHARDS, SHARD_ROWS = 16_384, 68, (512, 768), 916, 32_768
SHARE = {
    "data.tokens": 300_000,
    "data.dense_tokens": 2 * SHARD_ROWS,
    "clustering.clusters": [count // 10 for count in CLUSTERS],
    "sae.width": LATENTS // 10,
    "aanet.steps": 1,
    "aanet.bank_size": 256,
    "tests.candidates": 1,
    "steering.enabled": False,
    "trainer.accelerator": "cpu",
}
"""A tenth of the clusters, with enough tokens to give each a cloud of its real size."""
SCALES = {
    "tokens": 100,
    "independent_subspaces": 1,
    "slow_subspaces": 4,
    "aanet_search": 10,
    "aanet_refit": 13,
    "tests": 13,
    "dynamics": 13,
    "contexts": 13,
    "prompts": 13,
}
"""The stages that leave the GPU idle, and how many times their share the real study has."""


def random_gemma(dtype: torch.dtype, **sizes: int) -> Any:
    torch.manual_seed(0)
    config = Gemma2Config(hidden_size=WIDTH, **sizes)
    return AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


def word_tokenizer(vocabulary: int) -> Any:
    words = ["<pad>", "<eos>", "<bos>", *(f"w{number}" for number in range(3, vocabulary))]
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<pad>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    special = {"pad_token": "<pad>", "eos_token": "<eos>", "bos_token": "<bos>"}
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special)


def zipf_tokens(texts: int, length: int, vocabulary: int) -> np.ndarray:
    shares = np.random.default_rng(0).random((texts, length))
    return (3 * (vocabulary / 3) ** shares).astype(int)


@contextmanager
def timed(name: str, seconds: dict[str, float]) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[name] = time.perf_counter() - start
    print(f"{name}: {seconds[name]:.2f} s", flush=True)


def passes() -> None:
    """All 42 blocks: reading one shard as far as the site, and writing one batch."""
    tokens = zipf_tokens(SHARD_ROWS // CONTEXT, CONTEXT, VOCABULARY)
    prompts, marked = list(tokens[:8, : CONTEXT // 2]), np.ones(tokens.shape, bool)
    for dtype in (torch.float32, torch.bfloat16):
        with torch.device("cuda"):
            network = random_gemma(
                dtype,
                vocab_size=VOCABULARY,
                num_hidden_layers=LAYERS,
                intermediate_size=4 * WIDTH,
                num_attention_heads=16,
                num_key_value_heads=8,
            )
        model = open_model(network, word_tokenizer(VOCABULARY))
        generate(model, prompts[:2], 2)
        torch.cuda.reset_peak_memory_stats()
        with timed(f"{dtype}, {tokens.size:,} tokens to block 20", {}):
            for _, [stream] in model.scan(tokens, [Site(20)], marked):
                stream.sum().item()
        with timed(f"{dtype}, 64 continuations of 50 tokens, from 8 prompts", {}):
            generate(model, prompts, 50, of=np.arange(64) // 8)
        print(f"{dtype}, peak: {torch.cuda.max_memory_allocated() / GB:.1f} GB")
        del model, network
        gc.collect()
        torch.cuda.empty_cache()


def idle() -> None:
    seconds = _thin_study() | _whole_sae()
    for name, own in (seconds | {"All": sum(seconds.values())}).items():
        print(f"| {name} | {own / 60:.1f} min |")


def _thin_study() -> dict[str, float]:
    """A model of Gemma's width with almost no weights. Its depth adds nothing to the idle time."""
    vocabulary, heads = 4000, {"num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 16}
    network = random_gemma(
        torch.float32, vocab_size=vocabulary, num_hidden_layers=1, intermediate_size=16, **heads
    )
    tokens = zipf_tokens(cast(int, SHARE["data.tokens"]) // 500, 510, vocabulary)
    texts = [" ".join(f"w{token}" for token in row) for row in tokens.tolist()]
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "corpus.jsonl").write_text("\n".join(map(json.dumps, texts)))
        network.save_pretrained(folder / "model")
        word_tokenizer(vocabulary).save_pretrained(folder / "model")
        _save_sae(folder / "params.npz", network, tokens[:32, :CONTEXT])
        inputs = {
            "model.name": folder / "model",
            "model.site": str(Site(0)),
            "data.path": folder / "corpus.jsonl",
            "sae.path": folder / "params.npz",
            "output_dir": folder / "run",
        }
        timings = belief_lab.open_run(belief_lab.run("gemma2_9b", SHARE | inputs)).results[
            "timings"
        ]
    return {stage: scale * timings[stage] for stage, scale in SCALES.items()}


def _decoder(latents: int) -> np.ndarray:
    """Unit rows that lie near subspaces of rank 4, with 21 in each."""
    rng = np.random.default_rng(0)
    decoder = rng.standard_normal((latents, WIDTH), np.float32)
    for rows in np.array_split(rng.permutation(latents), latents // 21):
        decoder[rows] += rng.normal(size=(len(rows), 4)) @ rng.normal(size=(4, WIDTH)) / 2
    return decoder / np.linalg.norm(decoder, axis=1, keepdims=True)


def _save_sae(file: Path, network: Any, tokens: np.ndarray) -> None:
    """Each latent fires as often as the average one of the real SAE."""
    [stream] = open_model(network, word_tokenizer(network.config.vocab_size)).read(
        tokens, [Site(0)]
    )
    stream, decoder = stream.flatten(0, 1), _decoder(LATENTS // 10)
    inputs = stream.numpy() @ decoder.T
    np.savez(
        file,
        W_enc=decoder.T,
        W_dec=decoder,
        b_enc=-inputs.mean(0),
        b_dec=stream.mean(0).numpy(),
        threshold=np.quantile(inputs - inputs.mean(0), 1 - ACTIVE / LATENTS, axis=0),
    )


def _whole_sae() -> dict[str, float]:
    """The two steps that grow faster than in proportion, with all 16,384 latents."""
    decoder, rng, seconds = _decoder(LATENTS), np.random.default_rng(0), dict[str, float]()
    with timed("k_subspaces", seconds):
        directions = Directions(decoder)
        kept = directions.distinct()
        labels = [k_subspaces(directions, kept, count, rounds=20).labels for count in CLUSTERS]
    clusters = {
        f"{number} {cluster}": Cluster(decoder[:0], np.flatnonzero(own == cluster))
        for number, own in enumerate([*labels, *map(rng.permutation, labels)])
        for cluster in np.unique(own)
    }
    row = np.arange(SHARD_ROWS, dtype=np.int32)
    places = row.repeat(ACTIVE), rng.integers(LATENTS, size=SHARD_ROWS * ACTIVE, dtype=np.int32)
    latents = csr_array((np.ones(len(places[0]), np.float32), places), (SHARD_ROWS, LATENTS))
    index = RowIndex(row, row, row, row, row, row, split=row // CONTEXT % len(Split))
    rows = SimpleNamespace(
        shards=range(SHARDS // 10), index=lambda _: index, sparse=lambda _: latents
    )
    with timed("drawing rows", seconds):
        fill_pools(cast(Rows, rows), clusters, {Split.FIT: 10_000, Split.SELECT: 10_000}, seed=0)
    return seconds | {"drawing rows": 10 * seconds["drawing rows"]}


def main() -> None:
    parts = {part.__name__: part for part in (idle, passes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()


if __name__ == "__main__":
    main()
