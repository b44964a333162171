"""Figures of candidates: each one's simplex, curves and prediction, and all of them together."""

from itertools import combinations
from typing import Any

import numpy as np
import plotly.graph_objects as go

from belief_lab.report.style import COLOURS, GREY, LEGEND_ABOVE, PLANE, as_colours
from belief_lab.stats.simplex import polygon
from belief_lab.studies.geometry.report.passages import blend, vertex_colour

Entry = dict[str, Any]
HEIGHT = 350
INK = "#333"
"""For what belongs to no vertex, since colours stand for vertices."""


def ternary(drawing: Entry) -> go.Figure:
    weights = np.array(drawing["weights"])
    places = weights @ polygon(weights.shape[1])
    if weights.shape[1] == 2:  # spread a segment's rows sideways, so that they can be seen
        places[:, 0] += np.linspace(-0.15, 0.15, len(places))
    return _in_polygon(_rows(places, weights), weights.shape[1])


def centroids(drawing: Entry, contexts: Entry | None) -> go.Figure:
    weights = np.array(drawing["centroids"], float)
    numbers = [f["number"] for f in contexts["features"]] if contexts else range(len(weights))
    x, y = (weights @ polygon(weights.shape[1])).T
    points = go.Scatter(
        x=x,
        y=y,
        text=[str(number) for number in numbers],
        mode="markers+text" if len(weights) <= 12 else "markers",
        textposition="top center",
        textfont_size=10,
        hoverinfo="text",
        marker={"size": 9, "color": _blend(weights), "line": {"color": "white", "width": 1}},
    )
    return _in_polygon(points, weights.shape[1])


def linear_view(drawing: Entry) -> go.Figure:
    rows = _rows(np.array(drawing["plane"]), np.array(drawing["weights"]))
    figure = go.Figure([rows, *_outline(np.array(drawing["corners"]), 1.2)])
    return figure.update_layout(
        height=HEIGHT,
        showlegend=False,
        xaxis_title="first principal axis",
        yaxis={"title": "second principal axis", "scaleanchor": "x"},
    )


def elbows(search: Entry, chosen: int) -> go.Figure:
    figure = go.Figure()
    curves = {
        "reconstruction": (1, [1, *search["reconstruction"]]),
        "simplex penalty": (2, search["penalty"]),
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


def prediction(drawing: Entry) -> go.Figure | None:
    splits = {name: np.array(pairs) for name, pairs in drawing["by_target"].items() if pairs}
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


def prediction_and_steering(entries: list[Entry]) -> go.Figure | None:
    steered = [e for e in entries if e["steering"]["effect"] is not None and "prediction_r2" in e]
    if not steered:
        return None
    gains = [e["prediction_r2"]["barycentric"] - e["prediction_r2"]["best_latent"] for e in steered]
    points = [(e, gain, e["steering"]["effect"]) for e, gain in zip(steered, gains, strict=True)]
    figure = _by_kind(points).add_hline(0, line={"color": GREY, "width": 1})
    return figure.update_layout(
        xaxis_title="R² of the targets: barycentric less best latent", yaxis_title="steering effect"
    )


def search_overview(table: list[Entry], tested: list[Entry]) -> go.Figure | None:
    """By the quick test of updating or, where there was none, by shape."""
    verdicts = {entry["id"]: entry["belief_like"] for entry in tested}
    axes = {"screen.updated": "updated", "screen.carried": "carried"}
    if not any("screen.carried" in row for row in table):
        axes = {"search.elbow.strength": "strength of the elbow", "search.tightness": "cornered"}
    (x, across), (y, up) = axes.items()
    rows: list[Entry] = [row | {"belief_like": verdicts.get(row["id"])} for row in table]
    if len(points := [(row, row[x], row[y]) for row in rows if row.get(y) is not None]) < 2:
        return None
    return _by_kind(points).update_layout(xaxis_title=across, yaxis_title=up)


def _by_kind(points: list[tuple[Entry, float, float]]) -> go.Figure:
    styles = {
        "null": {"color": GREY, "symbol": "circle-open", "size": 7},
        "candidate": {"color": COLOURS[0], "size": 7},
        "belief-like candidate": {"color": COLOURS[1], "symbol": "star", "size": 13},
    }

    def kind(entry: Entry) -> str:
        real = "belief-like candidate" if entry["belief_like"] else "candidate"
        return "null" if entry["is_null"] else real

    figure = go.Figure(layout={"legend": LEGEND_ABOVE, "showlegend": True})
    for name, marker in styles.items():
        if own := [(e["id"], x, y) for e, x, y in points if kind(e) == name]:
            ids, x, y = zip(*own, strict=True)
            figure.add_scatter(x=x, y=y, text=ids, name=name, mode="markers", marker=marker)
    return figure


def _blend(weights: np.ndarray) -> list[str]:
    return as_colours(blend(weights))


def _rows(places: np.ndarray, weights: np.ndarray) -> go.Scatter:
    x, y = places.astype(np.float32).T
    marker = {"size": 3.5, "color": _blend(weights), "opacity": 0.7}
    return go.Scatter(x=x, y=y, mode="markers", marker=marker, hoverinfo="skip")


def _outline(corners: np.ndarray, outward: float) -> list[go.Scatter]:
    gap = np.full(2, np.nan)
    edges = np.array([point for a, b in combinations(corners, 2) for point in (a, b, gap)])
    middle = corners.mean(0)
    away = (corners - middle) / np.linalg.norm(corners - middle, axis=1, keepdims=True).clip(1e-9)
    x, y = (corners + (outward - 1) * abs(corners - middle).max() * away).T
    names = [f"<b>V{k}</b>" for k in range(len(corners))]
    colours = [vertex_colour(k) for k in range(len(corners))]
    line = {"color": "#555", "width": 1}
    badge = {"size": 26, "color": "white", "line": {"color": colours, "width": 3}}
    return [
        go.Scatter(x=edges[:, 0], y=edges[:, 1], mode="lines", line=line, hoverinfo="skip"),
        go.Scatter(x=x, y=y, text=names, mode="markers+text", marker=badge, hoverinfo="skip"),
    ]


def _in_polygon(points: go.Scatter, k: int) -> go.Figure:
    figure = go.Figure([points, *_outline(polygon(k), 1.2)])
    margin = {"l": 10, "r": 10, "t": 10, "b": 10}
    figure.update_layout(height=HEIGHT, showlegend=False, margin=margin)
    return figure.update_xaxes(PLANE, range=[-1.4, 1.4]).update_yaxes(PLANE, scaleanchor="x")
