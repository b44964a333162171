from collections import Counter

import numpy as np
import pytest

from belief_lab.language.edits import Edit
from belief_lab.language.sites import Site
from belief_lab.stats.splits import Split
from belief_lab.studies.geometry.steering import scores
from belief_lab.studies.geometry.steering.scores import DEGENERATE, UNJUDGED
from belief_lab.studies.geometry.steering.trials import Cell, Prompts, assign_roles, trials


def test_the_two_moves_and_three_types():
    target, position = np.array([1.0, 2.0]), np.array([3.0, 1.0])
    assert Cell("published", 1, 5).vectors(target, position).tolist() == [2, 9]
    assert Cell("plain", 1, 5).vectors(target, position).tolist() == [-10, 5]
    assert [Cell("plain", kind, 1).steps(12, 50) for kind in (1, 2, 3)] == [1, 13, 50]


def test_a_random_direction_keeps_only_the_norm():
    vectors = np.arange(1, 6)[:, None] * np.ones((5, 400))
    random = (
        Edit(Site(0), vectors[:, None], np.ones((5, 1)))
        .random_control(np.random.default_rng(0))
        .vectors[:, 0]
    )
    np.testing.assert_allclose(np.linalg.norm(random, axis=1), 20 * np.arange(1, 6))
    assert np.abs((random * vectors).sum(1) / (vectors**2).sum(1)).max() < 0.2


def test_trials_cover_every_pair_and_stay_balanced_when_capped():
    prompts = {vertex: [10 * vertex + i for i in range(6)] for vertex in (0, 2, 3, 5)}
    expected = [(p, t) for v, rows in prompts.items() for p in rows for t in prompts if t != v]
    assert sorted(trials(prompts, None)) == expected
    assert Counter((p // 10, t) for p, t in trials(prompts, 12)).most_common(1)[0][1] == 1


def test_no_document_has_two_roles_and_a_thin_vertex_is_left_out():
    rng = np.random.default_rng(0)
    document = rng.integers(40, size=300)
    prompts = {
        "vertices": np.zeros((4, 2)),
        "vertex": np.r_[2, 2, rng.integers(2, size=298)],
        "document": document,
        "split": np.where(document % 2, Split.SELECT, Split.TEST),
        "length": rng.integers(2, 100, size=300),
    }
    casting = assign_roles(Prompts(position=None, tokens=None, **prompts), 7, 5, 50, rng)
    roles = [np.concatenate(list(role.values())) for role in vars(casting).values()]
    assert list(casting.teach) == [0, 1]
    assert [len(rows) for rows in roles] == [14, 10, 10]
    teach, choose, score = (set(document[rows]) for rows in roles)
    assert not (teach & choose or teach & score or choose & score)
    assert set(prompts["split"][roles[2]]) == {Split.TEST}
    assert prompts["length"][np.concatenate(roles)].max() <= 50


def test_degeneracy():
    assert not scores.is_degenerate([1, 2, 3, 1, 2, 4], "a b c a b d")
    assert scores.is_degenerate([1, 2] * 5, "a b " * 5)
    assert scores.is_degenerate([1, 2, 3], "\n . ,")
    assert scores.is_degenerate([], "")


def test_degenerate_is_a_miss_and_unjudged_is_left_out():
    verdicts = np.array([1, 0, DEGENERATE, UNJUDGED])
    assert scores.hit_rate(verdicts, 1) == pytest.approx(1 / 3)
    assert scores.sound_share(verdicts) == 0.5
    assert scores.hit_rate(verdicts[3:], 1) is None


def test_the_published_thresholds():
    assert scores.best_cell([0.3, 0.6, 0.4], [1, 0.6, 20 / 30]) == 2
    assert scores.best_cell([0.6, None], [0.6, 0]) is None
    assert scores.qualifies([0.15, 0.15, 0])
    assert not scores.qualifies([1, 0.14, None])


def effect(rates, seed):
    """60 documents with 3 trials each, whose hits all go the same way."""
    rng = np.random.default_rng(seed)
    hits = (rng.random((3, 60)) < np.array(rates)[:, None]).repeat(3, 1).astype(int)
    return scores.steering_effect(hits, np.ones(180, int), np.arange(60).repeat(3), rng)


def compared(candidates, nulls):
    steered = dict(enumerate([*candidates, *nulls]))
    found = scores.against_nulls(
        steered, list(steered)[len(candidates) :], np.random.default_rng(0)
    )
    return list(found.values())


def test_a_planted_effect_is_found():
    found = effect([0.9, 0.1, 0.3], seed=0)
    assert 0 < found.interval[0] < 0.6 < found.interval[1]
    assert found.effect == pytest.approx(found.rates.steered_rate - found.rates.random_rate)


@pytest.mark.parametrize("rates", [[0.3, 0.3, 0.3], [0.6, 0.1, 0.6]])
def test_no_effect_is_seldom_found_where_any_push_would_do(rates):
    found = [effect(rates, seed) for seed in range(200)]
    assert np.mean([each.interval[0] > 0 for each in found]) <= 0.05
    assert abs(np.mean([each.effect for each in found])) < 0.015
    idle = effect([0, 0, 0], seed=0)
    families = [compared(found[first : first + 10], [idle])[:-1] for first in range(0, 200, 10)]
    assert np.mean([test.p <= 0.05 for family in families for test in family]) <= 0.05
    assert np.mean([any(test.passed for test in family) for family in families]) <= 0.05


def test_a_planted_effect_passes_among_many_that_have_none():
    found = [effect([0.3 + 0.6 * (seed == 0), 0.3, 0.3], seed) for seed in range(13)]
    first, *others = compared(found[:10], found[10:])
    assert first.passed and first.p_corrected == pytest.approx(13 * first.p)
    assert not any(test.passed for test in others)


def test_steering_passes_only_with_more_than_the_nulls_give():
    candidate = effect([0.7, 0.2, 0.2], seed=0)
    idle, lucky = effect([0.2, 0.2, 0.2], seed=1), effect([0.65, 0.2, 0.2], seed=2)
    assert compared([candidate], [idle])[0].passed
    beside_luck = compared([candidate], [idle, lucky])[0]
    assert beside_luck.passed is False and beside_luck.least == lucky.effect
    assert compared([candidate], [])[0].passed is None


def test_too_few_documents_or_answers_give_no_number():
    rng, verdicts, targets = np.random.default_rng(0), np.zeros((3, 9), int), np.zeros(9, int)
    assert scores.steering_effect(verdicts, targets, np.arange(9) % 3, rng).interval is None
    verdicts[1, :4] = UNJUDGED
    assert scores.steering_effect(verdicts, targets, np.arange(9), rng) is None
