import copy
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from belief_lab.datamodules.sequences import read_sequences
from belief_lab.errors import UserError
from belief_lab.language.whole_texts import Framer, frame_texts
from belief_lab.settings.corpus import DataSettings
from tests.tiny_models import tiny_documents, tiny_tokenizer

TEMPLATES = {
    "marked": "{% for m in messages %}<|turn|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}",
    "plain": "{{ bos_token }}{% for m in messages %}{% if m.role == 'user' %}[INST] "
    "{{ m.content | trim }}{% else %} [/INST] {{ m.content | trim }}<|end|>{% endif %}{% endfor %}",
}
CHAT = [
    {"role": "user", "content": "user"},
    {"role": "assistant", "content": "An é\nor two."},
    {"role": "user", "content": "s"},
]


@pytest.fixture(scope="module")
def tokenizer():
    return tiny_tokenizer(bos_token="<s>", eos_token="<|end|>", sep_token="<|turn|>")


@pytest.fixture(scope="module", params=TEMPLATES)
def instruct(tokenizer, request):
    tuned = copy.deepcopy(tokenizer)
    tuned.chat_template = TEMPLATES[request.param]
    return tuned


def decoded(found, tokenizer):
    return [
        tokenizer.decode(row[own]) for row, own in zip(found.tokens, found.analysed, strict=True)
    ]


def test_short_texts_are_read_whole_each_in_its_own_group(tokenizer):
    texts = [f"{text} <s>" for text in tiny_documents(100, words=(8, 15))]
    found = read_sequences(texts, tokenizer, context=128, tokens=60_000)
    assert decoded(found, tokenizer) == [texts[int(name[5:]) - 1] for name in found.sources]
    assert len(set(found.groups)) == 100 and np.bincount(found.splits).tolist() == [45, 25, 30]
    assert not (found.tokens[found.analysed] == tokenizer.bos_token_id).any()
    assert (found.tokens[:, 0] == tokenizer.bos_token_id).all()


def test_a_few_long_texts_lose_no_token_and_give_unbroken_stretches(tokenizer):
    texts = tiny_documents(4, words=(2000, 2001))
    found = read_sequences(texts, tokenizer, context=16, tokens=60_000)
    assert found.analysed.sum() == sum(len(tokenizer.encode(text)) for text in texts)
    assert found.real.mean() > 0.99 and 145 <= len(set(found.groups)) <= 155
    assert any("unbroken stretches" in note for note in found.notes)


def test_a_small_budget_reaches_the_whole_corpus_and_tokenises_little_more(tokenizer, monkeypatch):
    texts, sizes, tokens = tiny_documents(300, words=(500, 501)), [], Framer.tokens

    def counted(framer, text):
        sizes.append(len(ids := tokens(framer, text)))
        return ids

    monkeypatch.setattr(Framer, "tokens", counted)
    found = read_sequences(texts, tokenizer, context=32, tokens=10_000)
    assert 10_000 <= found.analysed.sum() < 10_200 and sum(sizes) < 20_000
    numbers = [int(name[5:]) for name in found.sources]
    assert np.histogram(numbers, 3, (0, 300))[0].min() > len(numbers) / 5
    assert len(set(zip(numbers, found.splits, strict=True))) == len(set(numbers))
    again, other = (
        read_sequences(texts, tokenizer, context=32, tokens=10_000, seed=n) for n in (0, 1)
    )
    assert decoded(found, tokenizer) == decoded(again, tokenizer) != decoded(other, tokenizer)


@pytest.mark.parametrize("tokens", [500, 50_000])
def test_a_list_a_path_and_settings_give_the_same_sequences(tmp_path, tokenizer, tokens):
    texts, authors = tiny_documents(200), np.arange(200) % 9
    rows = [{"text": text, "by": int(by)} for text, by in zip(texts, authors, strict=True)]
    (file := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    sizes = {"context": 32, "tokens": tokens}
    listed = read_sequences(texts, tokenizer, groups=authors, **sizes)
    stated = read_sequences(DataSettings(str(file), group_column="by"), tokenizer, **sizes)
    named = read_sequences(file, tokenizer, **sizes)
    assert decoded(listed, tokenizer) == decoded(stated, tokenizer) == decoded(named, tokenizer)
    assert listed.groups.tolist() == stated.groups.tolist() and listed.groups.max() < 9
    assert set(named.sources) == {"a.jsonl"}


def test_with_no_corpus_pythons_library_is_read(tokenizer):
    found = read_sequences(None, tokenizer, context=128, tokens=20_000)
    assert len(set(found.sources)) > 20 and all(name.endswith(".py") for name in found.sources)
    assert not {"test", "site-packages"} & {name.split("/")[0] for name in found.sources}
    assert "Python's own library" in found.notes[0]


def test_chats_have_their_templates_tokens_however_they_are_stored(tmp_path, instruct):
    chats = [[*CHAT[:2], {"role": "user", "content": text}] for text in tiny_documents(6)]
    speakers = {"user": "human", "assistant": "gpt"}
    shared = [[{"from": speakers[m["role"]], "value": m["content"]} for m in c] for c in chats]
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"conversations": c}) for c in shared))
    strings = instruct.apply_chat_template(chats, tokenize=False)
    for texts in (chats, strings, tmp_path):
        found = read_sequences(texts, instruct, context=300, tokens=5000)
        rows = [row[real].tolist() for row, real in zip(found.tokens, found.real, strict=True)]
        assert sorted(rows) == sorted(instruct.apply_chat_template(chats)["input_ids"])


@pytest.mark.parametrize("instruct", ["marked"], indirect=True)
def test_a_shared_system_prompt_makes_no_near_copies(instruct):
    system = {"role": "system", "content": tiny_documents(1, words=(300, 301))[0]}
    chats = [[system, {"role": "user", "content": text}] for text in tiny_documents(6, seed=1)]
    for texts in (chats, instruct.apply_chat_template(chats, tokenize=False)):
        assert len(set(read_sequences(texts, instruct, context=64, tokens=9000).groups)) == 6


def test_each_token_of_a_chat_knows_its_turn_and_role(instruct):
    for framed in frame_texts(instruct, [CHAT, instruct.apply_chat_template(CHAT, tokenize=False)]):
        assert framed.tokens.tolist() == instruct.apply_chat_template(CHAT)["input_ids"]
        for turn, message in enumerate(CHAT):
            own = np.flatnonzero(framed.turns == turn)
            assert instruct.decode(framed.tokens[own]).strip() == message["content"]
            assert {framed.roles[n] for n in own} == {message["role"]}


@given(text=st.text(st.characters(codec="utf-8"), max_size=40))
def test_offsets_cover_a_text_that_is_left_unchanged(tokenizer, text):
    [framed] = frame_texts(tokenizer, text := f" {text}<s>")
    assert tokenizer.decode(framed.tokens[1:]) == framed.text == text
    assert "".join(text[a:b] for a, b in dict.fromkeys(map(tuple, framed.offsets))) == text
    assert set(framed.roles) == {None}


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([CHAT] * 3, "has no chat template"),
        (["a", "a", "b"], "fewer than 3 distinct"),
        (["a", 3], "Text 2 holds int"),
        ("A text, and no path.", "does not exist"),
        (7, "give a list"),
    ],
)
def test_what_cannot_be_read_is_named(tokenizer, texts, message):
    with pytest.raises(UserError, match=message):
        read_sequences(texts, tokenizer, context=16, tokens=100)
