"""Tiny rated sentences and a tiny sentence-transformers folder, made offline."""

import csv
from pathlib import Path

import numpy as np

from tests.tiny_models import CONTEXT, WIDTH, tiny_documents, tiny_tokenizer

TIERS = ["low", "middle", "high"]


def rated_rows(count, seed=0):
    """(text, score, tier), where the last word carries the tier."""
    rng = np.random.default_rng(seed)
    return [
        (
            f"{text[:-1]} {['winter', 'river', 'bright'][n % 3]}",
            round(2 * (n % 3 - 1) + rng.normal(0, 0.5), 2),
            TIERS[n % 3],
        )
        for n, text in enumerate(tiny_documents(count, seed, words=(4, 10)))
    ]


def save_csv(path, rows, header=("text", "score", "tier"), encoding="utf-8", **dialect):
    with Path(path).open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows([header, *rows] if header else rows)
    return Path(path)


def save_sentence_model(folder, padding_side="right"):
    """A mean-pooled BERT. Its positions are absolute, so left padding would change its vectors."""
    import torch
    from sentence_transformers import SentenceTransformer
    from transformers import BertConfig, BertModel

    tokenizer = tiny_tokenizer(pad_token="[PAD]")
    tokenizer.padding_side = padding_side
    config = BertConfig(
        vocab_size=len(tokenizer),
        hidden_size=WIDTH,
        intermediate_size=WIDTH,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=CONTEXT,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        BertModel(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    SentenceTransformer(str(folder), device="cpu").save(str(folder), create_model_card=False)
    return Path(folder)
