"""The atlas's negative control: a model's architecture and tokenizer, with random weights."""

import argparse
from collections import Counter
from collections.abc import Sequence

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import belief_lab


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.discovery.untrained", description=__doc__
    )
    parser.add_argument("--model", default="gpt2")
    parser.add_argument("--corpus", metavar="PATH", help="Python's own library by default")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args(arguments)
    config = AutoConfig.from_pretrained(options.model)
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    for seed in options.seeds:
        torch.manual_seed(seed)
        model = AutoModelForCausalLM.from_config(config, dtype=torch.float32).to(options.device)
        atlas = belief_lab.find_states(
            model, options.corpus, tokenizer=tokenizer, random_state=seed
        )
        claims = Counter(
            name for state in atlas.tested for name, claim in state.claims.items() if claim.passed
        )
        print(
            f"{options.model}, seed {seed}: {len(atlas.states)} of {len(atlas.tested)} states"
            f" passed. By claim: {dict(claims)}.",
            flush=True,
        )


if __name__ == "__main__":
    main()
