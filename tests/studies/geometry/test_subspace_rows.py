from types import SimpleNamespace

import numpy as np

from belief_lab.datamodules.rows import RowIndex
from belief_lab.runs.stages import Job
from belief_lab.stats.splits import Split
from belief_lab.studies.geometry.stages.proposals import _centred_rows


def test_each_row_is_paired_with_the_position_before_it_in_its_own_chunk():
    chunk, position = np.array([0, 0, 0, 1, 1, 2, 2]), np.array([1, 2, 3, 1, 3, 4, 5])
    zeros = np.zeros(7, int)
    index = RowIndex(zeros, chunk, position, zeros, zeros, chunk, zeros + Split.FIT)
    dense = np.random.default_rng(0).normal(size=(7, 3))
    rows = SimpleNamespace(dense_shards=[0], index=lambda _: index, dense=lambda _: dense)
    x, before, centres = _centred_rows(Job(), rows, 100)
    np.testing.assert_allclose(x + centres[position], dense)
    np.testing.assert_allclose(before[[1, 2, 6]], x[[0, 1, 5]])
    assert not before[[0, 3, 4, 5]].any()
