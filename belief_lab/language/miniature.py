"""A tiny Gemma-2 with random weights, for trying a machine without downloading anything."""

from collections.abc import Sequence
from pathlib import Path
from string import ascii_uppercase

WIDTH, LAYERS, VOCABULARY = 64, 4, 1000


def save_miniature(folder: Path, texts: Sequence[str]) -> None:
    """Its tokenizer is learnt from the texts, and has a token for each capital after a space."""
    import torch
    from tokenizers import ByteLevelBPETokenizer, Tokenizer
    from transformers import Gemma2Config, Gemma2ForCausalLM, PreTrainedTokenizerFast
    from transformers.utils import logging

    special = {"pad_token": "<pad>", "eos_token": "<eos>", "bos_token": "<bos>"}
    learner, capitals = ByteLevelBPETokenizer(), [f" {' '.join(ascii_uppercase)}"] * len(texts)
    learner.train_from_iterator(
        [*texts, *capitals], VOCABULARY, show_progress=False, special_tokens=[*special.values()]
    )
    learnt = Tokenizer.from_str(learner.to_str())
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=learnt, **special)
    config = Gemma2Config(
        vocab_size=len(tokenizer),
        hidden_size=WIDTH,
        intermediate_size=2 * WIDTH,
        num_hidden_layers=LAYERS,
        head_dim=WIDTH // 8,
        max_position_embeddings=256,
        sliding_window=16,
        initializer_range=0.1,
    )
    logging.disable_progress_bar()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        Gemma2ForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
