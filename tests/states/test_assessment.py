"""The test of updating, and a state's meaning, on a loaded model."""

import numpy as np
import pytest

from belief_lab import UserError, assess_state
from belief_lab.language.models import open_model
from belief_lab.language.reader import Start
from belief_lab.language.sites import Site
from belief_lab.states.meaning import movers, promoted, source_r2
from belief_lab.states.timeline import Timeline
from belief_lab.states.tokens import choose_targets
from belief_lab.states.verdict import CLAIMS
from tests.states import planted_model as planted

TEXTS = planted.topic_texts(300)


@pytest.fixture(scope="module")
def model():
    return open_model(*planted.averaging_model())


def test_a_loaded_model_texts_and_two_directions_get_every_claim(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    network, tokenizer = planted.averaging_model()
    pair = planted.directions(planted.USED)
    found = assess_state(network, TEXTS, planted.SITE, pair, tokenizer=tokenizer)
    assert list(found.claims) == list(CLAIMS)
    assert all(claim.passed for claim in found.claims.values())
    assert found.belief_like and found.memory.dimensions == 2
    assert not list(tmp_path.iterdir())


def test_only_helps_fails_for_a_state_that_is_carried_and_not_used(model):
    found = assess_state(model, TEXTS, planted.SITE, planted.directions(planted.IGNORED))
    assert [name for name, claim in found.claims.items() if not claim.passed] == ["helps"]
    assert found.belief_like is False and CLAIMS["helps"].denial in found.reason.lower()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"directions": np.ones((2, 5))}, "the model's width, 16"),
        ({"directions": np.ones((2, 16))}, "a combination of the others"),
        ({"site": "blocks.4.hook_resid_post"}, "blocks run from 0 to 0"),
        ({"texts": TEXTS[:40]}, "30 are needed"),
        ({"settings": {"resamples": 10**7}}, "the limit is 10,000"),
        ({"settings": {"resample": 100}}, "no setting 'resample'"),
    ],
)
def test_what_cannot_be_tested_is_refused_with_its_cause(model, changes, message):
    given = {"texts": TEXTS, "site": planted.SITE, "directions": planted.directions(planted.USED)}
    with pytest.raises(UserError, match=message):
        assess_state(model, **given | changes)


def test_each_corner_promotes_its_own_topic_and_is_moved_by_it(model):
    chunks, site = np.array(model.tokenizer(TEXTS[:20]).input_ids), Site.parse(planted.SITE)
    stream = model.read(chunks, [site])[0].numpy()
    moves = np.eye(planted.WIDTH, dtype=np.float32)[planted.USED]
    documents, positions = np.indices(chunks.shape).reshape(2, -1)
    timeline = Timeline(documents, positions, chunks.ravel(), documents > 5)
    for found in (
        promoted(model, chunks, Start.of(site, stream), moves, np.unique(chunks)),
        movers(timeline, stream[..., planted.USED].reshape(-1, 3)),
    ):
        leading = [{model.tokenizer.decode([token]) for token in own[:4]} for own in found]
        assert leading == [set(words) for words in planted.TOPICS]


def test_source_r2_is_the_share_of_the_sources_that_a_state_explains():
    rng = np.random.default_rng(0)
    sources, noise = rng.integers(2, size=20_000), rng.normal(size=(20_000, 1))
    train = np.arange(20_000) < 10_000
    equal_parts = sources[:, None] + 0.5 * noise
    assert source_r2(equal_parts, sources, train) == pytest.approx(0.5, abs=0.02)
    assert source_r2(noise, sources, train) == pytest.approx(0, abs=0.01)
    assert source_r2(noise, 0 * sources, train) is None


def test_our_targets_leave_out_tokens_that_are_never_predicted():
    logs = np.array([[-1, -2, -3, -30], [-1.1, -4, -4, -50]])
    assert choose_targets(logs, 2, likely=3).tolist() == [1, 2]
    assert choose_targets(logs, 2, likely=None).tolist() == [3, 1]
