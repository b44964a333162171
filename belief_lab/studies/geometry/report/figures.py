"""Figures of candidates: each one's simplex, curves and prediction, and all of them together."""

from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np
import plotly.graph_objects as go

from belief_lab.report.corners import blend, corner_colour, ring_places
from belief_lab.report.style import COLOURS, GREY, LEGEND_ABOVE, PLANE, as_colours
from belief_lab.stats.simplex import polygon
from belief_lab.studies.geometry.results import CandidateResult, Ranked
from belief_lab.studies.geometry.stages.archetypes import Search
from belief_lab.studies.geometry.stages.assessment import Drawing
from belief_lab.studies.geometry.stages.examples import Excerpts

HEIGHT = 350
INK = "#333"
"""For what belongs to no vertex, since colours stand for vertices."""
LABEL_GAP = 0.35
"""A centroid that lies nearer than this to a labelled one is named only on hover."""
NULL, CANDIDATE, FIND = "null", "candidate", "belief-like candidate"
MARKERS = {
    NULL: {"color": GREY, "symbol": "circle-open", "size": 7},
    CANDIDATE: {"color": COLOURS[0], "size": 7},
    FIND: {"color": COLOURS[1], "symbol": "star", "size": 13},
}


def ternary(drawing: Drawing) -> go.Figure:
    weights = drawing.weights
    if weights.shape[1] == 2:
        return _histogram(weights[:, 1])
    return _in_polygon(_rows(weights @ polygon(weights.shape[1]), weights), weights.shape[1])


def centroids(drawing: Drawing, contexts: Excerpts | None) -> go.Figure | None:
    weights = drawing.centroids
    if len(weights) < 2:
        return None
    numbers = [f.number for f in contexts.features] if contexts else range(len(weights))
    places, labelled = weights @ polygon(weights.shape[1]), list[int]()
    for n, place in enumerate(places):
        if all(np.linalg.norm(place - places[other]) > LABEL_GAP for other in labelled):
            labelled.append(n)
    points = go.Scatter(
        x=places[:, 0],
        y=places[:, 1],
        text=[str(number) if n in labelled else "" for n, number in enumerate(numbers)],
        hovertext=[str(number) for number in numbers],
        mode="markers+text",
        textposition="middle right",
        textfont_size=11,
        hoverinfo="text",
        marker={"size": 9, "color": _blend(weights), "line": {"color": "white", "width": 1}},
    )
    return _in_polygon(points, weights.shape[1])


def linear_view(drawing: Drawing) -> go.Figure | None:
    """None for a state of one dimension, which has no shape beyond that of its weights."""
    if not drawing.plane[:, 1].any():
        return None
    corners, middle = drawing.corners, drawing.corners.mean(0)
    reach = np.linalg.norm(np.r_[corners, drawing.plane] - middle, axis=1)
    radius = 1.2 * max(reach[: len(corners)].max(), np.quantile(reach, 0.99))
    badges = middle + radius * ring_places(corners - middle)
    figure = go.Figure([_rows(drawing.plane, drawing.weights), *_outline(corners, badges)])
    return figure.update_layout(
        height=HEIGHT,
        showlegend=False,
        margin_t=10,
        xaxis_title="first principal axis",
        yaxis={"title": "second principal axis", "scaleanchor": "x"},
    )


def elbows(search: Search | None, chosen: int) -> go.Figure | None:
    if not search:
        return None
    figure = go.Figure()
    curves = {
        "reconstruction": (1, [1, *search.reconstruction]),
        "simplex penalty": (2, search.penalty),
    }
    for dash, (name, (first, losses)) in zip(("solid", "dash"), curves.items(), strict=True):
        ks = list(range(first, first + len(losses)))
        figure.add_scatter(
            x=ks, y=np.clip(losses, 1e-7, None), name=name, line={"color": INK, "dash": dash}
        )
    figure.add_vline(chosen, line={"color": GREY, "dash": "dot"})
    return figure.update_layout(
        height=HEIGHT,
        legend=LEGEND_ABOVE,
        xaxis={"title": "vertices K", "dtick": 1},
        yaxis={"title": "held-out loss", "type": "log", "exponentformat": "power", "dtick": 1},
    )


def prediction(drawing: Drawing) -> go.Figure | None:
    splits = {name: np.array(pairs) for name, pairs in drawing.by_target.items() if pairs}
    if not splits:
        return None
    figure = go.Figure()
    for name, pairs in splits.items():
        symbol = "circle" if name == "near_vertex" else "diamond-open"
        marker = {"color": INK, "symbol": symbol, "size": 6, "opacity": 0.75}
        figure.add_scatter(
            x=pairs[:, 1], y=pairs[:, 0], name=name.replace("_", " "), mode="markers", marker=marker
        )
    values = np.concatenate(list(splits.values()))
    ends = [values.min(), values.max()]
    figure.add_scatter(
        x=ends, y=ends, mode="lines", line={"color": GREY, "width": 1}, showlegend=False
    )
    return figure.update_layout(
        height=HEIGHT,
        legend=LEGEND_ABOVE,
        xaxis_title="R², best single latent",
        yaxis_title="R², barycentric",
    )


