"""Tokens as text. A toy without a tokenizer has its tokens' numbers for words."""

import numpy as np

from belief_lab.language.excerpts import pieces
from belief_lab.language.reader import Model
from belief_lab.language.token_names import token_name
from belief_lab.studies.atlas.text import Text


def token_names(model: Model, tokens: np.ndarray, text: Text) -> tuple[str, ...]:
    """Names that can stand alone in a list, without repeats."""
    if model.tokenizer is None:
        return tuple(map(str, tokens))
    return tuple(dict.fromkeys(token_name(model.tokenizer, own, text.tokens) for own in tokens))


def token_texts(model: Model, tokens: np.ndarray) -> list[str]:
    """The pieces of a run of tokens, which join to its text."""
    if model.tokenizer is None:
        return [f" {token}" for token in tokens]
    return pieces(model.tokenizer, tokens.tolist())
