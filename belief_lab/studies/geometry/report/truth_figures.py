"""Figures that need a known process: recovery, the tokens' geometry, and where latents fire."""

from collections.abc import Collection
from dataclasses import asdict
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from belief_lab.report.style import COLOURS, GREY, PLANE
from belief_lab.studies.geometry.results import Recoveries

Arrays = dict[str, np.ndarray]
LATENTS_ACROSS = 24
BARS = {
    "independent_subspaces": "independent subspaces",
    "slow_subspaces": "slow subspaces",
    "k_subspaces": "k-subspace clusters",
    "full_residual": "whole residual stream",
    "current_token": "current token",
    "random_partition": "random partition of latents",
    "untrained_model": "clusters, untrained model",
}


def recovery(scores: Recoveries) -> go.Figure:
    methods = {name: scored.mean_r2 for name, scored in scores.methods.items() if scored}
    values = methods | {n: r2 for n, r2 in asdict(scores.baselines).items() if r2 is not None}
    names = [name for name in BARS if name in values]
    bars = go.Bar(
        y=[BARS[name] for name in names],
        x=[values[name] for name in names],
        text=[f"{values[name]:.2f}" for name in names],
        textposition="outside",
        orientation="h",
        marker_color=[COLOURS[0] if name in methods else GREY for name in names],
    )
    return go.Figure(bars).update_layout(
        height=300,
        margin_t=10,
        xaxis={"title": "held-out R²", "range": [0, 1.25]},
        yaxis_autorange="reversed",
    )


def token_views(truth: Arrays, components: Collection[str]) -> go.Figure:
    axes = {name: truth[f"axes/{name}"] for name in components}
    titles = [f"{name}: PC {a + 1}, {b + 1}" for name, (a, b) in axes.items()]
    figure = _panels(titles, len(titles), 400 if len(titles) == 1 else 250)
    for column, name in enumerate(components):
        points, tokens = truth["principal"][:3000, axes[name]], truth[f"token/{name}"][:3000]
        marker = {"size": 2.5, "color": [COLOURS[token % len(COLOURS)] for token in tokens]}
        _scatter(figure, points, marker, 0, column)
    return figure


def densities(truth: Arrays, name: str, components: Collection[str]) -> list[go.Figure]:
    """A cluster's latents across, components down."""
    if f"density/{name}" not in truth:
        return []
    tiles, latents = truth[f"density/{name}"], truth[f"latents/{name}"]
    figures = []
    for first in range(0, len(latents), LATENTS_ACROSS):
        shown = slice(first, first + LATENTS_ACROSS)
        padded = np.pad(tiles[shown, ::-1], [(0, 0), (0, 0), (1, 1), (1, 1)])
        count, parts, size, _ = padded.shape
        mosaic = padded.transpose(1, 2, 0, 3).reshape(parts * size, count * size)
        scale = [[0, "white"], [0.003, "#e8edf2"], [0.5, "#56B4E9"], [1, "#002f52"]]
        image = go.Heatmap(
            z=mosaic, zmin=0, zmax=255, colorscale=scale, showscale=False, hoverinfo="skip"
        )
        bare = {"showline": False, "ticks": ""}
        figure = go.Figure(image).update_layout(height=42 * parts + 45, margin={"t": 5, "b": 35})
        figure.update_xaxes(bare, range=[0, LATENTS_ACROSS * size], **_ticks(latents[shown], size))
        figures.append(figure.update_yaxes(bare, **_ticks(list(components)[::-1], size)))
    return figures


def _ticks(names: Any, size: int) -> dict[str, Any]:
    return {"tickvals": (np.arange(len(names)) + 0.5) * size, "ticktext": [str(n) for n in names]}


def _panels(titles: list[str], across: int, height: int) -> go.Figure:
    down = len(titles) // across
    figure = make_subplots(
        down, across, subplot_titles=titles, horizontal_spacing=0.02, vertical_spacing=0.08
    )
    figure.update_annotations(font_size=13).update_xaxes(PLANE).update_yaxes(PLANE)
    for panel in range(1, len(titles) + 1):
        figure.layout[f"yaxis{panel}"].scaleanchor = f"x{panel if panel > 1 else ''}"
    margin = {"l": 5, "r": 5, "t": 30, "b": 5}
    return figure.update_layout(height=down * height, showlegend=False, margin=margin)


def _scatter(
    figure: go.Figure, points: np.ndarray, marker: dict[str, Any], row: int, column: int
) -> None:
    x, y = points.T
    trace = go.Scatter(x=x, y=y, mode="markers", marker=marker, hoverinfo="skip")
    figure.add_trace(trace, row + 1, column + 1)
