"""Name single tokens, so that each can stand alone in a list or a label."""

from collections import Counter
from typing import Any

import numpy as np

from belief_lab.language.excerpts import PART_OF_A_CHARACTER, around

OCCURRENCES, CHARACTERS = 50, 2
OTHER_BYTES = 3
"""A character has at most four."""


def token_name(tokenizer: Any, token: int, corpus: np.ndarray) -> str:
    """Give a token's text or, if it is only some bytes of characters, those characters in ⟨⟩.

    Args:
        tokenizer: The model's.
        token: An id.
        corpus: Ids in the order of their texts, in any shape. The characters come from here.
    """
    text = tokenizer.decode([int(token)]).replace("\n", "↵")
    if PART_OF_A_CHARACTER not in text:
        return text
    ids, wholes = np.ravel(corpus), Counter[str]()
    for place in np.flatnonzero(ids == token)[:OCCURRENCES].tolist():
        start = max(0, place - OTHER_BYTES)
        window = ids[start : place + 1 + OTHER_BYTES].tolist()
        whole = around(tokenizer, window, place - start)[1].strip()
        if whole and PART_OF_A_CHARACTER not in whole:
            wholes[whole] += 1
    commonest = " ".join(whole for whole, _ in wholes.most_common(CHARACTERS))
    return f"⟨{commonest or 'part of a character'}⟩"
