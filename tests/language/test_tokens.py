import numpy as np
import pytest

from belief_lab.errors import UserError
from belief_lab.language.framing import Framing
from belief_lab.language.models import load_model, model_source
from belief_lab.language.reader import FINAL
from belief_lab.language.tokens import opened, start_token
from tests.tiny_models import save_gpt2, tiny_tokenizer

CHAT = {"pad_token": "<|endoftext|>", "eos_token": "<|im_end|>"}


@pytest.mark.parametrize(
    ("special", "start"),
    [
        (CHAT, "<|endoftext|>"),
        (CHAT | {"bos_token": "<|im_start|>"}, "<|endoftext|>"),
        (CHAT | {"bos_token": "<s>"}, "<s>"),
        ({"eos_token": "</s>"}, "</s>"),
    ],
)
def test_a_text_starts_as_a_document_and_not_as_a_turn(special, start):
    tokenizer = tiny_tokenizer(**special)
    assert tokenizer.decode(start_token(tokenizer)) == start


@pytest.mark.parametrize("prompt", ["the ", "<s>the ", "<s><s>the "])
def test_a_prompt_has_one_start_token(prompt):
    tokenizer = tiny_tokenizer(bos_token="<s>", eos_token="</s>")
    assert tokenizer.decode(opened(tokenizer, prompt)) == "<s>the "
    [framed] = Framing(prompt=prompt).tokenize(tokenizer, ["river"], 20)
    assert tokenizer.decode(framed.tokens) == "<s>the river"


def test_a_chat_without_bos_starts_as_its_template_has_it():
    tokenizer = tiny_tokenizer(**CHAT, sep_token="<|im_start|>")
    assert tokenizer.decode(opened(tokenizer, "<|im_start|>the")) == "<|im_start|>the"


def test_a_probe_of_format_1_starts_as_its_run_did():
    tokenizer = tiny_tokenizer(**CHAT)
    [framed] = Framing(prompt="<|im_end|>", declared_start=True).tokenize(tokenizer, ["a"], 20)
    assert tokenizer.decode(framed.tokens) == "<|im_end|><|im_end|>a"


def test_a_word_without_an_embedding_is_named_and_other_texts_are_read(tmp_path, job):
    model = load_model(model_source(save_gpt2(tmp_path)), job)
    model.tokenizer.add_tokens(["zed"])
    [hidden] = model.read(np.array([model.tokenizer.encode("the river")]), [FINAL])
    with pytest.raises(UserError, match="no embedding for 'zed'"):
        model.read(np.array([model.tokenizer.encode("the zed")]), [FINAL])
    with pytest.raises(UserError, match="no embedding for 'zed'"):
        model.logits(hidden, model.tokenizer.encode("zed"))
