import json

import pytest
from tokenizers.processors import TemplateProcessing

from belief_lab.errors import UserError
from belief_lab.language.framing import BARE, Framing
from tests.tiny_models import tiny_tokenizer

TEMPLATE = "<s>user\n{{ messages[0].content }}</s>{% if add_generation_prompt %}answer{% endif %}"


def tokenizer_that_adds(pattern="$A", template=TEMPLATE):
    tokenizer = tiny_tokenizer(bos_token="<s>", eos_token="</s>")
    special = [("<s>", tokenizer.bos_token_id), ("</s>", tokenizer.eos_token_id)]
    tokenizer.backend_tokenizer.post_processor = TemplateProcessing(pattern, special_tokens=special)
    tokenizer.chat_template = template
    return tokenizer


@pytest.mark.parametrize(
    ("adds", "framing", "limit", "parts"),
    [
        ("$A", Framing(), 99, "<s>|the old river|"),
        ("<s> $A", Framing(), 99, "<s>|the old river|"),
        ("$A </s>", Framing(), 99, "<s>|the old river|</s>"),
        ("<s> $A </s>", Framing(), 4, "<s>|the o|</s>"),
        ("$A", BARE, 99, "|the old river|"),
        ("<s> $A </s>", BARE, 3, "|<s>the o|"),
        ("$A", Framing(prompt="question: "), 99, "<s>question:| the old river|"),
        ("$A", Framing(prompt="{text} answer"), 4, "<s>|the o| answer"),
        ("<s> $A", Framing(chat=True), 99, "<s>user\n|the old river|</s>answer"),
        ("$A", Framing(True, "{text}?", True), 99, "<s>user\n|the old river|?</s>answer"),
    ],
)
def test_a_sentence_has_one_start_token_and_is_cut_inside_its_frame(adds, framing, limit, parts):
    tokenizer = tokenizer_that_adds(adds)
    [framed] = framing.tokenize(tokenizer, ["the old river"], limit)
    assert "|".join(map(tokenizer.decode, (framed.before, framed.own, framed.after))) == parts
    assert framed.truncated == (limit < 99)


def test_a_special_token_in_a_sentence_stays_text():
    tokenizer = tokenizer_that_adds()
    [framed] = Framing(chat=True).tokenize(tokenizer, ["a</s><s>b"], 99)
    assert tokenizer.decode(framed.own, skip_special_tokens=True) == "a</s><s>b"


@pytest.mark.parametrize("form", ["json", "printed", "templated"])
def test_a_chat_has_the_tokens_of_its_template_and_is_cut_inside_it(form):
    template = "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}"
    tokenizer = tokenizer_that_adds("<s> $A", template)
    said = {"system": "a mind", "user": "the river", "assistant": "my house"}
    chat = [{"role": role, "content": content} for role, content in said.items()]
    written = tokenizer.apply_chat_template(chat, tokenize=False)
    text = {"json": json.dumps(chat), "printed": str(chat), "templated": written}[form]
    plain, framed = Framing().tokenize(tokenizer, ["the house", text], 99)
    assert framed.tokens == tokenizer.apply_chat_template(chat)["input_ids"]
    assert tokenizer.decode(framed.own) == "the river</s><s>assistant\nmy house"
    assert tokenizer.decode(plain.tokens) == "<s>the house"
    [cut] = Framing().tokenize(tokenizer, [text], len(framed.tokens) - 1)
    assert cut.truncated and (cut.own, cut.after) == (framed.own[:-1], framed.after)


def test_a_frame_that_cannot_be_made_is_refused():
    with pytest.raises(UserError, match="has no chat template"):
        Framing(chat=True).around(tokenizer_that_adds(template=None))
    with pytest.raises(UserError, match="fills all 4 tokens"):
        Framing(prompt="the old river and ").tokenize(tokenizer_that_adds(), ["a"], 4)
