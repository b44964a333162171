import pytest
from hypothesis import given
from hypothesis import strategies as st

from belief_lab.errors import UserError
from belief_lab.language.spans import UNLABELLED, label_tokens
from belief_lab.language.whole_texts import frame_texts
from tests.tiny_models import tiny_tokenizer

TOKENIZER = tiny_tokenizer(bos_token="<s>", eos_token="</s>")
TOKENIZER.chat_template = (
    "{% for m in messages %}<s>{{ m.role }}\n{{ m.content | trim }}</s>\n{% endfor %}"
)
CHAT = [{"role": "user", "content": " the old river"}, {"role": "assistant", "content": "my house"}]


def texts_by_label(text, spans, **options):
    [framed] = frame_texts(TOKENIZER, [text])
    found = label_tokens([framed], [spans], **options)
    names = dict(enumerate(found.names)) | {UNLABELLED: None}
    return {
        name: TOKENIZER.decode(framed.tokens[found.labels[0] == n]) for n, name in names.items()
    }


@pytest.mark.parametrize(
    "span",
    [
        {"start": 4, "end": 13, "label": "x"},
        {"start": 4.0, "end": "13", "labels": ["x"], "text": "old river"},
        {"start_offset": 4, "end_offset": 13, "label": "x", "turn": None},
        [4, 13, "x"],
    ],
)
def test_a_token_has_the_label_of_its_last_character(span):
    found = texts_by_label("the old river walks", [span, span])
    assert found == {"outside": "the walks", "x": " old river", None: "<s>"}
    assert texts_by_label("the old river walks", [span], outside=None)[None] == "<s>the walks"


@given(st.lists(st.tuples(st.text("ab猫🙂é", min_size=1, max_size=4), st.booleans()), max_size=8))
def test_labelled_tokens_spell_the_labelled_words(words):
    text, spans = "", []
    for word, is_marked in words:
        text += f" {word}"
        if is_marked:
            spans.append((len(text) - len(word), len(text), "x"))
    marked = "".join(word for word, is_marked in words if is_marked)
    assert texts_by_label(text, spans).get("x", "").replace(" ", "") == marked


def test_spans_of_parts_of_words_are_not_taken_for_a_miscount():
    texts = frame_texts(TOKENIZER, ["🙂 old tree", "the rivers", "my houses"])
    assert label_tokens(texts, [[(3, 6, "x")], [(9, 10, "x")], [(8, 9, "x")]]).names[1] == "x"


@pytest.mark.parametrize("is_templated", [False, True])
def test_a_span_of_a_chat_lies_in_a_turn_and_the_template_has_no_label(is_templated):
    chat = TOKENIZER.apply_chat_template(CHAT, tokenize=False) if is_templated else CHAT
    start = 4 if is_templated else 5
    spans = [{"turn": 1, "label": "y"}, {"turn": 0, "start": start, "end": start + 3, "label": "x"}]
    assert texts_by_label(chat, spans) == {
        "outside": "the river",
        "x": " old",
        "y": "my house",
        None: "<s>user\n</s>\n<s>assistant\n</s>\n",
    }


@pytest.mark.parametrize(
    ("text", "spans", "message"),
    [
        ("the old", [(0, 5, "a"), (4, 7, "b")], "overlap: 'a' from 0 to 5 and 'b' from 4 to 7"),
        ("the old", [(4, 8, "a")], "does not lie in its text of 7 characters"),
        ("the old", [(-1, 2, "a")], "does not lie in its text"),
        ("the old", [(3, 2, "a")], "does not lie in its text"),
        ("the old", [(0.5, 2, "a")], "write each like"),
        ("the old", [{"start": 0, "end": 3}], "write each like"),
        ("the old", "quote", "give a list like"),
        ("the old", [{"start": 0, "end": 2, "label": "a", "text": "the"}], "characters are 'th'"),
        ("cafe\u0301 old tree", [(5, 8, "a")], "an accent and its letter as one"),
        ("my\r\nold tree", [(3, 6, "a")], "CRLF as one"),
        ("🙂 old tree", [(3, 6, "a")], "in UTF-16"),
        ("éé old trees", [(5, 8, "a")], "in bytes"),
        (CHAT, [(0, 3, "a")], "give each span its `turn`"),
        (CHAT, [{"turn": 2, "label": "a"}], "in turn 2, and 2 message"),
    ],
)
def test_bad_spans_are_refused_with_their_text(text, spans, message):
    with pytest.raises(UserError, match=f"Text 2 .*{message}"):
        label_tokens(frame_texts(TOKENIZER, ["a", text]), [[], spans])
