"""Labelled files as people have them, read as far as the texts that a run would take."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from belief_lab.errors import UserError
from belief_lab.studies import load_config
from belief_lab.studies.tracking.labels.tags import tagged_text
from belief_lab.studies.tracking.planning import open_source
from tests import tiny_models
from tests.shrunk import arguments
from tests.studies.tracking.helpers import VOCABULARY, random_texts, write_records, write_table


def source_of(model, path, **data):
    settings = {"model.name": model, "data.path": path}
    settings |= {f"data.{name}": value for name, value in data.items()}
    return open_source(load_config("labelled", arguments(settings)))


def labelled_source(model, folder, rows, **data):
    return source_of(model, write_table(folder / "t.csv", rows), **data)


def test_groups_and_repeated_texts_stay_in_one_split(model, tmp_path):
    texts = tiny_models.tiny_documents(120)
    rows = [(texts[n % 110], ["Cat", " cat", "dog", "dog"][n // 2 % 4], n // 2) for n in range(120)]
    path = write_table(tmp_path / "t.csv", [("body", "pet", "who"), *rows, ("a b", "NA", 1)])
    columns = {"data.text_column": "body", "data.label_column": 1, "data.group_column": "who"}
    source = open_source(
        load_config("labelled", arguments({"model.name": model, "data.path": path}, columns))
    )
    found = source.texts
    assert len(source.states) == 2 and "Skipped 1 " in " ".join(source.lines)
    assert (len(found.group), len(set(found.group))) == (120, 55)
    assert len(set(zip(found.group, found.split, strict=True))) == 55


def is_kept_together(source, rows, keys):
    """Whether rows with one key share a split. A row is recognised by its tokens."""
    split_of = dict(zip(map(tuple, source.texts.tokens), source.texts.split, strict=True))
    tokens = source.tokenizer([row[0] for row in rows], add_special_tokens=False)["input_ids"]
    splits = [split_of[tuple(ids[: source.length])] for ids in tokens]
    return len(set(zip(keys, splits, strict=True))) == len(set(keys))


@pytest.mark.parametrize("leak", ["author", "copies", "time", "cut", "clean"])
def test_related_texts_share_a_split_unasked_and_the_run_says_so(model, tmp_path, leak):
    rng = np.random.default_rng(0)
    keys = np.arange(600) // 10 if leak == "time" else rng.permutation(600) // 10
    labels, texts = rng.integers(2, size=60)[keys], random_texts(600, rng)
    originals = random_texts(60, rng, length=40)
    if leak == "copies":
        texts = [f"{originals[key]} {rng.choice(VOCABULARY)}." for key in keys]
    if leak == "cut":
        tails = random_texts(600, rng, length=100)
        texts = [f"{originals[key]} {tail}" for key, tail in zip(keys, tails, strict=True)]
    if leak == "time":
        texts = [f"{originals[key][:30]} {text}" for key, text in zip(keys, texts, strict=True)]
    authors = keys if leak == "author" else rng.integers(60, size=600)
    rows = list(zip(texts, labels, (f"writer {n}" for n in authors), strict=True))
    header = ("text", "label", "author")
    source = labelled_source(model, tmp_path, [header, *rows], documents=600, context=32)
    said = " ".join(source.groups)
    if leak == "clean":
        assert said == "Each of the 600 texts is its own group."
    elif leak == "time":
        assert "stretches" in said and len(set(source.texts.group)) <= 60
    else:
        assert is_kept_together(source, rows, keys) and "60 independent groups" in said
        assert ("'author'" in said) == (leak == "author")


@pytest.mark.parametrize(
    ("cells", "missing", "names"),
    [
        (["0", "1", "0.0", "1.0"], None, ["0", "1"]),
        (["1.1", "1.10"], None, ["1.1", "1.10"]),
        (["['joy']", '["joy", "fear"]', "['fear', 'joy']", "[]"], None, ["fear + joy", "joy"]),
        (["NA", "EU", "AS"], [], ["AS", "EU", "NA"]),
        (["NA", "EU", "AS"], ["NA"], ["AS", "EU"]),
        (["NA", "cat", "dog"], None, ["cat", "dog"]),
        (["NA", "EU", "AS"], None, None),
    ],
)
def test_labels_are_read_as_they_were_meant(model, tmp_path, cells, missing, names):
    rng = np.random.default_rng(0)
    rows = [("text", "label"), *zip(random_texts(120, rng), rng.choice(cells, 120), strict=True)]
    if names is None:
        with pytest.raises(UserError, match=r"label NA.*data\.missing_labels"):
            labelled_source(model, tmp_path, rows)
    else:
        assert labelled_source(model, tmp_path, rows, missing_labels=missing).states == names


def letters_by_label(source):
    """The letters that have each label, over all texts."""
    tokens, labels = np.concatenate(source.texts.tokens), np.concatenate(source.texts.labels)
    return {
        name: Counter(source.tokenizer.decode(tokens[labels == n]).replace(" ", ""))
        for n, name in enumerate(source.states)
    }


KINDS = dict.fromkeys(["doctor", "sister"], "PER") | dict.fromkeys(["river", "island"], "LOC")
SENTENCES = [text.split() for text in random_texts(60, np.random.default_rng(0), length=12)]
TAGS = [[f"B-{KINDS[w]}" if w in KINDS else "O" for w in words] for words in SENTENCES]


def spans_of(words, lead=""):
    ends = len(lead) + np.cumsum([len(word) + 1 for word in words]) - 1
    pairs = zip(words, ends.tolist(), strict=True)
    return [
        {"start": end - len(w), "end": end, "label": KINDS[w]} for w, end in pairs if w in KINDS
    ]


def conll(line, opening=lambda number: ""):
    return "".join(
        opening(number)
        + "".join(line(n, *pair) + "\n" for n, pair in enumerate(zip(*each, strict=True), 1))
        + "\n"
        for number, each in enumerate(zip(SENTENCES, TAGS, strict=True))
    )


SPANNED = [{"text": f"  {' '.join(w)}", "spans": spans_of(w, "  ")} for w in SENTENCES]
TAGGED = [{"tokens": w, "ner_tags": t} for w, t in zip(SENTENCES, TAGS, strict=True)]
FILES = {
    "spans.jsonl": lambda path: write_records(path, SPANNED),
    "spans.parquet": pd.DataFrame(SPANNED).to_parquet,
    "spans.csv": pd.DataFrame(SPANNED).to_csv,
    "lists.jsonl": lambda path: write_records(path, TAGGED),
    "lists.csv": pd.DataFrame(TAGGED).to_csv,
    "strings.xlsx": pd.DataFrame(TAGGED).map(" ".join).to_excel,
    "train.txt": lambda path: path.write_text(
        conll(lambda _, w, t: f"{w} NN {t}", lambda n: "" if n % 3 else "-DOCSTART- -X- O\n\n")
    ),
    "train.tsv": lambda path: path.write_text(
        conll(lambda _, w, t: f"{w}\t{t}"), "utf-8-sig", newline="\r\n"
    ),
    "train.conllu": lambda path: path.write_text(
        conll(lambda n, w, t: f"{n}\t{w}\t_\t{t}" + "\t_" * 6, lambda n: f"# sent_id = {n}\n")
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_spans_tags_and_conll_give_each_word_its_label(model, tmp_path, name):
    FILES[name](tmp_path / name)
    source, words = source_of(model, tmp_path / name), np.concatenate(SENTENCES)
    assert letters_by_label(source) == {
        label: Counter("".join(w for w in words if KINDS.get(w, "outside") == label))
        for label in ("LOC", "PER", "outside")
    }
    assert source.count == (20 if name == "train.txt" else 60)


def test_long_texts_are_read_in_pieces_that_stay_together(model, tmp_path):
    rare = [{"text": "my old horse", "spans": [[3, 6, "rare"], [7, 12, "PER"]]}]
    path = write_records(tmp_path / "t.jsonl", SPANNED + rare)
    source = source_of(model, path, context=12, outside_label=None)
    assert source.states == ["LOC", "PER"] and "Not probed" in " ".join(source.lines)
    assert max(map(len, source.texts.tokens)) == 11
    pairs = set(zip(source.texts.group, source.texts.split, strict=True))
    assert source.count > len(pairs) == len(set(source.texts.group))


def test_conll_u_words_are_written_as_in_the_text(model, tmp_path):
    lines = ["1-2 don't _", "1 do AUX", "2 n't PART", "2.1 gone X", "3 #go VERB", "4 . PUNCT"]
    text = ""
    for number, words in enumerate(SENTENCES[:20]):
        text += f"# text = {number}\n"
        for n, word, tag in [*map(str.split, lines), ("5", "".join(words), "X")]:
            misc = "SpaceAfter=No" if word == "#go" else "_"
            text += "\t".join([n, word, "_", tag, *"_____", misc]) + "\n"
        text += "\n"
    (tmp_path / "t.conllu").write_text(text)
    source = source_of(model, tmp_path / "t.conllu", tags_column="upos")
    assert source.tokenizer.decode(source.texts.tokens[0]).startswith("don't #go. ")
    assert source.states == ["PART", "PUNCT", "VERB", "X"]


@given(st.lists(st.text("ab猫#[", min_size=1, max_size=3), min_size=1, max_size=6), st.booleans())
def test_each_tag_covers_its_word(words, as_list):
    tags = [f"t{n}" for n in range(len(words))]
    text, spans = tagged_text(words if as_list else "  ".join(words), tags, "Row 1")
    assert [text[span.start : span.end] for span in spans] == words


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.jsonl", {"text": "a b", "spans": [[0, 2, "x"], [1, 3, "y"]]}, "Row 2 has spans that"),
        ("t.jsonl", {"text": "a b", "spans": [[2, 4, "x"]]}, "Row 2 .* does not lie in its text"),
        ("t.jsonl", {"text": "a b", "spans": "[(0, 1"}, "Row 2 .* give a list like"),
        ("t.jsonl", {"text": "a b", "tags": ["O"]}, r"Row 2 has 2 word\(s\) and 1 tag"),
        ("t.jsonl", {"text": "a b", "label": [[0, 1, "x"]]}, "The column 'label' holds spans"),
        ("t.conll", "a O\nb O\n\nc\n", r"Row 4 has 1 field\(s\)"),
        ("t.conll", "\n\n", "It holds no words"),
    ],
)
def test_bad_labels_are_refused_with_their_row(model, tmp_path, name, content, message):
    if isinstance(content, dict):
        write_records(tmp_path / name, [{"text": "a"}, content])
    else:
        (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=f"{name}: {message}"):
        source_of(model, tmp_path / name)


@pytest.mark.parametrize("form", ["label", "printed", "templated", "spans", "tags"])
def test_a_chat_has_the_tokens_of_its_template_and_labels_by_turn(chat_model, tmp_path, form):
    from transformers import AutoTokenizer

    tokenizer, rng = AutoTokenizer.from_pretrained(chat_model), np.random.default_rng(0)
    chats, records = [], []
    for label in rng.permutation(["a", "b"] * 30).tolist():
        asked, said = random_texts(2, rng)
        chat = [{"role": "user", "content": asked}, {"role": "assistant", "content": said}]
        chats.append(chat)
        forms = {
            "label": {"messages": chat, "label": label},
            "printed": {"text": str(chat), "label": label},
            "templated": {
                "text": tokenizer.apply_chat_template(chat, tokenize=False),
                "label": label,
            },
            "spans": {"messages": json.dumps(chat), "spans": [{"turn": 1, "label": label}]},
            "tags": {"messages": chat, "tags": [None, label]},
        }
        records.append(forms[form])
    source = source_of(chat_model, write_records(tmp_path / "t.jsonl", records), outside_label=None)
    texts = source.texts
    read = [[first, *rest] for first, rest in zip(texts.openings, texts.tokens, strict=True)]
    assert sorted(read) == sorted(tokenizer.apply_chat_template(chats)["input_ids"])
    turns = {0, 1} if form in ("label", "printed", "templated") else {1}
    assert set(np.concatenate(texts.turns)[np.concatenate(texts.labels) >= 0]) == turns
    assert source.roles == {0: "user", 1: "assistant"} and len(set(texts.group)) == 60


def test_a_chat_needs_a_model_with_a_template(model, tmp_path):
    texts = random_texts(60, np.random.default_rng(0))
    records = [{"messages": [{"role": "user", "content": t}], "label": len(t) % 2} for t in texts]
    with pytest.raises(UserError, match=r"Row \d+: .* has no chat template"):
        source_of(model, write_records(tmp_path / "t.jsonl", records))


@pytest.mark.parametrize(
    ("data", "setting"),
    [({}, None), ({"documents": 60}, "data.documents"), ({"tokens": 800}, "data.tokens")],
)
def test_the_source_knows_what_limits_its_texts(model, tmp_path, data, setting):
    rng = np.random.default_rng(0)
    rows = [("text", "label"), *zip(random_texts(120, rng), rng.integers(2, size=120), strict=True)]
    assert labelled_source(model, tmp_path, rows, **data).limited_by == setting
