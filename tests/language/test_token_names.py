import numpy as np

from belief_lab.language.token_names import token_name
from tests.tiny_models import tiny_tokenizer


def test_a_token_of_bytes_is_named_by_the_characters_that_it_was_part_of():
    tokenizer = tiny_tokenizer()
    corpus = np.array(tokenizer.encode("“the” 河 “river\n", add_special_tokens=False))
    first, _, last = tokenizer.encode("“", add_special_tokens=False)
    assert token_name(tokenizer, first, corpus) == "⟨“ ”⟩"
    assert token_name(tokenizer, last, corpus) == "⟨“⟩"
    assert token_name(tokenizer, last, corpus[:0]) == "⟨part of a character⟩"
    assert token_name(tokenizer, corpus[-1], corpus) == "↵"
