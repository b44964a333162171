import numpy as np
import pytest
from scipy.sparse import csr_array

from belief_lab.datamodules.rows import RowIndex
from belief_lab.datamodules.tracks import Track
from belief_lab.geometry.candidates import Cluster
from belief_lab.studies.geometry.updating import _screen
from benchmarks.rivals import DOCUMENTS, POSITIONS, belief


@pytest.mark.parametrize("clock", [0, 1, 100])
@pytest.mark.parametrize(("holding", "is_carried"), [(3, True), (1, False)])
def test_a_cluster_is_not_carried_by_one_latent_among_strangers(holding, is_carried, clock):
    """One stranger follows the position. However loud it is, it must change nothing."""
    rng = np.random.default_rng(0)
    beliefs, tokens = belief(rng)
    features = np.c_[beliefs.reshape(-1, 3)[:, :holding], 0.3 * rng.random((len(DOCUMENTS), 3))]
    features[:, -1] += clock * POSITIONS / POSITIONS.std()
    index = RowIndex(*[DOCUMENTS] * 2, POSITIONS, *[tokens.ravel()] * 2, DOCUMENTS, DOCUMENTS % 2)
    size = features.shape[1]
    given = Track(index, csr_array(features)), Cluster(write=np.eye(size), latents=np.arange(size))
    assert _screen(*given, 1.0, rng).carried > 0.6
    assert (_screen(*given, 0.5, rng).carried > 0.5) == is_carried
