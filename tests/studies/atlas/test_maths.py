"""The atlas's parts, each against an oracle."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from belief_lab.language.edits import Edit
from belief_lab.language.gradients import fisher_gradients
from belief_lab.language.models import open_model
from belief_lab.language.sites import Site
from belief_lab.states.timeline import Timeline
from belief_lab.studies.atlas.harm import divergences, donors_of
from belief_lab.studies.atlas.maths import chains
from belief_lab.studies.atlas.maths.corners import arriving_tokens, corner_weights
from belief_lab.studies.atlas.maths.grouping import grouped
from belief_lab.studies.atlas.maths.latches import readable_latches
from belief_lab.studies.atlas.maths.readers import Sums
from belief_lab.studies.atlas.maths.reducing import Effects, families_of
from belief_lab.studies.atlas.maths.sharpening import candidates_in
from belief_lab.studies.atlas.promoting import common_tokens
from belief_lab.studies.atlas.refining import _covariance_with_predictions
from belief_lab.studies.atlas.text import Text
from tests import tiny_models


def timeline_of(lengths, tokens):
    documents = np.repeat(np.arange(len(lengths)), lengths)
    positions = np.concatenate([np.arange(length) for length in lengths])
    return Timeline(documents, positions, tokens, np.ones(len(tokens), bool))


@pytest.mark.parametrize("seed", range(3))
def test_the_posterior_equals_that_of_all_paths(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, 7, 4)
    timeline = timeline_of(lengths, np.zeros(lengths.sum(), int))
    evidence, (on, off) = (
        rng.normal(size=lengths.sum()),
        rng.uniform(0.05, 0.95, (2, lengths.sum())),
    )
    steps = chains.Steps(timeline)
    packed = (torch.from_numpy(own[steps.order, None]) for own in (evidence, on, off))
    found = chains.smoothed(*packed, torch.tensor([0.3]), steps)
    for document, length in enumerate(lengths):
        rows = np.flatnonzero(timeline.documents == document)
        paths = np.array(list(product([0, 1], repeat=length)))
        before, after = paths[:, :-1], paths[:, 1:]
        switching = np.where(before, off[rows[1:]], on[rows[1:]])
        chances = np.where(before == after, 1 - switching, switching).prod(1)
        chances *= np.where(paths[:, 0], 0.3, 0.7) * np.exp(paths @ evidence[rows])
        chances /= chances.sum()
        own = steps.restore[rows]
        assert found.on[own, 0].numpy() == pytest.approx(chances @ paths, abs=1e-4)
        assert found.turned_on[own[1:], 0].numpy() == pytest.approx(
            chances @ (after > before), abs=1e-4
        )


def test_readers_from_added_sums_equal_scikit_learns():
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(300, 6)) * np.arange(1, 7) + 1).astype(np.float32)
    y = (x[:, :2] + rng.normal(size=(300, 2))).astype(np.float32)
    first, second = (Sums.of(*map(torch.from_numpy, (x[s], y[s]))) for s in np.s_[:100, 100:])
    scaler = StandardScaler().fit(x)
    expected = Ridge(alpha=0.1 * len(x)).fit(scaler.transform(x), y).coef_ / scaler.scale_
    assert pytest.approx(expected, abs=1e-4) == (first + second).weights(0.1).numpy().T


@pytest.mark.parametrize("strength", [1.0, 0.0])
def test_states_that_exclude_each_other_are_one_and_noise_gives_none(strength):
    """Tokens 0 to 2 set a state with three values, and 3 and 4 set a latch."""
    rng, length, count = np.random.default_rng(0), 40, 150
    tokens = rng.integers(30, size=(count, length))
    truth = np.zeros((count, length, 2), int)
    for position in range(1, length):
        token = tokens[:, position]
        truth[:, position, 0] = np.where(token < 3, token, truth[:, position - 1, 0])
        truth[:, position, 1] = np.where(
            np.isin(token, [3, 4]), token - 3, truth[:, position - 1, 1]
        )
    planted = np.c_[np.eye(3)[truth[..., 0].ravel()], truth[..., 1].ravel()]
    rows = strength * planted @ rng.normal(size=(4, 12)) + 0.5 * rng.normal(size=(tokens.size, 12))
    timeline = timeline_of([length] * count, tokens.ravel())
    candidates = candidates_in(torch.tensor(timeline.centred(rows)).float(), timeline, rng)
    found = []
    for members in grouped(candidates, timeline):
        weights = corner_weights(candidates.on[:, members].numpy())
        found.append(sorted(own[0] for own in arriving_tokens(weights, timeline) if len(own)))
    assert sorted(found) == ([[0, 1, 2], [3, 4]] if strength else [])


def test_a_rare_latch_is_the_most_readable_rule_of_two_tokens():
    rng, length, count = np.random.default_rng(0), 40, 150
    tokens = rng.integers(1, 12, size=(count, length))
    tokens[rng.random(tokens.shape) < 0.005] = 0
    on = tokens == 0
    for position in range(1, length):
        on[:, position] |= on[:, position - 1] & (tokens[:, position] != 1)
    rows = np.outer(on, rng.normal(size=12)) + rng.normal(size=(on.size, 12))
    timeline = timeline_of([length] * count, tokens.ravel())
    found = readable_latches(torch.tensor(rows).float(), timeline, count=1)
    assert np.array_equal(found[:, 0], on.ravel())


@pytest.mark.parametrize("states", [[0, 0, 1], [1, 1, 0]])
def test_a_wide_state_takes_in_its_variant_whichever_was_found_first(states):
    correlation = np.array([[1, 0, 0.6], [0, 1, 0], [0.6, 0, 1]])
    with_predictions = np.array([[1, -1, 0], [1, 1, -2], [1, 0, -1]], float)
    [family] = families_of(Effects(correlation, with_predictions), np.array(states))
    assert family.members == [0, 1, 2]
    assert family.mixes.shape == (2, 3)


@pytest.mark.parametrize(("link", "members"), [(0.6, [[0, 1, 3, 2]]), (0, [[0, 1, 3], [2]])])
def test_a_variant_of_a_variant_joins_the_family_and_an_unrelated_state_does_not(link, members):
    correlation = np.eye(4)
    correlation[[0, 3], [3, 0]], correlation[[2, 3], [3, 2]] = 0.6, link
    with_predictions = np.array([[1, -1, 0], [1, 1, -2], [0, 1, -1], [1, 0, -1]], float)
    families = families_of(Effects(correlation, with_predictions), np.array([0, 0, 1, 2]))
    assert [family.members for family in families] == members


def test_large_moves_of_an_unlikely_tokens_logit_do_not_merge_states():
    correlation = np.array([[1, 0.4], [0.4, 1]])
    series = np.random.default_rng(0).multivariate_normal([0, 0], correlation, 4000)
    logits = np.c_[series, np.zeros(len(series)), 50 * series.sum(1) - 1000]
    model = SimpleNamespace(logits=lambda hidden, columns: hidden[:, columns])
    sample = SimpleNamespace(
        at=lambda _: torch.tensor(logits).float(),
        text=SimpleNamespace(timeline=timeline_of([4000], np.arange(4000) % 4)),
    )
    effects = Effects(correlation, _covariance_with_predictions(model, series, sample))
    assert [family.members for family in families_of(effects, np.arange(2))] == [[0], [1]]


def test_a_token_of_one_file_is_never_promoted():
    tokens, groups = np.repeat([1, 2], 100), np.r_[np.arange(100), np.zeros(100, int)]
    assert common_tokens(tokens, groups).tolist() == [1]
    assert common_tokens(tokens, np.zeros(200, int)).tolist() == [1, 2]


@pytest.mark.parametrize("save", [tiny_models.save_gpt2, tiny_models.save_gemma2])
def test_the_estimated_harm_is_that_of_a_real_edit(tmp_path, save):
    save(tmp_path)
    model, site, rng = open_model(tmp_path), Site(1), np.random.default_rng(0)
    chunks = rng.integers(tiny_models.VOCABULARY, size=(200, 16))
    everywhere = np.ones(chunks.shape, bool)
    size = 0.02 * model.read(chunks[:8], [site])[0].std().item()
    write = rng.normal(size=(2, model.width)).astype(np.float32)
    change = size * rng.normal(size=(*chunks.shape, 2)).astype(np.float32)
    before, after = (
        model.probabilities(chunks, everywhere, edit).astype(float)
        for edit in (None, Edit(site, change @ write, everywhere))
    )
    measured = (before * np.log(before / after) - before + after).sum()
    estimated = sum(
        divergences(gradient, change[batch], write, window=2)[0].sum()
        for batch, [gradient] in fisher_gradients(model, chunks, np.full(200, 16), [site], rng)
    )
    assert estimated == pytest.approx(measured, rel=0.2)


def test_a_donor_is_of_another_group():
    groups = np.array([4, 4, 4, 0, 9, 9, 2, 7])
    text = Text(*[np.zeros(len(groups))] * 3, groups, np.zeros(len(groups)))
    for seed in range(5):
        assert (groups[donors_of(text, np.random.default_rng(seed))] != groups).all()
