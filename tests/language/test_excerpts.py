import numpy as np
import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from belief_lab.language.excerpts import around, pieces, spelling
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


def byte_fallback_tokenizer():
    """As in Llama 2, a word carries its space, and a rare character is spelt in bytes."""
    known = ["<unk>", "▁", "▁a", "a", *(f"<0x{byte:02X}>" for byte in range(256))]
    inner = Tokenizer(models.Unigram([(piece, -1.0) for piece in known], 0, byte_fallback=True))
    inner.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    inner.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    return PreTrainedTokenizerFast(tokenizer_object=inner)


@pytest.mark.parametrize("make", [tiny_tokenizer, byte_fallback_tokenizer])
def test_pieces_join_to_any_text(make):
    tokenizer, rng = make(), np.random.default_rng(0)
    for _ in range(200):
        text = "a" + "".join(rng.choice(list("a  .\n🙂갑é\ufffd"), 8))
        tokens = tokenizer.encode(text)
        found = pieces(tokenizer, tokens)
        assert "".join(found) == text and len(found) == len(tokens)
    assert "".join(pieces(tokenizer, tokenizer.encode("a 갑")[:-1])) == "a "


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
