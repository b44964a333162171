import gzip
import json
import tracemalloc

import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from belief_lab.datamodules import corpus
from belief_lab.datamodules.corpus import DOCUMENT_CHARACTERS, Reader, cut
from belief_lab.datamodules.draws import file_rounds, shuffled
from belief_lab.datamodules.folders import corpus_files
from belief_lab.errors import UserError
from belief_lab.settings.corpus import DataSettings
from belief_lab.steps.source_settings import ModelSettings

LINE = st.text(st.characters(codec="utf-8", exclude_characters="\0\r\n\ufeff")).filter(str.strip)
DOCUMENTS = st.lists(st.lists(LINE, min_size=1).map(lambda ls: "\n".join(ls).strip()), min_size=1)


def read(file, **settings):
    return [document.text for document in Reader(**settings).documents(file)]


def chosen(folder, *settings):
    found = corpus_files(folder, *settings)
    return found.files, len(found.left_out)


@given(DOCUMENTS, st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from(["utf-8", "utf-8-sig"]))
def test_every_format_gives_the_same_documents(tmp_path_factory, documents, newline, encoding):
    folder = tmp_path_factory.mktemp("formats")
    (folder / "a.txt").write_text("\n \n\n".join(documents), encoding, newline=newline)
    records = "\n".join(json.dumps({"id": 1, "Text ": d}, ensure_ascii=False) for d in documents)
    (folder / "b.JSONL").write_text(records, encoding, newline=newline)
    (folder / "c.jsonl.gz").write_bytes(gzip.compress(records.encode(encoding)))
    (folder / "e.json").write_text(json.dumps([{"text": d} for d in documents], indent=1))
    parquet.write_table(pyarrow.table({"text": documents}), folder / "d.parquet")
    assert [read(file) for file in corpus_files(folder).files] == [documents] * 5


@given(st.lists(st.tuples(st.text("ab \n", max_size=9), st.integers(1, 2000)), max_size=6))
def test_cutting_loses_nothing_and_bounds_the_length(runs):
    parts = [text * times for text, times in runs]
    pieces = list(cut(parts))
    assert "".join("".join(pieces).split()) == "".join("".join(parts).split())
    assert all(0 < len(piece) <= DOCUMENT_CHARACTERS for piece in pieces)
    assert pieces == list(cut(["".join(parts)]))


