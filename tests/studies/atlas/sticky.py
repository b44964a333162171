"""A sticky three-state HMM, and a tiny GPT-2 that has learnt it."""

import numpy as np
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

STAY, SURE, LENGTH = 0.93, 0.65, 31
WORDS = ["a", "b", "c", "open", "close", "<s>"]
START = WORDS.index("<s>")


def sample(rng, count):
    """Each state emits its own token with probability SURE."""
    state, tokens = rng.integers(3, size=count), []
    for _ in range(LENGTH):
        state = np.where(rng.random(count) < STAY, state, (state + rng.integers(1, 3, count)) % 3)
        other = (state + rng.integers(1, 3, count)) % 3
        tokens.append(np.where(rng.random(count) < SURE, state, other))
    return np.array(tokens).T


def beliefs(tokens):
    """The exact posterior after each token of one text."""
    moves = np.where(np.eye(3), STAY, (1 - STAY) / 2)
    belief, found = np.ones(3) / 3, []
    for token in tokens:
        belief = belief @ moves * np.where(np.arange(3) == token, SURE, (1 - SURE) / 2)
        belief /= belief.sum()
        found.append(belief)
    return np.array(found)


def as_texts(tokens):
    return [" ".join(WORDS[token] for token in row) for row in tokens]


def tokenizer():
    words = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<s>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    return PreTrainedTokenizerFast(tokenizer_object=words, bos_token="<s>", eos_token="<s>")


def model(steps):
    torch.manual_seed(0)
    sizes = {"n_layer": 2, "n_embd": 32, "n_head": 2, "n_positions": 1 + LENGTH}
    special = {"bos_token_id": START, "eos_token_id": START}
    dropout = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
    network = GPT2LMHeadModel(GPT2Config(vocab_size=len(WORDS), **sizes, **special, **dropout))
    optimizer, rng = torch.optim.Adam(network.parameters()), np.random.default_rng(0)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = 5e-3 * min(1, 2 - 2 * step / steps)
        tokens = torch.tensor(np.c_[np.full(32, START), sample(rng, 32)])
        optimizer.zero_grad()
        network(tokens, labels=tokens).loss.backward()
        optimizer.step()
    return network.eval()
