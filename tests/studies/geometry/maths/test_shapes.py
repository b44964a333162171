"""Frames, simplices, hulls, extrema and elbows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from belief_lab import SimplexModel
from belief_lab.stats.archetypes import Frame
from belief_lab.stats.simplex import (
    alignment_error,
    barycentric,
    regular_simplex,
    vertex_errors,
)
from belief_lab.studies.geometry.maths.elbows import (
    Elbow,
    choose_vertices,
    find_elbow,
    published_filter,
)
from belief_lab.studies.geometry.maths.extrema import far_rows, laplacian_extrema
from belief_lab.studies.geometry.maths.hulls import Hulls, onto_simplex

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.integers(1, 8), st.integers(1, 30))
def test_a_frame_keeps_every_distance_of_the_full_width(seed, latents, width):
    rng = np.random.default_rng(seed)
    features, write = rng.random((20, latents)), rng.normal(size=(latents, width))
    frame, x = Frame.fit(features, write), features @ write
    np.testing.assert_allclose(pdist(frame(features)), pdist(x) / x.var(0).sum() ** 0.5, atol=1e-4)
    np.testing.assert_allclose(frame.features(frame(features)) @ write, x, atol=1e-4)


@given(seeds, st.integers(2, 8))
def test_barycentric_weights_invert_a_mixture(seed, k):
    weights, corners = np.random.default_rng(seed).dirichlet(np.ones(k), 9), regular_simplex(k)
    np.testing.assert_allclose(pdist(corners), pdist(corners)[0])
    np.testing.assert_allclose(barycentric(weights @ corners, corners), weights, atol=1e-9)


@given(seeds)
def test_no_probability_vector_is_nearer_than_the_projection(seed):
    rng = np.random.default_rng(seed)
    point, others = rng.normal(size=(1, 4)), rng.dirichlet(np.full(4, 0.2), 500)
    nearest = onto_simplex(point)
    assert nearest.min() >= 0 and nearest.sum() == pytest.approx(1)
    assert np.linalg.norm(point - nearest) <= np.linalg.norm(point - others, axis=1).min() + 1e-9


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("k", [2, 3, 4])
def test_laplacian_extrema_lie_in_different_corners(k, seed):
    rng = np.random.default_rng(seed)
    weights = rng.dirichlet(np.full(k, 0.7), 600)
    found = weights[laplacian_extrema(weights + rng.normal(0, 0.02, weights.shape), k, rng)]
    assert sorted(found.argmax(1)) == list(range(k))


def test_the_tighter_hull_is_the_clouds_own_shape():
    rng = np.random.default_rng(0)
    triangle, round_ = (
        rng.dirichlet(np.ones(3), 2000) @ regular_simplex(3),
        rng.normal(size=(2000, 2)),
    )
    gaps = []
    for points in (round_, triangle):
        hulls = Hulls.fit(points, points[far_rows(points, 3)])
        gaps.append(np.diff(np.quantile(hulls.log_sizes(points), 0.95, axis=1)).item())
    assert gaps[0] < 0 and gaps[1] > 0.1
    assert vertex_errors(hulls.vertices(), regular_simplex(3)).max() < 0.06


def test_alignment_ignores_the_order_of_vertices_and_sees_a_loose_fit():
    beliefs = np.random.default_rng(0).dirichlet(np.ones(3), 200)
    assert alignment_error(beliefs[:, [2, 1, 0]], beliefs) == pytest.approx(0, abs=1e-9)
    assert alignment_error(beliefs / 2 + 1 / 6, beliefs) == pytest.approx(3**-0.5)


@pytest.mark.parametrize("k", range(2, 8))
def test_the_elbow_of_a_regular_simplex_is_its_k(k):
    losses = [max(0, (k - tried) / (k - 1)) + 0.005 for tried in range(2, 9)]
    assert choose_vertices(losses, most=30).k == k


def test_the_published_elbow_and_filter_by_hand():
    assert find_elbow([1, 0.2, 0.1, 0.05, 0], 2) == Elbow(3, pytest.approx(0.55), True)
    assert not find_elbow([1, 0.9, 0.89, 0.88], 2).falls
    strong, weak = Elbow(3, 0.9, True), Elbow(3, 0.1, True)
    penalties = [strong, Elbow(5, 0.9, True), *[weak] * 5]
    assert published_filter([strong] * 2 + [weak] * 5, penalties) == [True] + [False] * 6


@pytest.mark.parametrize(("dimensions", "k"), [(1, 3), (2, 4), (2, 8)])
def test_more_vertices_than_a_cloud_has_room_for_still_fit_it(dimensions, k):
    rows = np.random.default_rng(0).dirichlet(np.ones(dimensions + 1), 300)
    model = SimplexModel(k, steps=150).fit(rows)
    weights = model.transform(rows)
    assert weights.shape == (300, k)
    assert np.square(model.inverse_transform(weights) - rows).mean() < 0.1 * rows.var(0).mean()
