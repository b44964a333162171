from belief_lab.language.excerpts import around, pieces, token_name
from tests.tiny_models import tiny_tokenizer


def test_a_token_within_a_character_marks_the_whole_character():
    tokenizer = tiny_tokenizer()
    tokens = tokenizer.encode("the “river”", add_special_tokens=False)
    excerpts = [around(tokenizer, tokens, at) for at in range(len(tokens))]
    assert {"".join(excerpt) for excerpt in excerpts} == {"the “river”"}
    assert excerpts[-3:] == [["the “river", "”", ""]] * 3


def test_pieces_join_to_the_text_and_never_show_half_a_character():
    tokenizer, text = tiny_tokenizer(), "the “river” 河 é\nwalks"
    tokens = tokenizer.encode(text)
    found = pieces(tokenizer, tokens)
    assert "".join(found) == text and len(found) == len(tokens)
    assert not any("\ufffd" in token_name(tokenizer, token) for token in tokens)
