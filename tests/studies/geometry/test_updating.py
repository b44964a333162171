import numpy as np
import pytest
from scipy.sparse import csr_array

from belief_lab.datamodules.rows import RowIndex
from belief_lab.runs.stages import Job
from belief_lab.states.gains import Gain
from belief_lab.stats.claims import Claim
from belief_lab.studies.geometry.analysis_settings import VerdictSettings
from belief_lab.studies.geometry.conclusions import conclude
from belief_lab.studies.geometry.feature_series import FeatureSeries
from belief_lab.studies.geometry.maths.candidates import Cluster
from belief_lab.studies.geometry.maths.published import Comparison, Divergence, PublishedTest
from belief_lab.studies.geometry.results import Measured, Proposal, Ranked
from belief_lab.studies.geometry.updating import Updating, screen
from benchmarks.rivals import DOCUMENTS, POSITIONS, belief


@pytest.mark.parametrize("clock", [0, 100])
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
    assert screen(*given, 1.0, rng).carried > 0.6
    assert (screen(*given, 0.5, rng).carried > 0.5) == is_carried


def concluded(effects, states=None):
    """Each id ends in its method and a name. Its only claim is `carried`, with that effect."""
    rng, settings, updating = np.random.default_rng(0), VerdictSettings(resamples=200), {}
    for name, effect in effects.items():
        gain = Gain(rng.normal(effect, 0.05, 200), np.ones(200), np.arange(200))
        updating[name] = Updating({"carried": settings.claim("carried", gain, rng)}, carried=gain)
    chosen = [Ranked(Proposal(n, n.split("_")[-2], n.startswith("null"), 3)) for n in effects]
    published = PublishedTest(Comparison(0), Comparison(0), None, None)
    shape = Measured(1.0, 0, 0, {"joint": Claim(reason="untested")}, published, Divergence())
    measured = dict.fromkeys(effects, shape)
    found = conclude(Job(0), chosen, measured, updating, {}, states or {}, settings)
    return {each.id: each for each in found}


def test_a_candidate_must_be_carried_clearly_more_than_its_methods_nulls():
    nulls = {"null_a_0": 0.6, "null_a_1": 0.58, "null_b_0": 0.2}
    found = concluded({"a_far": 0.8, "a_near": 0.63, "b_near": 0.63} | nulls)
    assert [n for n, each in found.items() if each.verdict.belief_like] == ["a_far", "b_near"]
    assert "clearly more than the random null_a_0" in found["a_near"].verdict.reason
    assert found["a_far"].margins["carried"] == pytest.approx(0.6 + 0.1 * 0.4, abs=0.015)


def test_a_null_that_reads_the_candidates_own_state_is_no_evidence_against_it():
    state, other = np.random.default_rng(0).normal(size=(2, 500, 2))
    effects = {"a_0": 0.95, "null_a_0": 0.95}
    same = concluded(effects, {"a_0": state, "null_a_0": state[:, ::-1] + 0.1 * other})
    assert same["a_0"].verdict.belief_like and same["null_a_0"].part_of == "a_0"
    assert not concluded(effects, {"a_0": state, "null_a_0": other})["a_0"].verdict.belief_like


def test_nested_finds_are_one_finding():
    x = np.random.default_rng(0).normal(size=(500, 5))
    states = {"a_1": x[:, :1], "a_3": x[:, :3], "b_2": x[:, 1:3] + 0.2 * x[:, 3:], "b_0": x[:, 2:4]}
    found = concluded(dict.fromkeys(states, 0.8), states)
    parts = {name: each.part_of for name, each in found.items()}
    assert parts == {"a_1": "a_3", "a_3": None, "b_2": "a_3", "b_0": None}
