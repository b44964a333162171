import numpy as np
import pytest
from transformers import AutoTokenizer

from belief_lab.language.excerpts import around, pieces, spelling, token_name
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


@pytest.mark.parametrize(
    ("text", "word", "left"),
    [
        ("a <unk> b<unk>.", "<unk>", "a b"),
        ("the other the", "the", " other"),
        ("a 鱼 b", "鱼", "a b"),
        ("a.b a+b", "a.b", " a+b"),
    ],
)
def test_every_token_of_a_skipped_word_is_marked(text, word, left):
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    ids = np.array(tokenizer.encode(text))
    assert tokenizer.decode(ids[~spelling(tokenizer, ids.tolist(), [word])]) == left
