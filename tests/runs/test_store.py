import csv

import numpy as np
import pytest

from belief_lab.runs import store


def test_a_failed_write_leaves_the_earlier_file_and_no_scratch(tmp_path):
    store.write_text(tmp_path / "a", "earlier")
    with pytest.raises(OSError, match="No space"), store.atomic(tmp_path / "a") as scratch:
        scratch.write_text("half")
        raise OSError(28, "No space left on device")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_json_is_strict(tmp_path):
    store.write_json(tmp_path / "a.json", {1: np.array([np.nan, np.inf, 2]), "b": (np.int8(3),)})
    assert store.read_json(tmp_path / "a.json") == {"1": [None, None, 2], "b": [3]}


def test_a_transposed_array_is_stored_as_it_reads(tmp_path):
    array = np.arange(6).reshape(2, 3).T
    store.write_arrays(tmp_path / "a.safetensors", {"x": array})
    np.testing.assert_array_equal(store.read_arrays(tmp_path / "a.safetensors")["x"], array)


def test_a_cut_file_is_not_whole(tmp_path):
    path = tmp_path / "a.safetensors"
    assert not store.is_whole(path)
    store.write_arrays(path, {"x": np.arange(9)})
    assert store.is_whole(path)
    path.write_bytes(path.read_bytes()[:-3])
    assert not store.is_whole(path)


def test_formulas_stay_text_and_negative_numbers_stay_numbers(tmp_path):
    cells = ["=1+1", " @a", "-a", -1.5, None, 'a,"b"\nc']
    store.write_csv(tmp_path / "a.csv", [{"+name": cell, "n": 0} for cell in cells])
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        found = [row[0] for row in csv.reader(file)]
    assert found == ["'+name", "'=1+1", "' @a", "'-a", "-1.5", "", 'a,"b"\nc']


def test_a_digest_follows_content_and_not_names(tmp_path):
    for name, text in {"a": "x", "b": "x", "c": "y"}.items():
        (tmp_path / name).write_text(text)
    a, b, c = (store.digest(tmp_path / name) for name in "abc")
    assert a == b != c
