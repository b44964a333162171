import numpy as np
import pytest
from scipy.sparse import csr_array

from belief_lab.datamodules.rows import RowIndex
from belief_lab.runs.stages import Job
from belief_lab.states.updating import Gain
from belief_lab.studies.geometry.analysis_settings import VerdictSettings
from belief_lab.studies.geometry.feature_series import FeatureSeries
from belief_lab.studies.geometry.maths.belief_like import decide_beliefs, outcome_of
from belief_lab.studies.geometry.maths.candidates import Cluster
from belief_lab.studies.geometry.results import Proposal
from belief_lab.studies.geometry.stages.assessment import _against_nulls
from belief_lab.studies.geometry.stages.updating import Updates, _screen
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
    given = (
        FeatureSeries(index, csr_array(features)),
        Cluster(write=np.eye(size), latents=np.arange(size)),
    )
    assert _screen(*given, 1.0, rng).carried > 0.6
    assert (_screen(*given, 0.5, rng).carried > 0.5) == is_carried


def test_a_candidate_must_be_carried_clearly_more_than_its_methods_nulls(tmp_path):
    effects = {"a_far": 0.8, "a_near": 0.63, "null_a_0": 0.6, "null_a_1": 0.58, "b_near": 0.63}
    rng, settings, updates = np.random.default_rng(0), VerdictSettings(), Updates(tmp_path)
    proposals = []
    for name, effect in (effects | {"null_b_0": 0.2}).items():
        gain = Gain(rng.normal(effect, 0.05, 200), np.ones(200), np.arange(200))
        carried = outcome_of("carried", gain, settings, 1, rng)
        assert carried.passed == (name in effects)
        updates.file(name).write(({"carried": carried}, None))
        updates.carried(name).write(gain.by_document())
        proposals.append(Proposal(name, name.split("_")[-2], name.startswith("null"), 3))
    claims = _against_nulls(Job(0), proposals, updates, settings)
    verdicts = dict(zip(claims, decide_beliefs(list(claims.values()), 0.05), strict=True))
    assert [name for name, verdict in verdicts.items() if verdict.holds] == ["a_far", "b_near"]
    assert "clearly more than in null_a_0" in verdicts["a_near"].reason
