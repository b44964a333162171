"""The `gemma2_9b` study's parts at their real shapes, on random weights. It needs a large GPU.

    python -m benchmarks.gemma_size [passes] [study] [whole_sae]

`passes` times the model itself. The other two bound the time for which the GPU is idle.
"""

import argparse
import gc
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
from belief_lab.language.miniature import save_miniature
from belief_lab.language.models import open_model
from belief_lab.language.sites import Site
from belief_lab.runs.limits import GB
from belief_lab.stats.splits import Split
from belief_lab.studies.geometry.maths.candidates import Cluster
from belief_lab.studies.geometry.maths.k_subspaces import Directions, k_subspaces
from belief_lab.studies.geometry.samples import fill_pools

LAYERS, WIDTH, VOCABULARY, CONTEXT = 42, 3584, 256_000, 256
LATENTS, ACTIVE, CLUSTERS, SHARDS, SHARD_ROWS = 16_384, 68, (512, 768), 916, 32_768
DEVICE = "cuda"
TENTH = {
    "data.tokens": 3_000_000,
    "data.dense_tokens": SHARD_ROWS,
    "clustering.clusters": [count // 10 for count in CLUSTERS],
    "tests.candidates": 1,
    "steering.candidates": 1,
    "steering.nulls": 1,
}


def random_gemma(layers: int, dtype: torch.dtype) -> Any:
    config = Gemma2Config(
        vocab_size=VOCABULARY,
        hidden_size=WIDTH,
        intermediate_size=4 * WIDTH,
        num_hidden_layers=layers,
        num_attention_heads=16,
        num_key_value_heads=8,
    )
    torch.manual_seed(0)
    with torch.device(DEVICE):
        return AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


def word_tokenizer() -> Any:
    words = ["<pad>", "<eos>", "<bos>", *(f"w{number}" for number in range(3, VOCABULARY))]
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<pad>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    special = {"pad_token": "<pad>", "eos_token": "<eos>", "bos_token": "<bos>"}
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special)


def zipf_tokens(texts: int, length: int) -> np.ndarray:
    shares = np.random.default_rng(0).random((texts, length))
    return (3 * (VOCABULARY / 3) ** shares).astype(int)


@contextmanager
def timed(name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"{name}: {time.perf_counter() - start:.2f} s", flush=True)


def passes() -> None:
    """All 42 blocks: reading one shard as far as the site, and writing one batch."""
    tokens, tokenizer = zipf_tokens(SHARD_ROWS // CONTEXT, CONTEXT), word_tokenizer()
    for dtype in (torch.float32, torch.bfloat16):
        model = open_model(random_gemma(LAYERS, dtype), tokenizer)
        prompts, marked = list(tokens[:64, : CONTEXT // 2]), np.ones(tokens.shape, bool)
        generate(model, prompts[:2], 2)
        torch.cuda.reset_peak_memory_stats()
        with timed(f"{dtype}, {tokens.size:,} tokens to block 20"):
            for _, [stream] in model.scan(tokens, [Site(20)], marked):
                stream.sum().item()
        with timed(f"{dtype}, 64 continuations of 50 tokens, from 8 prompts"):
            generate(model, prompts, 50, of=np.arange(64) // 8)
        print(f"{dtype}, peak: {torch.cuda.max_memory_allocated() / GB:.1f} GB")
        del model
        gc.collect()
        torch.cuda.empty_cache()


def study() -> None:
    """A tenth of the tokens, latents, clusters and candidates, in a model of two blocks.

    So few blocks take little time, and depth adds nothing to the work beside the model's.
    """
    with TemporaryDirectory() as name:
        folder, network = Path(name), random_gemma(2, torch.bfloat16)
        tokens = zipf_tokens(cast(int, TENTH["data.tokens"]) // 500, 510)
        texts = [" ".join(f"w{token}" for token in row) for row in tokens.tolist()]
        (folder / "corpus.jsonl").write_text("\n".join(f'{{"text": "{text}"}}' for text in texts))
        network.save_pretrained(folder / "model")
        word_tokenizer().save_pretrained(folder / "model")
        save_miniature(folder / "judge", texts[:50])
        _save_sae(folder / "params.npz", network, tokens[:64, :CONTEXT])
        del network
        settings = {
            "model.name": folder / "model",
            "model.site": str(Site(0)),
            "data.path": folder / "corpus.jsonl",
            "sae.path": folder / "params.npz",
            "judge.encoder": folder / "judge",
            "trainer.precision": "bf16-mixed",
            "output_dir": folder / "run",
        }
        with timed("The whole study"):
            belief_lab.run("gemma2_9b", TENTH | settings)


def _decoder(latents: int) -> np.ndarray:
    """Unit rows that lie near subspaces of rank 4, with 21 in each."""
    rng = np.random.default_rng(0)
    decoder = rng.standard_normal((latents, WIDTH), np.float32)
    for rows in np.array_split(rng.permutation(latents), latents // 21):
        decoder[rows] += rng.normal(size=(len(rows), 4)) @ rng.normal(size=(4, WIDTH)) / 2
    return decoder / np.linalg.norm(decoder, axis=1, keepdims=True)


@torch.no_grad()
def _save_sae(file: Path, network: Any, tokens: np.ndarray) -> None:
    """Each latent fires as often as the average one of the real SAE."""
    outputs = network.model(torch.from_numpy(tokens).to(DEVICE), output_hidden_states=True)
    stream, decoder = outputs.hidden_states[1].flatten(0, 1).float().cpu(), _decoder(LATENTS // 10)
    inputs = stream.numpy() @ decoder.T
    np.savez(
        file,
        W_enc=decoder.T,
        W_dec=decoder,
        b_enc=-inputs.mean(0),
        b_dec=stream.mean(0).numpy(),
        threshold=np.quantile(inputs - inputs.mean(0), 1 - ACTIVE / LATENTS, axis=0),
    )


def whole_sae() -> None:
    """The two steps that grow faster than in proportion, with all 16,384 latents."""
    decoder, rng = _decoder(LATENTS), np.random.default_rng(0)
    with timed("Clustering"):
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
    with timed(f"Drawing rows for {len(clusters):,} clusters from a tenth of the shards"):
        fill_pools(cast(Rows, rows), clusters, {Split.FIT: 10_000, Split.SELECT: 10_000}, seed=0)


def main() -> None:
    parts = {part.__name__: part for part in (passes, study, whole_sae)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    for name in parser.parse_args().parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
