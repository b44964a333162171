"""What the claims need to know of a model's tokens: their embeddings, and which to predict."""

import numpy as np

from belief_lab.language.reader import Model
from belief_lab.language.sites import Site

EMBEDDING_WIDTH = 768
"""Wider embeddings are projected at random onto this many directions."""
HUGE_NORM = 10
"""A row of text this many times longer than the median is an attention sink, and is left out."""
CHOOSING_ROWS = 512
"""The target tokens are chosen on so many rows."""


def token_embeddings(model: Model, tokens: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The stream before the first block, for each of some tokens alone: (tokens, columns)."""
    basis = None
    if model.width > EMBEDDING_WIDTH:
        basis = rng.standard_normal((model.width, EMBEDDING_WIDTH), np.float32)
    vectors = np.empty((len(tokens), min(model.width, EMBEDDING_WIDTH)), np.float32)
    everywhere = np.ones((len(tokens), 1), bool)
    for rows, [stream] in model.scan(tokens[:, None], [Site(0, "pre")], everywhere):
        vectors[rows] = stream.cpu().numpy() if basis is None else stream.cpu().numpy() @ basis
    return vectors


def choose_targets(log_probabilities: np.ndarray, count: int, likely: int | None) -> np.ndarray:
    """The tokens whose columns of (rows, vocabulary) vary most, among the `likely` likeliest.

    Among all of GPT-2's, those are tokens that it never predicts, which rise and fall together.
    """
    by_spread = np.argsort(-log_probabilities.var(0), kind="stable")
    likeliest = np.argsort(-log_probabilities.mean(0))[:likely]
    return by_spread[np.isin(by_spread, likeliest)][:count]
