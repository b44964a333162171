"""Tables as other programs and other countries save them, and tables that are too large."""

import csv
import gzip
import json
import tracemalloc

import pyarrow
import pytest
from pyarrow import parquet

from belief_lab.datamodules.corpus import Reader
from belief_lab.errors import UserError
from belief_lab.studies.spectrum.rated import names_in
from belief_lab.studies.spectrum.settings import RatedDataSettings
from tests.studies.spectrum.test_rated import HEADER, ROWS, as_rows, read, save_workbook
from tests.tiny_spectrum import rated_rows, save_csv

PHRASES = {
    "cp1251": ["Сегодня очень хороший день", "Мне совсем не понравилось", "Ничего особенного"],
    "gbk": ["今天天气很好我很高兴", "这部电影让人非常失望", "没有什么特别的感觉"],
    "shift_jis": ["今日はとても良い天気です", "この映画はつまらなかった", "特に何も感じません"],
    "cp1252": ["It isn’t bad at all", "An ordinary day", "A plain sentence"],
}


def rows_in(encoding):
    return [(f"{PHRASES[encoding][n % 3]} {n}", *row[1:]) for n, row in enumerate(ROWS)]


@pytest.mark.parametrize("encoding", PHRASES)
def test_a_code_page_reads_as_written_and_is_named(tmp_path, encoding):
    rows = rows_in(encoding)
    rated = read(save_csv(tmp_path / "rated.csv", rows, encoding=encoding))
    assert as_rows(rated) == rows and "set data.encoding" in " ".join(rated.notes)
    (tmp_path / "corpus.txt").write_text("\n\n".join(rated.texts), encoding)
    assert [each.text for each in Reader().documents(tmp_path / "corpus.txt")] == rated.texts


def test_a_byte_that_is_not_in_the_encoding_is_refused_with_its_row(tmp_path):
    path = save_csv(tmp_path / "rated.csv", rows_in("cp1251"))
    path.write_bytes(path.read_bytes() + b"it\x92s odd,1,low\n")
    with pytest.raises(UserError, match="Row 32 is not text in utf-8"):
        read(path, encoding="utf-8")


def test_a_given_encoding_is_obeyed(tmp_path):
    rows = [("Łódź", 1.0, "high"), *rated_rows(30)]
    assert (
        as_rows(read(save_csv(tmp_path / "r.csv", rows, encoding="cp852"), encoding="cp852"))
        == rows
    )


def write_table(path, separator):
    """As R does: quoted names, a column of row numbers without one, and backslashes."""
    lines = [separator.join(f'"{name}"' for name in HEADER)]
    for n, (text, score, tier) in enumerate(ROWS, 1):
        cells = [f'"{n}"', '"{}"'.format(text.replace('"', '\\"')), str(score), f'"{tier}"']
        lines.append(separator.join(cells))
    path.write_text("\n".join(lines), "utf-8")


QUALTRICS = [("Your sentence", "Rate it", "Which level?"), [json.dumps({"ImportId": "QID1"})] * 3]
EXPORTS = {
    "r.txt": lambda p: write_table(p, " "),
    "r.tsv": lambda p: write_table(p, "\t"),
    "qualtrics.csv": lambda p: save_csv(p, [*QUALTRICS, *ROWS]),
    "quoted.csv": lambda p: save_csv(p, ROWS, quoting=csv.QUOTE_ALL),
    "rated.csv.gz": lambda p: p.write_bytes(gzip.compress(save_csv(p, ROWS).read_bytes())),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_the_same_rows(tmp_path, name):
    EXPORTS[name](tmp_path / name)
    assert as_rows(read(tmp_path / name)) == ROWS


@pytest.mark.parametrize("footer", [["Mean", "SD"], ["SD"], ["count", "median", "max"]])
def test_a_footer_of_summaries_never_becomes_sentences(tmp_path, footer):
    rows = [row[:2] for row in rated_rows(30)] + [(name, 0.5) for name in footer]
    with pytest.raises(UserError, match=f"Row 32, '{footer[0]}', starts a summary"):
        read(save_csv(tmp_path / "rated.csv", rows, HEADER[:2]))


def repeated_parquet(path, rows, text):
    column = pyarrow.DictionaryArray.from_arrays([0] * rows, [text])
    parquet.write_table(
        pyarrow.table({"text": column, "score": [1] * rows}), path, store_schema=False
    )


OVERSIZED = {
    "rows.parquet": lambda p: repeated_parquet(p, 1_100_000, "a b"),
    "cells.parquet": lambda p: repeated_parquet(p, 90_000, "word " * 3000),
    "bomb.csv.gz": lambda p: p.write_bytes(gzip.compress(b"a b c d e,1\n" * 100_000) * 200),
    "rows.json": lambda p: p.write_text(json.dumps([{"text": "a b", "score": 1}] * 1_100_000)),
    "wide.xlsx": lambda p: save_workbook(p, Wide=[HEADER, *ROWS, ["x"] * 1200]),
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_an_oversized_file_is_refused_before_it_is_held(tmp_path, name):
    OVERSIZED[name](tmp_path / name)
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=r"over (1,000,000 rows|200 MB|1,000 columns)"):
            read(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("tiers", [["negative", "null", "positive"], ["neutral", "NA", "PA"]])
def test_a_common_tier_that_looks_missing_is_asked_about(tmp_path, tiers):
    path = save_csv(tmp_path / "a.csv", [(f"text {n}", n % 3, tiers[n % 3]) for n in range(60)])
    with pytest.raises(UserError, match=f"20 rows have the tier '{tiers[1]}'"):
        read(path)
    assert read(path, tier_order=tiers).tiers == tiers
    assert len(read(path, tier_order=tiers[::2]).skipped) == 20


def test_float32_tiers_keep_their_short_names(tmp_path):
    tiers = pyarrow.array([1, 2.1, 3] * 20, pyarrow.float32())
    table = pyarrow.table({"text": [f"text {n}" for n in range(60)], "tier": tiers})
    parquet.write_table(table, tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet").tiers == ["1", "2.1", "3"]


@pytest.mark.parametrize("position", [2, "02"])
def test_another_file_gets_the_name_of_a_column_that_was_given_by_position(tmp_path, position):
    rows = [(f"text {n}", n % 3, n % 5) for n in range(60)]
    own = save_csv(tmp_path / "a.csv", rows, ("text", "valence", "arousal"))
    other = save_csv(tmp_path / "b.csv", rows, ("text", "Arousal", "valence"))
    probed = RatedDataSettings(str(own), score_column=position)
    assert names_in(RatedDataSettings(str(other)), probed) == {"score_column": "arousal"}
