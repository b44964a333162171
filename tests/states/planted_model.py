"""A GPT-2 whose weights are set by hand, so that what it keeps and uses is known."""

import numpy as np
import torch
from transformers import GPT2Config, GPT2LMHeadModel

from tests.tiny_models import tiny_tokenizer

TOPICS = [
    [" the", " a", " her", " young"],
    [" house", " window", " garden", " letter"],
    [" mind", " while", " but", " near"],
]
WIDTH, SITE = 16, "blocks.0.hook_resid_post"
WORD, USED, IGNORED, BALLAST = slice(0, 3), slice(3, 6), slice(6, 9), slice(14, 16)
CONTRASTS = np.array([[1, -1, 0], [1, 1, -2]]) / np.sqrt([[2], [6]])


def topic_texts(count, seed=0, words=30, prior=(0.7, 0.7, 0.7)):
    """Each text has its own mixture of the three topics."""
    rng = np.random.default_rng(seed)
    topics = [rng.choice(3, words, p=rng.dirichlet(prior)) for _ in range(count)]
    return ["".join(rng.choice(TOPICS[topic]) for topic in own) for own in topics]


def directions(place):
    """The pair that reads one copy of the belief."""
    pair = np.zeros((2, WIDTH))
    pair[:, place] = CONTRASTS
    return pair


@torch.no_grad()
def averaging_model():
    """Attention writes the mean topic so far twice, and the output reads only the first copy.

    Two large constant dimensions make every LayerNorm nearly the identity.
    """
    tokenizer = tiny_tokenizer(bos_token="<|endoftext|>", eos_token="<|endoftext|>")
    sizes = {"n_embd": WIDTH, "n_layer": 1, "n_head": 1, "n_positions": 64}
    ids = {"vocab_size": len(tokenizer), "bos_token_id": 0, "eos_token_id": 0}
    model = GPT2LMHeadModel(GPT2Config(**sizes, **ids, tie_word_embeddings=False)).eval()
    for weights in model.parameters():
        weights.zero_()
    body, head = model.transformer, model.lm_head.weight
    body.wte.weight[:, BALLAST] = torch.tensor([30.0, -30.0])
    for norm in (body.h[0].ln_1, body.ln_f):
        norm.weight.fill_(30 * (2 / WIDTH) ** 0.5)
    for topic, words in zip(torch.eye(3) - 1 / 3, TOPICS, strict=True):
        for word in words:
            [token] = tokenizer.encode(word, add_special_tokens=False)
            body.wte.weight[token, WORD] = topic
            head[token, USED], head[token, BALLAST.start] = 3 * topic, 0.3
    attention = body.h[0].attn
    attention.c_attn.weight[:, 2 * WIDTH :] = torch.eye(WIDTH)
    for copy in (USED, IGNORED):
        attention.c_proj.weight[WORD, copy] = torch.eye(3)
    return model, tokenizer


def save(folder):
    for part in averaging_model():
        part.save_pretrained(folder)
    return folder