@given(
    st.binary(max_size=200), st.sampled_from(["txt", "jsonl", "json", "py", "parquet", "txt.gz"])
)
def test_any_bytes_are_read_or_refused_by_name(tmp_path_factory, content, suffix):
    file = tmp_path_factory.mktemp("bytes") / f"odd.{suffix}"
    file.write_bytes(content)
    try:
        assert all(text == text.rstrip() != "" for text in read(file))
    except UserError as error:
        assert str(file) in str(error)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b'{"text": "a"}\n\n{"text": "b', "Row 3 is not valid JSON"),
        ("a.jsonl", b'{"body": "a"}', r"Row 1 has no field 'text'.*\['body'\]"),
        ("a.jsonl", b'{"text": ["a"]}', "Row 1 holds list"),
        ("a.jsonl", b'{"text": "\\ud800"}', "half of a Unicode pair"),
        ("a.jsonl", b"[" * 100_000, "Row 1"),
        ("a.jsonl", b'{"messages": [{"role": "user"}]}', "Row 1 has a message without"),
        ("a.txt", "text".encode("utf-16-le"), "data.encoding"),
        ("a.txt", b"a\n" + b"b" * 200_001, "Row 2 has over"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files_are_refused_with_the_place(tmp_path, monkeypatch, name, content, message):
    monkeypatch.setattr(corpus, "MAX_LINE", 200_000)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        read(tmp_path / name)


def test_other_encodings_and_fields_are_settings_and_empty_records_are_counted(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"b": "café"}\n{"b": null}\n{"b": " "}\n"None"', "utf-16")
    reader = Reader("b", "utf-16")
    assert [each.text for each in reader.documents(tmp_path / "a.jsonl")] == ["café", "None"]
    assert reader.skipped == {"empty": 2}


def test_a_folder_counts_other_files_and_ignores_hidden_ones(tmp_path):
    for name in ("deep/a.txt", "b.pdf", ".git/c.txt", "._a.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("text")
    assert chosen(tmp_path) == ([tmp_path / "deep/a.txt"], 1)
    with pytest.raises(UserError, match="save it as one"):
        corpus_files(tmp_path / "b.pdf")


def draw(file, characters, seed):
    rounds = file_rounds(Reader(), [file], characters, seed)
    return ((each.text, n) for each, n in shuffled(rounds, seed, file.with_name("spool")))


def test_the_order_depends_on_the_seed_alone_and_repeats_are_counted(tmp_path):
    documents = [f"document {i}" for i in range(300)]
    (tmp_path / "a.txt").write_text("\n\n".join([*documents, documents[7]]))
    (tmp_path / "b.txt").write_text("\n\n".join([documents[7], *reversed(documents)]))
    order = list(draw(tmp_path / "a.txt", 10**9, seed=0))
    assert dict(order) == dict.fromkeys(documents, 0) | {documents[7]: 1}
    assert order == list(draw(tmp_path / "b.txt", 50, seed=0))
    assert order != list(draw(tmp_path / "a.txt", 10**9, seed=1))


def test_memory_is_flat_as_the_corpus_grows(tmp_path):
    def peak(lines):
        file = tmp_path / f"{lines}.txt"
        file.write_text("".join(f"{i} {'word ' * 200}\n" for i in range(lines)))
        tracemalloc.start()
        assert sum(1 for _ in draw(file, 10**9, seed=0)) == lines // 4
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(4000) * 1.2 > peak(20_000)  # both are several of the blocks that are read


def test_shards_outweigh_a_readme_and_links_are_followed(tmp_path):
    for name in ("c4/en", "elsewhere"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "c4/README.md").write_text("About this data set.\n\nIts licence.")
    shards = [tmp_path / "c4/en/c4-train.00000.json.gz", tmp_path / "c4/linked/more.json.gz"]
    (tmp_path / "c4/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/loop").symlink_to(tmp_path / "c4")
    for shard in shards:
        shard.write_bytes(gzip.compress(b'{"text": "one"}\n{"text": "two"}\n'))
    assert chosen(tmp_path / "c4") == (shards, 1)


def test_a_corpus_may_be_a_table(tmp_path):
    (tmp_path / "a.csv").write_text('id,text\n1,"one, and\n\ntwo"\n2,three\n')
    assert read(tmp_path / "a.csv") == ["one, and\n\ntwo", "three"]


@pytest.mark.parametrize("name", ["metadata.csv", "metadata.json"])
def test_metadata_that_outweighs_the_texts_is_left_out(tmp_path, name):
    (tmp_path / "a.txt").write_text("One.")
    rows = "id,author\n" + "1,Austen\n" * 9 if "csv" in name else '{"author": "Austen"}\n' * 9
    (tmp_path / name).write_text(rows)
    assert chosen(tmp_path) == ([tmp_path / "a.txt"], 1)
    assert chosen(tmp_path, "author") == ([tmp_path / "a.txt", tmp_path / name], 0)


TEXTS = [f"Text number {n}." for n in range(5)]
RECORDS = [{"id": n, "text": text} for n, text in enumerate(TEXTS)]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "whole", [RECORDS, TEXTS, {"version": 1, "data": RECORDS}, {"id": [*range(5)], "text": TEXTS}]
)
def test_a_json_file_may_be_one_list(tmp_path, whole, indent):
    (tmp_path / "a.json").write_text(json.dumps(whole, indent=indent))
    assert read(*corpus_files(tmp_path).files) == TEXTS


def test_a_saved_data_set_is_read_in_its_chosen_split(tmp_path):
    from datasets import Dataset, DatasetDict, load_from_disk

    splits = {"train": Dataset.from_list(RECORDS), "test": Dataset.from_list(RECORDS[:2])}
    DatasetDict(splits).save_to_disk(tmp_path)
    load_from_disk(tmp_path)["train"].map(lambda row: {"text": "changed"})  # leaves a cache there
    assert read(*corpus_files(tmp_path).files) == TEXTS
    assert read(*corpus_files(tmp_path / "train").files) == TEXTS
    assert read(*corpus_files(tmp_path, split="test").files) == TEXTS[:2]
    assert DataSettings(dataset=str(tmp_path)).folder_or_file == str(tmp_path)
    with pytest.raises(UserError, match=r"data.split to one of \['test', 'train'\]"):
        corpus_files(tmp_path, split="dev")


def test_a_table_with_text_is_read_beside_a_larger_file_and_a_script_is_not(tmp_path):
    (tmp_path / "a.txt").write_text("word " * 1000)
    (tmp_path / "b.csv").write_text("id,text\n1,One.\n")
    (tmp_path / "download.py").write_text("print(1)")
    found = corpus_files(tmp_path)
    assert found.names == ["a.txt", "b.csv"] and "download.py" in found.notes()[0]


CODE = "class A:\n" + "".join(
    f'    def step_{n}(x):\n        """One.\n\n        Two."""\n\n        return {n}\n\n'
    for n in range(200)
)


@pytest.mark.parametrize("name", ["a.py", "a.txt"])
def test_code_keeps_its_indentation_and_is_one_record(tmp_path, name):
    (tmp_path / name).write_text(CODE)
    documents = list(Reader().documents(tmp_path / name))
    assert "\n\n".join(each.text for each in documents) == CODE.rstrip()
    assert len(documents) == 4 and len({each.record for each in documents}) == 1


def test_a_repository_gives_its_code_and_names_the_rest(tmp_path):
    others = ["logo.png", "node_modules/x.js", "package.json", "requirements.txt"]
    for name in ["doc/notes.md", "license.py", "src/a.c", *others]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text('{"name": "x"}')
    found = corpus_files(tmp_path)
    assert found.names == ["doc/notes.md", "license.py", "src/a.c"]
    assert "logo.png, node_modules, package.json, requirements.txt." in found.notes()[0]


def test_equal_values_of_the_group_column_are_one_record(tmp_path):
    values = [7, 7.0, "7", 8, None, "", None]
    rows = [json.dumps({"text": f"Text {n}", "Author": by}) for n, by in enumerate(values)]
    (tmp_path / "a.jsonl").write_text("\n".join(rows))
    keys = [each.record for each in Reader(group_column="author").documents(tmp_path / "a.jsonl")]
    assert [keys.index(key) for key in keys] == [0, 0, 0, 3, 4, 5, 6]
    with pytest.raises(UserError, match=r"data.group_column to one of \['text', 'Author'\]"):
        read(tmp_path / "a.jsonl", group_column="writer")


@pytest.mark.parametrize("printed", [json.dumps(TEXTS), "word " * 999, "Model(\n  (h): Block()\n)"])
def test_a_list_or_a_model_is_no_name(printed):
    with pytest.raises(ValueError, match=r"data.path must name a file or a folder"):
        DataSettings(path=printed)
    with pytest.raises(ValueError, match=r"model.name must name a hub model"):
        ModelSettings(printed)
