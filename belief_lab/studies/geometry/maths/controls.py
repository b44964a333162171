"""The six shape controls. Each gives its effect on test rows, for any weighting of documents."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from belief_lab.states.gains import LEAST_GROUPS
from belief_lab.states.hard import hard_states
from belief_lab.stats.regression import lookup, principal_axes
from belief_lab.stats.resampling import Effect, group_sums, least_share
from belief_lab.stats.ridge import least_squares
from belief_lab.studies.geometry.maths import rivals
from belief_lab.studies.geometry.maths.curves import is_closed, place_on_curve
from belief_lab.studies.geometry.maths.evidence import Evidence, Simplex
from belief_lab.studies.geometry.maths.hulls import COVERAGE, Hulls

SHUFFLES = 4
SEGMENT = "with two vertices it is a line, which has one dimension and no corners"


class CannotRun(Exception):
    """A control lacks what it needs; the message says what."""


def predictive(evidence: Evidence, rng: np.random.Generator) -> Effect:
    """The weights against each target's best single feature."""
    single = np.square(evidence.targets - best_single_feature(evidence)).sum(1)[~evidence.train]
    ours = _errors(evidence, evidence.weights)
    return _least_share(evidence, [single - ours, _spread(evidence) - ours], _spread(evidence))


def multidimensional(evidence: Evidence, rng: np.random.Generator) -> Effect:
    """What the weights add to any summary with fewer dimensions than their simplex."""
    if evidence.k == 2:
        raise CannotRun(SEGMENT)
    points, targets, train, k = evidence.points, evidence.targets, evidence.train, evidence.k
    summaries = [
        rivals.best_directions(np.c_[points, evidence.weights], targets, train, k - 2),
        rivals.steepest_directions(points[:, : k - 1], targets, train, k - 2),
        rivals.star(evidence.weights),
    ]
    if not is_closed(evidence.simplex.hulls.weights(points[train])):
        summaries.append(rivals.bent(place_on_curve(points[:, : k + 1], train, rng), train))
    return _added_to(evidence, summaries)


def graded(evidence: Evidence, rng: np.random.Generator) -> Effect:
    """What the weights add to the nearest vertex, and to a few hard states seen in noise."""
    plane, k = evidence.points[:, : evidence.k - 1], evidence.k
    states = [hard_states(plane, n, evidence.train, rng) for n in (k, k + 1)]
    return _added_to(evidence, [rivals.nearest_vertex(evidence.weights), *states])


def contextual(evidence: Evidence, rng: np.random.Generator) -> Effect:
    """What the weights predict among rows of the same token."""
    if evidence.tokens is None:
        raise CannotRun("no tokens were given")
    train, both = evidence.train, np.c_[evidence.weights, evidence.targets]
    _, cell, sizes = np.unique(2 * evidence.tokens + train, return_inverse=True, return_counts=True)
    shared = sizes[cell] > 1
    documents = len(np.unique(evidence.documents[shared & ~train]))
    if documents < LEAST_GROUPS or (shared & train).sum() < LEAST_GROUPS:
        raise CannotRun("too few rows share a token")
    within = both - lookup(cell, both, np.ones(len(both), bool))
    x, y = np.split(within, [evidence.k], axis=1)
    predicted = least_squares(x[train], y[train])(x)
    gain = (np.square(y) - np.square(y - predicted)).sum(1)[~train]
    return _least_share(evidence, [gain], _spread(evidence) * shared[~train])


def cornered(evidence: Evidence, rng: np.random.Generator) -> Effect:
    """How much larger than a simplex an ellipsoid must be to hold 95% of the rows.

    Both lie in the leading K − 1 axes. A spiky cloud of many dimensions casts a cornered shadow
    on those, so the effect is at most the cloud's flatness.
    """
    if evidence.k == 2:
        raise CannotRun(SEGMENT)
    test = ~evidence.train
    owner = np.unique(evidence.documents[test], return_inverse=True)[1]
    hulls, points = evidence.simplex.hulls, evidence.points[test]
    simplex, ellipsoid = hulls.log_sizes(points)
    squares = group_sums(np.square(points), evidence.documents[test])

    def effect(counts: np.ndarray) -> np.ndarray:
        tightness = _covering(ellipsoid, owner, counts) - _covering(simplex, owner, counts)
        return np.minimum(tightness, hulls.flatness(counts @ squares))

    return effect


def joint(evidence: Evidence, rng: np.random.Generator) -> Effect:
    """How much farther the rows lie from the simplex once each feature is shuffled alone."""
    test = ~evidence.train
    harms = _harms(evidence.simplex, evidence.features[test], evidence.active_share, rng)
    return _least_share(evidence, harms, np.square(evidence.points[test]).sum(1))


@dataclass(frozen=True)
class Control:
    measure: Callable[[Evidence, np.random.Generator], Effect]
    least: Literal["least_variance", "least_tightness", "least_misfit"]
    """The setting that holds its least effect."""
    failure: str
    """Completes "It was not shown that …"."""


CONTROLS = {
    "predictive": Control(
        predictive, "least_variance", "the mixture predicts better than a single feature"
    ),
    "multidimensional": Control(
        multidimensional, "least_variance", "each of its dimensions matters to the output"
    ),
    "graded": Control(graded, "least_variance", "places between the vertices matter"),
    "contextual": Control(contextual, "least_variance", "it tracks more than the current token"),
    "cornered": Control(
        cornered, "least_tightness", "the cloud has corners and lies in their span"
    ),
    "joint": Control(joint, "least_misfit", "its features depend on each other"),
}


