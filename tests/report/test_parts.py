"""The parts that every report is made of."""

import csv
import math
from dataclasses import dataclass, field

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from belief_lab.report.claims import ClaimRow, claims_table
from belief_lab.report.corners import as_words
from belief_lab.report.findings import Findings, Point
from belief_lab.report.numbers import counted, number, p_value, significant
from belief_lab.report.passages import coloured, shaded
from belief_lab.report.tables import Column, Table, write_tables
from belief_lab.runs.results import INLINE, Joined, dumped, restored
from belief_lab.stats.arrays import Absent, Array
from belief_lab.stats.claims import Claim


def test_numbers_are_written_for_a_reader():
    assert [number(v, 2) for v in (-0.001, -1.5, 1200, True, None, math.nan)] == [
        *("0.00", "−1.50", "1,200", "yes", "–", "–")
    ]
    assert [significant(v) for v in (0.000214, -0.5, 340.0, 0)] == ["0.00021", "−0.50", "340", "0"]
    assert (counted(1, "feature"), counted(2000, "feature")) == ("1 feature", "2,000 features")


def test_one_table_gives_the_file_and_the_page(tmp_path):
    rows = [{"site": "=a", "r2": 0.12345, "low": 0.1, "high": 0.2, "p": 0.0002, "none": None}]
    columns = [
        Column("r2", "R²", digits=2, ends=("low", "high")),
        Column("p", form=p_value),
        Column("none"),
    ]
    table = Table("layers", rows, columns)
    write_tables(tmp_path, [table, Table("empty", []), Table(None, rows)])
    assert [file.name for file in tmp_path.iterdir()] == ["layers.csv"]
    [stored] = csv.DictReader((tmp_path / "layers.csv").read_text("utf-8-sig").splitlines())
    assert (list(stored), stored["site"], stored["r2"]) == (list(rows[0]), "'=a", "0.12345")
    assert [column.text(rows[0]) for column in table.shown] == ["0.12 (0.10 to 0.20)", "0.00020"]


def test_findings_are_one_text():
    found = Findings(
        title="T", studied="A model.", answer="Yes.", points=[Point("Next", "Go.")], warnings=["W."]
    )
    assert str(found) == "A model.\nYes.\nNext: Go.\nWarning: W."


@given(
    st.lists(st.floats(-1e4, 1e4).map(lambda x: round(x, 6)), min_size=3, max_size=3),
    st.floats(0, 1),
)
def test_a_bar_lies_on_its_axis_and_marks_what_is_cut(values, margin):
    low, effect, high = sorted(values)
    bar = ClaimRow("a", Claim(effect, (low, high)), margin=round(margin, 6)).bar
    assert 0 <= bar.low <= bar.high <= 100 and bar.zero <= bar.margin <= 100
    assert bar.cut_low == (low < -bar.axis_end / 4) and not bar.cut_high
    assert bar.low >= bar.margin if low > margin else bar.low <= bar.margin


def test_a_claim_that_was_not_tested_has_its_reason_and_no_bar():
    row = ClaimRow("used", Claim(reason="no block follows"))
    assert (row.status, row.bar) == ("not tested", None)
    assert claims_table([row]).rows[0]["reason"] == "no block follows"


@dataclass(frozen=True)
class Site:
    model: str
    block: int


@dataclass(frozen=True)
class Unsteered:
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class Steered(Unsteered):
    effect: float


@dataclass(frozen=True)
class Found(Joined):
    site: Site | None = field(metadata=INLINE)
    claims: dict[str, Claim]
    r2: float
    steering: Steered | Unsteered
    curve: Absent[Array] = None


@pytest.mark.parametrize("site", [Site("gpt2", 3), None])
@pytest.mark.parametrize("steering", [Steered(effect=0.5), Unsteered("off")])
def test_results_come_back_with_their_types(site, steering):
    found = Found(site, {"used": Claim(0.5, (0.25, 0.75), 0.01, True)}, 0.5, steering)
    assert restored(Found, dumped(found) | {"seed": 0}) == found


def test_what_could_not_be_measured_comes_back_as_nan():
    found = Found(None, {}, math.nan, Unsteered(), np.array([1.0, math.nan]))
    back = restored(Found, dumped(found))
    assert math.isnan(back.r2)
    np.testing.assert_array_equal(back.curve, found.curve)


def test_text_can_be_read_however_far_beyond_a_corner_it_lies():
    assert shaded(["<a>"], [9.0], 1) == shaded(["<a>"], [1.0], 1).replace("1.00", "9.00")
    assert "&lt;a&gt;" in coloured(["<a>"], [[math.nan, math.nan]])


def test_tokens_of_space_can_be_told_apart():
    assert as_words([" she", "she", " ", "\n    ", "\t"]) == ["she", "␣", "↵␣×4", "⇥"]
