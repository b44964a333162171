"""The token that starts a text, and tokens that a model cannot read."""

from typing import Any

from belief_lab.errors import UserError, require

SEPARATOR = "<|endoftext|>"
TURN_MARKERS = ("<|im_start|>", "<|im_end|>")
"""Chat tuning names these as BOS or EOS, though no document of pretraining began with them."""


def start_token(tokenizer: Any) -> int:
    """BOS; for a model without one, such as Qwen2, the token that separates its documents."""
    declared = declared_start_token(tokenizer)
    is_marker = tokenizer.convert_ids_to_tokens(declared) in TURN_MARKERS
    if tokenizer.bos_token_id is None or is_marker:
        return int(tokenizer.get_added_vocab().get(SEPARATOR, declared))
    return declared


def declared_start_token(tokenizer: Any) -> int:
    """The tokenizer's BOS, or else its EOS. Runs stored in format 1 began each text with it."""
    token = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
    require(token is not None, "The model's tokenizer has neither a BOS nor an EOS token.")
    return int(token)


def opened(tokenizer: Any, text: str) -> list[int]:
    """A prompt's tokens, with one start token whether or not a chat template has written it."""
    tokens = [start_token(tokenizer), *tokenizer.encode(text, add_special_tokens=False)]
    return tokens[repeated_starts(tokenizer, tokens) :]


def repeated_starts(tokenizer: Any, tokens: list[int]) -> int:
    """How many start tokens come before the last of them. Without BOS, a chat's marker is one."""
    if tokenizer.bos_token_id is None and tokenizer.eos_token_id is None:
        return 0
    starts = {start_token(tokenizer), tokenizer.bos_token_id}
    if tokenizer.bos_token_id is None:
        starts.add(tokenizer.get_added_vocab().get(TURN_MARKERS[0]))
    first = 0
    while first + 1 < len(tokens) and {tokens[first], tokens[first + 1]} <= starts:
        first += 1
    return first


def check_embedded(tokenizer: Any, token: int, embeddings: int) -> None:
    """Refuse a token that lies beyond the model's table of embeddings."""
    if token < embeddings:
        return
    if tokenizer is None or token >= len(tokenizer):
        raise UserError(
            f"The model's vocabulary ends at {embeddings - 1}; it has no token {token}."
        )
    raise UserError(
        f"The model has no embedding for {tokenizer.convert_ids_to_tokens(token)!r}: its tokenizer"
        f" has {len(tokenizer)} tokens, and the model {embeddings}. Use the tokenizer that it was"
        " trained with, or a model saved after resize_token_embeddings."
    )
