"""Time the whole atlas against a plain pass over the same tokens, and watch its memory.

The baseline is the Hugging Face model with its logits, in the same batches and on the same threads.
"""

import argparse
import resource
import time
from collections.abc import Sequence

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import belief_lab
from belief_lab.datamodules.sequences import read_sequences

CONTEXT, BATCH, TIMED_TOKENS = 128, 8, 20_000


def plain_seconds(name: str, path: str | None, tokens: int) -> float:
    """CPU seconds. A pass costs the same for each token, so only some are timed."""
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    wanted = min(tokens, TIMED_TOKENS)
    text = read_sequences(path, AutoTokenizer.from_pretrained(name), context=CONTEXT, tokens=wanted)
    start = time.process_time()
    with torch.no_grad():
        for batch in torch.from_numpy(text.tokens).long().split(BATCH):
            model(batch, use_cache=False)
    return (time.process_time() - start) * tokens / text.tokens[:, 1:].size


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.atlas_speed", description=__doc__)
    parser.add_argument("--model", default="gpt2")
    parser.add_argument("--corpus", metavar="PATH", help="Python's own library by default")
    parser.add_argument("--tokens", type=int, default=60_000)
    options = parser.parse_args(arguments)
    start, settings = time.process_time(), {"data.tokens": options.tokens}
    atlas = belief_lab.find_states(options.model, options.corpus, settings=settings)
    seconds, read = time.process_time() - start, atlas.results.data.tokens
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    plain = plain_seconds(options.model, options.corpus, read)
    print(
        f"{read:,} tokens, {len(atlas.states)} states: {seconds:.0f} CPU-s against {plain:.0f},"
        f" or {seconds / plain:.2f} plain passes, in {gigabytes:.2f} GB."
    )


if __name__ == "__main__":
    main()