def best_single_feature(evidence: Evidence) -> np.ndarray:
    """Each target as its best feature predicts it, chosen and fitted on the select rows."""
    train, mean = evidence.train, evidence.targets[evidence.train].mean(0)
    x = evidence.features - evidence.features[train].mean(0)
    moments = x[train].T @ (evidence.targets[train] - mean)
    slopes = moments / np.square(x[train]).sum(0).clip(1e-12)[:, None]
    best = (moments * slopes).argmax(0)
    return mean + x[:, best] * slopes[best, np.arange(len(best))]


def shape_effects(
    simplex: Simplex, features: np.ndarray, active_share: float, rng: np.random.Generator
) -> tuple[float, float]:
    """The effects of `cornered` and `joint`, which need no targets."""
    points = simplex.frame(features)
    tight, round_ = np.quantile(simplex.hulls.log_sizes(points), COVERAGE, axis=1)
    harm = np.sum(_harms(simplex, features, active_share, rng), axis=1).min()
    flatness = simplex.hulls.flatness(np.square(points).sum(0))
    return float(min(round_ - tight, flatness)), float(harm / np.square(points).sum())


def shuffle_features(
    features: np.ndarray, active_share: float, rng: np.random.Generator
) -> np.ndarray:
    """The active rows that shuffling each column alone would give, inactive rows included.

    Rare features seldom fire together. Shuffling the active rows alone would make them do so, and
    independent features would then look related.
    """
    rows, width = features.shape
    rates = active_share * (features != 0).mean(0)
    first = rates * np.r_[1, np.cumprod(1 - rates)[:-1]]
    if not first.any():
        return features
    lead = rng.choice(width, (rows, 1), p=first / first.sum()) - np.arange(width)
    fires = (lead == 0) | ((lead < 0) & (rng.random(features.shape) < rates))
    shuffled = np.zeros_like(features)
    for column in np.flatnonzero(rates):
        values = features[features[:, column] != 0, column]
        shuffled[fires[:, column], column] = np.resize(
            rng.permutation(values), fires[:, column].sum()
        )
    return shuffled


def _harms(
    simplex: Simplex, features: np.ndarray, active_share: float, rng: np.random.Generator
) -> list[np.ndarray]:
    """What each kind of shuffle adds to each row's squared distance from the simplex.

    Independent amounts of anything fill one corner of a simplex, in whatever basis they are read.
    So besides the features, the amounts along the edges from each vertex are shuffled.
    """
    points, hulls = simplex.frame(features), simplex.hulls

    def by_feature() -> np.ndarray:
        shuffled = simplex.frame(shuffle_features(features, active_share, rng))
        return _stretched(shuffled, points, hulls.d)

    shuffles: list[Callable[[], np.ndarray]] = [by_feature]
    if hulls.d > 1:
        shuffles += [partial(_shuffle_edges, points, hulls, v, rng) for v in range(hulls.d + 1)]
    before = hulls.misfit(points)
    return [
        np.mean([hulls.misfit(shuffle()) for _ in range(SHUFFLES)], axis=0) - before
        for shuffle in shuffles
    ]


def _stretched(points: np.ndarray, like: np.ndarray, d: int) -> np.ndarray:
    """Points whose first d axes have the mean and covariance of `like`; the rest grow with them.

    Shuffling redundant features shrinks a cloud, which would otherwise pass for a better fit.
    """
    roots = []
    for cloud in (points, like):
        variances, axes = principal_axes(cloud[:, :d])
        roots.append(axes * np.sqrt(variances) @ axes.T)
    own, wanted = roots
    centred = points - points.mean(0)
    growth = np.linalg.norm(wanted) / max(float(np.linalg.norm(own)), 1e-12)
    span = centred[:, :d] @ np.linalg.pinv(own) @ wanted
    return np.c_[span, growth * centred[:, d:]] + like.mean(0)


def _shuffle_edges(
    points: np.ndarray, hulls: Hulls, vertex: int, rng: np.random.Generator
) -> np.ndarray:
    weights = rng.permuted(hulls.weights(points), axis=0)
    weights[:, vertex] += 1 - weights.sum(1)
    return np.c_[weights @ hulls.vertices(), points[:, hulls.d :]]


def _errors(evidence: Evidence, design: np.ndarray) -> np.ndarray:
    """Each test row's squared error, from a regression on the select rows."""
    y, train = evidence.targets, evidence.train
    return np.square(y[~train] - least_squares(design[train], y[train])(design[~train])).sum(1)


def _spread(evidence: Evidence) -> np.ndarray:
    y = evidence.targets[~evidence.train]
    return np.square(y - y.mean(0)).sum(1)


def _added_to(evidence: Evidence, designs: Iterable[np.ndarray]) -> Effect:
    gains = [_errors(evidence, d) - _errors(evidence, np.c_[d, evidence.weights]) for d in designs]
    return _least_share(evidence, gains, _spread(evidence))


def _least_share(evidence: Evidence, gains: list[np.ndarray], whole: np.ndarray) -> Effect:
    return least_share(gains, whole, evidence.documents[~evidence.train])


def _covering(sizes: np.ndarray, owner: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The size that holds COVERAGE of the rows, when each counts as often as its document."""
    order = np.argsort(-sizes)[: max(50, len(sizes) // 3)]
    allowed = (1 - COVERAGE) * (counts @ np.bincount(owner))
    left_out = (counts[:, owner[order]].cumsum(1) <= allowed[:, None]).sum(1)
    return sizes[order[left_out.clip(max=len(order) - 1)]]
