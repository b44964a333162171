import json
import re

import numpy as np
import openpyxl
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from belief_lab.errors import UserError
from belief_lab.studies.spectrum.rated import read_rated
from belief_lab.studies.spectrum.settings import RatedDataSettings
from tests.tiny_spectrum import TIERS, rated_rows, save_csv

AWKWARD = ["None", "NA", 'She said "no", twice; “café”', "two\nlines", "=1+1", "12"]
ROWS = [(text, *row[1:]) for text, row in zip(AWKWARD, rated_rows(6), strict=True)]
ROWS += rated_rows(24, seed=1)
HEADER = ("text", "score", "tier")
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
COLUMNS = {name: [record[name] for record in RECORDS] for name in HEADER}


def read(path, **settings):
    return read_rated(RatedDataSettings(str(path), **settings))


def as_rows(rated):
    tiers = [rated.tiers[n].lower() for n in rated.labels.tier]
    return list(zip(rated.texts, rated.labels.score, tiers, strict=True))


def save_workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell in sheet["A"]:
            cell.data_type = "s"
    book.save(path)


FORMS = {
    "plain.csv": lambda p: save_csv(p, ROWS),
    "tabs.tsv": lambda p: save_csv(p, ROWS, delimiter="\t"),
    "bom.csv": lambda p: save_csv(p, ROWS, encoding="utf-8-sig", lineterminator="\n"),
    "utf16.txt": lambda p: save_csv(p, ROWS, encoding="utf-16", delimiter="\t"),
    "windows.CSV": lambda p: save_csv(p, ROWS, encoding="cp1252"),
    "european.csv": lambda p: save_csv(
        p, [(a, str(b).replace(".", ",").replace("-", "−"), c) for a, b, c in ROWS], delimiter=";"
    ),
    "titles.csv": lambda p: save_csv(
        p, [("Ratings, wave 2",), (), HEADER, *ROWS[:9], ("", "", ""), *ROWS[9:], ()], None
    ),
    "padded.csv": lambda p: p.write_text(
        "".join(f'{b}, {c}, "{a.replace(chr(34), 2 * chr(34))}"\n' for a, b, c in [HEADER, *ROWS]),
        "utf-8",
    ),
    "headless.csv": lambda p: save_csv(p, [(n, *row) for n, row in enumerate(ROWS)], None),
    "sloppy.csv": lambda p: save_csv(
        p,
        [(a, b, f" {c.upper()}" if b > 0 else c) for a, b, c in ROWS],
        (" Sentence", "RATING ", "Tier"),
    ),
    "records.json": lambda p: p.write_text(json.dumps(RECORDS, indent=1)),
    "wrapped.json": lambda p: p.write_text(json.dumps({"data": RECORDS})),
    "columns.json": lambda p: p.write_text(
        json.dumps({name: dict(enumerate(column)) for name, column in COLUMNS.items()})
    ),
    "lines.jsonl": lambda p: p.write_text("\n\n".join(map(json.dumps, RECORDS))),
    "table.parquet": lambda p: parquet.write_table(pyarrow.table(COLUMNS), p),
    "book.xlsx": lambda p: save_workbook(p, Ratings=[("Wave 2",), (), HEADER, *ROWS]),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_rows(tmp_path, name):
    FORMS[name](tmp_path / name)
    rated = read(tmp_path / name)
    assert as_rows(rated) == ROWS
    assert [tier.lower() for tier in rated.tiers] == TIERS


@given(
    st.lists(st.text('ab1 ,;\t"\n|é', min_size=1).map(str.strip).filter(bool), max_size=8),
    st.sampled_from(",;\t"),
)
def test_any_text_survives_or_the_doubt_is_named(tmp_path_factory, texts, delimiter):
    rows = [(text, 0.5, "middle") for text in texts] + ROWS
    path = save_csv(tmp_path_factory.mktemp("any") / "rated.csv", rows, delimiter=delimiter)
    assert as_rows(read(path, quoted=True)) == rows
    try:
        assert as_rows(read(path)) == rows
    except UserError as error:
        assert "--data.quoted" in str(error)


@pytest.mark.parametrize("closing", ["stays open", 'closes"', 'closes" early'])
def test_stray_quotation_marks_never_swallow_rows(tmp_path, closing):
    rows = [(score, text) for text, score, _ in rated_rows(30)]
    rows[3], rows[9] = (1.0, '"it opens'), (2.0, f"it {closing}")
    for name, delimiter in (("tabs.tsv", "\t"), ("commas.csv", ",")):
        (tmp_path / name).write_text("".join(f"{a}{delimiter}{b}\n" for a, b in rows))
    assert read(tmp_path / "tabs.tsv").texts == [text for _, text in rows]
    assert read(tmp_path / "commas.csv", quoted=False).texts == [text for _, text in rows]
    with pytest.raises(UserError, match=r"Row 4 .*--data.quoted false"):
        read(tmp_path / "commas.csv")


def test_repeats_and_skipped_rows_are_counted(tmp_path):
    extra = [(ROWS[9][0].upper(), 1, "low"), ("", 1, "low"), ("no score", "NA", "low")]
    rated = read(save_csv(tmp_path / "rated.csv", [*extra, *ROWS]))
    assert (len(rated.texts), rated.repeated, rated.skipped) == (31, 1, [3, 4])
    assert rated.labels.group[0] == rated.labels.group[10]
    assert "Skipped for having no score: row 4." in rated.describe()


def test_columns_by_name_or_position_and_groups(tmp_path):
    rows = [(*row, n // 3, 7 - row[1]) for n, row in enumerate(ROWS)]
    named = save_csv(tmp_path / "named.csv", rows, ("Satz", "Wert", "Stufe", "Wer", "score"))
    bare = save_csv(tmp_path / "bare.csv", rows, None)
    for rated in (
        read(named, text_column="satz", score_column="Wert", tier_column=2, group_column="wer"),
        read(bare, text_column="0", score_column=1, tier_column=2, group_column=3),
    ):
        assert as_rows(rated) == ROWS
        assert rated.labels.group.tolist() == [n // 3 for n in range(30)]
    with pytest.raises(UserError, match=r"columns 1, 3, 4.*--data.score_column"):
        read(bare)


def test_a_missing_score_or_tier_is_made_from_the_other_and_said_so(tmp_path):
    path = save_csv(tmp_path / "rated.csv", ROWS)
    binned = read(path, tier_column="none", bins=3)
    assert np.bincount(binned.labels.tier).tolist() == [10, 10, 10]
    assert "quantile bins" in " ".join(binned.notes)
    for order in ("High, middle,low", "[high, middle, low]", TIERS[::-1]):
        ranked = read(path, score_column="none", tier_order=order)
        assert ranked.labels.score[:3].tolist() == [2, 1, 0]
    assert "tier's rank" in " ".join(ranked.notes)
    with pytest.raises(UserError, match=r"--data.tier_order"):
        read(path, score_column="none")


def test_numbered_tiers_are_ordered_as_numbers(tmp_path):
    rows = [(row[0], ["10", "9", "−1"][n % 3]) for n, row in enumerate(ROWS)]
    assert read(save_csv(tmp_path / "r.csv", rows, ("text", "label"))).tiers == ["−1", "9", "10"]


def test_a_doubtful_decimal_mark_or_sheet_needs_its_setting(tmp_path):
    path = save_csv(tmp_path / "r.csv", [("doubt", "1,250", "low"), *ROWS])
    with pytest.raises(UserError, match=r"Row 2 .*--data.decimal"):
        read(path)
    assert read(path, decimal="point").labels.score[0] == 1250
    save_workbook(tmp_path / "r.xlsx", Notes=[("Read me",)], Ratings=[HEADER, *ROWS])
    with pytest.raises(UserError, match=r"'Notes', 'Ratings'.*--data.sheet"):
        read(tmp_path / "r.xlsx")
    assert as_rows(read(tmp_path / "r.xlsx", sheet="Ratings")) == ROWS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "no rows"),
        ("a.csv", "text,score\n", "no rows below"),
        ("a.csv", "text,score\nfine,1\nbad,1_1\n", "Row 3 has the score '1_1'"),
        ("a.csv", "text,score\nfine,1\nbad,1e999\n", "Row 3 has the score"),
        ("a.csv", "text,score\nfine,1\nwell, no,2\n", "Row 3 has 3 cells"),
        ("a.csv", "text,rating,value\na b,1,2\n", "--data.score_column"),
        ("a.csv", "text,score\n" + "a b,1\n" * 30 + "Total,30", "Row 32, 'Total'"),
        ("a.csv", "text,score\n" + "a" * 100_001 + ",1", "Row 2 has a text of 100,001 characters"),
        ("a.csv", "text,score\n" + "a b,1\n" * 100_001, "over 100,000 rows"),
        ("a.csv", "\0\1\2", "not text"),
        ("a.jsonl", '{"text": "a", "score": 1}\n{"text"', "Row 2 is not valid JSON"),
        ("a.json", "[" * 100_000, "not valid JSON"),
        ("a.xlsx", "text,score", "not a whole xlsx"),
        ("a.parquet", "text,score", "not a whole Parquet"),
        ("a.npz", "text,score", "not a whole npz"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=message):
        read(tmp_path / name)


def test_arrays_are_never_unpickled(tmp_path):
    np.savez(tmp_path / "a.npz", vectors=np.array([{}] * 30), score=np.arange(30))
    with pytest.raises(UserError, match="plain arrays"):
        read(tmp_path / "a.npz")


def test_the_bundled_sentences_say_what_they_are():
    rated = read_rated(RatedDataSettings())
    assert (len(rated.texts), rated.repeated) == (636, 0)
    assert " ".join(rated.tiers) == "Collapse Striving Conflict Activation Growth Clarity Unity"
    assert "model-written and model-labelled" in rated.describe()[1]
    assert read_rated(RatedDataSettings(tier_column="none")).bundled


def test_the_human_rated_files_are_read_whole(shared_data):
    amazon, emobank = read(shared_data / "vader_amazon.tsv"), read(shared_data / "emobank.csv")
    assert len(amazon.texts) == 3708
    assert (len(emobank.texts), emobank.skipped) == (10_062, [])
    for rated in (emobank, amazon):
        assert "unbroken stretches" in " ".join(rated.describe())
    assert "None" in emobank.texts


def with_tiers(folder, tiers, **settings):
    rows = [(f"sentence {n}", tier) for n, tier in enumerate(tiers * 12)]
    save_csv(folder / "tiers.csv", rows, ("text", "tier"))
    return read(folder / "tiers.csv", **settings)


@pytest.mark.parametrize("marker", ["NA", "n/a", "#N/A", "NaN", "NULL", "<NA>", "-"])
def test_a_missing_tier_skips_its_row_unless_it_is_listed_as_a_tier(tmp_path, marker):
    rated = with_tiers(tmp_path, ["2", marker, "1"])
    assert (rated.tiers, len(rated.skipped)) == (["1", "2"], 12)
    listed = with_tiers(tmp_path, ["2", marker, "1"], tier_order=[marker, 1, 2])
    assert (listed.tiers, listed.skipped) == ([marker, "1", "2"], [])


@pytest.mark.parametrize(
    "tiers",
    [
        ["__label__1", "__label__2", "__label__10"],
        ["1 star", "2 stars", "3 stars"],
        ["level-1", "level-2", "level-3"],
        ["__label__-2", "__label__-1", "__label__0"],
    ],
)
def test_names_that_differ_in_one_number_are_ordered_by_it(tmp_path, tiers):
    assert with_tiers(tmp_path, [tiers[1], tiers[2], tiers[0]]).tiers == tiers


@pytest.mark.parametrize("tiers", [["a1", "b2", "c3"], ["none", "mild", "severe"], ["-", "+"]])
def test_other_names_are_kept_and_need_an_order(tmp_path, tiers):
    with pytest.raises(UserError, match=re.escape(f"({', '.join(tiers)}) is not known")):
        with_tiers(tmp_path, tiers)


def test_one_tier_typed_in_several_ways_is_one_tier(tmp_path):
    rated = with_tiers(
        tmp_path, ["low", "high", "high", "High.", "ｈｉｇｈ"], tier_order="low,high"
    )
    assert np.bincount(rated.labels.tier).tolist() == [12, 48]
