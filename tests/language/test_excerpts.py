from belief_lab.language.excerpts import around
from tests.tiny_models import tiny_tokenizer


def test_a_token_within_a_character_marks_the_whole_character():
    tokenizer = tiny_tokenizer()
    tokens = tokenizer.encode("the “river”", add_special_tokens=False)
    excerpts = [around(tokenizer, tokens, at) for at in range(len(tokens))]
    assert {"".join(excerpt) for excerpt in excerpts} == {"the “river”"}
    assert excerpts[-3:] == [["the “river", "”", ""]] * 3