def prediction_and_steering(entries: Sequence[CandidateResult]) -> go.Figure | None:
    points = [
        (entry.ranked, r2["barycentric"] - r2["best_latent"], entry.steering.effect)
        for entry in entries
        if (r2 := entry.measured.prediction_r2) and entry.steering.effect is not None
    ]
    if not points:
        return None
    figure = _by_kind(points, entries).add_hline(0, line={"color": GREY, "width": 1})
    return figure.update_layout(
        xaxis_title="R²: barycentric less best latent", yaxis_title="steering effect"
    )


def search_overview(
    searched: Sequence[Ranked], entries: Sequence[CandidateResult]
) -> go.Figure | None:
    """By the quick test of updating or, where there was none, by shape."""
    points = [(r, r.screen.updated, r.screen.carried) for r in searched if r.screen]
    across, up = "updated", "carried"
    if not points:
        points = [(r, r.search.elbow.strength, r.search.tightness) for r in searched if r.search]
        across, up = "strength of the elbow", "cornered"
    if len(points) < 2:
        return None
    return _by_kind(points, entries).update_layout(xaxis_title=across, yaxis_title=up)


def _by_kind(
    points: Sequence[tuple[Ranked, float, float]], entries: Sequence[CandidateResult]
) -> go.Figure:
    found = {entry.id for entry in entries if entry.verdict.belief_like}

    def kind(ranked: Ranked) -> str:
        if ranked.proposal.is_null:
            return NULL
        return FIND if ranked.proposal.id in found else CANDIDATE

    figure = go.Figure(layout={"legend": LEGEND_ABOVE, "showlegend": True})
    for name, marker in MARKERS.items():
        if own := [(ranked.proposal.id, x, y) for ranked, x, y in points if kind(ranked) == name]:
            ids, x, y = zip(*own, strict=True)
            figure.add_scatter(x=x, y=y, text=ids, name=name, mode="markers", marker=marker)
    return figure


def _histogram(values: np.ndarray) -> go.Figure:
    counts, edges = np.histogram(values, 40)
    middles = (edges[1:] + edges[:-1]) / 2
    bars = go.Bar(x=middles, y=counts, marker_color=_blend(np.c_[1 - middles, middles]))
    return go.Figure(bars).update_layout(
        height=HEIGHT, bargap=0, margin_t=10, xaxis_title="weight on V1", yaxis_title="test rows"
    )


def _blend(weights: np.ndarray) -> list[str]:
    return as_colours(blend(weights))


def _rows(places: np.ndarray, weights: np.ndarray) -> go.Scatter:
    x, y = places.astype(np.float32).T
    marker = {"size": 3.5, "color": _blend(weights), "opacity": 0.7}
    return go.Scatter(x=x, y=y, mode="markers", marker=marker, hoverinfo="skip")


def _outline(corners: np.ndarray, badges: np.ndarray) -> list[go.Scatter]:
    """The simplex's edges, and each vertex's name at the end of a dotted line."""
    names = [f"<b>V{k}</b>" for k in range(len(corners))]
    colours = [corner_colour(k) for k in range(len(corners))]
    ring = {"size": 26, "color": "white", "line": {"color": colours, "width": 3}}
    x, y = badges.T
    return [
        _lines(combinations(corners, 2), "solid"),
        _lines(zip(corners, badges, strict=True), "dot"),
        go.Scatter(x=x, y=y, text=names, mode="markers+text", marker=ring, hoverinfo="skip"),
    ]


def _lines(ends: Iterable[tuple[np.ndarray, np.ndarray]], dash: str) -> go.Scatter:
    gap = np.full(2, np.nan)
    x, y = np.array([point for start, end in ends for point in (start, end, gap)]).T
    line = {"color": "#555", "width": 1, "dash": dash}
    return go.Scatter(x=x, y=y, mode="lines", line=line, hoverinfo="skip")


def _in_polygon(points: go.Scatter, k: int) -> go.Figure:
    figure = go.Figure([points, *_outline(polygon(k), 1.2 * polygon(k))])
    margin = {"l": 10, "r": 10, "t": 10, "b": 10}
    figure.update_layout(height=HEIGHT, showlegend=False, margin=margin)
    return figure.update_xaxes(PLANE, range=[-1.4, 1.4]).update_yaxes(PLANE, scaleanchor="x")
