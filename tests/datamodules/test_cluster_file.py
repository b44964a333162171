import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from belief_lab.datamodules.cluster_file import read_cluster
from belief_lab.errors import UserError

GOOD = {
    "latents": np.arange(8).reshape(4, 2),
    "decoder": np.ones((2, 3), np.float16),
    "targets": np.arange(4.0),
    "groups": np.array(["b", "a", "b", "c"]),
}


def test_any_numeric_type_and_named_groups_are_read(tmp_path):
    np.savez_compressed(tmp_path / "x.npz", **GOOD, tokens=[[9.0], [-1], [9], [4]], notes="kept")
    read = read_cluster(tmp_path / "x.npz")
    assert read.targets.shape == (4, 1) and read.latents.dtype == np.float32
    assert (read.groups.tolist(), read.tokens.tolist()) == ([1, 0, 1, 2], [2, 0, 2, 1])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"decoder": np.ones((3, 2))}, "decoder has 3 rows"),
        ({"targets": [0, 1, np.nan, 3]}, "targets has NaN.* row 2"),
        ({"targets": [0, 1]}, "targets has 2 rows"),
        ({"groups": [0, 0.5, 1, 1]}, "see row 1"),
        ({"groups": np.array([{}] * 4)}, "without object arrays"),
        ({"latents": np.ones((4, 3000))}, "2,048 at most"),
        ({"groups": None}, "has no groups"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, changes, message):
    np.savez(tmp_path / "x.npz", **{n: a for n, a in (GOOD | changes).items() if a is not None})
    with pytest.raises(UserError, match=message):
        read_cluster(tmp_path / "x.npz")


@given(st.data())
def test_a_damaged_file_is_refused_or_read_as_it_was(tmp_path_factory, data):
    buffer, path = io.BytesIO(), tmp_path_factory.mktemp("damaged") / "x.npz"
    np.savez(buffer, **GOOD)
    content = bytearray(buffer.getvalue())
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    path.write_bytes(content)
    try:
        np.testing.assert_array_equal(read_cluster(path).latents, GOOD["latents"])
    except UserError as error:
        assert "npz" in str(error)
