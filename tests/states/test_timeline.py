import numpy as np
import pytest
from scipy.sparse import csr_array

from belief_lab.states.timeline import Timeline


@pytest.mark.parametrize("store", [np.asarray, csr_array])
@pytest.mark.parametrize("shape", [(90, 6), (6, 90)], ids=["own means", "shared means"])
def test_the_covariance_is_that_of_the_centred_training_rows(shape, store):
    documents, positions = np.indices(shape).reshape(2, -1)
    timeline = Timeline(documents, positions, positions, documents % 3 > 0)
    values = np.random.default_rng(0).normal(size=(len(positions), 4)).clip(0)
    values[:, 0] += positions
    expected = np.cov(timeline.centred(values)[timeline.train].T, bias=True)
    np.testing.assert_allclose(timeline.covariance(store(values)), expected, atol=1e-10)
