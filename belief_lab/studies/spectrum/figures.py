"""The interactive figures in the detail of a spectrum report."""

from collections.abc import Callable
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.colors import sample_colorscale

from belief_lab.report.style import COLOURS, GREY, LEGEND_ABOVE, SEQUENTIAL, as_label
from belief_lab.studies.spectrum.names import display_names
from belief_lab.studies.spectrum.points import Points
from belief_lab.studies.spectrum.results import RepresentationResult, Results

Bar = tuple[float | None, float | None]
"""A mean over splits, and their spread."""
LINEAR, MLP, ABLATED, ERASED, PALE = COLOURS[0], COLOURS[5], COLOURS[1], COLOURS[2], "#CDD1D5"


def _bars(
    results: Results,
    bars_of: Callable[[RepresentationResult], list[Bar]],
    colours: dict[str, str],
    axis: str,
) -> go.Figure:
    """For each representation, a bar for each series that `colours` names."""
    names = [as_label(name, 14) for name in display_names(results).values()]
    by_series = zip(*map(bars_of, results.representations.values()), strict=True)
    figure = go.Figure()
    for (label, colour), bars in zip(colours.items(), by_series, strict=True):
        means, spreads = zip(*bars, strict=True)
        if any(mean is not None for mean in means):
            error = {"array": spreads, "thickness": 1, "width": 3, "color": "#222"}
            figure.add_bar(x=names, y=means, error_y=error, name=label, marker_color=colour)
    return figure.update_layout(
        yaxis={"title": axis, "zeroline": True, "zerolinecolor": "#333"},
        xaxis_type="category",
        legend=LEGEND_ABOVE,
        showlegend=True,
        margin_t=60,
    )


def _bar(scores: object, figure: str) -> Bar:
    """A probe that was not trained has no spread."""
    return getattr(scores, figure), getattr(scores, f"{figure}_sd", None)


def score_probes(results: Results) -> go.Figure:
    def bars(each: RepresentationResult) -> list[Bar]:
        return [_bar(each.ridge, "r2"), _bar(each.mlp_regressor, "r2")]

    return _bars(results, bars, {"Ridge": LINEAR, "MLP": MLP}, "Score R²")


def tier_probes(results: Results) -> go.Figure:
    def bars(each: RepresentationResult) -> list[Bar]:
        return [_bar(each.logistic, "f1"), _bar(each.mlp_classifier, "f1")]

    return _bars(results, bars, {"Logistic": LINEAR, "MLP": MLP}, "Tier weighted F1")


def ridge_ablation(results: Results) -> go.Figure:
    def bars(each: RepresentationResult) -> list[Bar]:
        removals = ("random_r2", "permuted_r2", "ridge_r2")
        ablated = [_bar(each.ablation.linear, figure) for figure in removals]
        return [_bar(each.ridge, "r2"), *ablated, _bar(each.leace.linear, "ridge_r2")]

    colours = {"Intact": LINEAR, "Random": PALE, "Permuted": GREY, "Score": ABLATED}
    return _bars(results, bars, colours | {"LEACE": ERASED}, "Ridge R²")


def mlp_ablation(results: Results) -> go.Figure | None:
    def bars(each: RepresentationResult) -> list[Bar]:
        intact = _bar(each.mlp_regressor, "r2")
        return [intact, _bar(each.ablation, "mlp_r2"), _bar(each.leace, "mlp_r2")]

    figure = _bars(results, bars, {"Intact": LINEAR, "Score": ABLATED, "LEACE": ERASED}, "MLP R²")
    return figure if figure.data else None


def confusion(counts: np.ndarray, tiers: list[str]) -> go.Figure:
    ticks: dict[str, Any] = {
        "tickvals": list(range(len(tiers))),
        "ticktext": [as_label(t, 24) for t in tiers],
    }
    ticks |= {"range": [-0.5, len(tiers) - 0.5], "ticklabeloverflow": "allow"}
    heatmap = go.Heatmap(
        z=(counts / counts.sum(axis=1, keepdims=True).clip(1)).tolist(),
        customdata=counts.tolist(),
        zmin=0,
        zmax=1,
        colorscale="Blues",
        showscale=False,
        texttemplate="%{z:.2f}" if len(tiers) <= 12 else None,
        textfont={"size": 11},
        hovertemplate="%{y} read as %{x}: %{customdata}<extra></extra>",
    )
    return go.Figure(heatmap).update_layout(
        xaxis={"title": "Predicted tier", **ticks},
        yaxis={"title": "True tier", **ticks},
        height=420,
        margin_t=15,
    )


def shuffles(
    values: np.ndarray, observed: float | None, p: float | None, axis: str
) -> go.Figure | None:
    if p is None:
        return None
    counts, edges = np.histogram(values, bins=15)
    centres, width = ((edges[1:] + edges[:-1]) / 2).tolist(), edges[1] - edges[0]
    marker = {"color": GREY, "line": {"color": GREY, "width": 1}}
    figure = go.Figure(go.Bar(x=centres, y=counts.tolist(), width=width, marker=marker))
    figure.data[0].name = "Shuffled labels"
    figure.add_scatter(
        x=[observed] * 2,
        y=[0, int(counts.max())],
        mode="lines",
        line={"color": COLOURS[1], "width": 3},
        name=f"True labels, p = {p:.3g}",
    )
    return figure.update_layout(
        xaxis_title=axis, yaxis_title="Shuffles", legend=LEGEND_ABOVE, height=280
    )


def umap(points: Points, coordinates: np.ndarray, tiers: list[str], by: str) -> go.Figure:
    """A 2-D or 3-D map, coloured by "score" or by "tier", with each sentence on hover."""
    hover = [
        f"{as_label(text)}<br><i>{score:g}, {as_label(tiers[tier])}</i>"
        for text, score, tier in zip(points.text, points.score, points.tier, strict=True)
    ]
    marker: dict[str, Any] = {"color": getattr(points, by).tolist(), "colorscale": SEQUENTIAL}
    marker["colorbar"] = {"title": by.capitalize(), "thickness": 12, "outlinewidth": 0}
    if by == "tier":
        count = len(tiers)
        colours = sample_colorscale(SEQUENTIAL, count)
        steps = [[(n + edge) / count, colours[n]] for n in range(count) for edge in (0, 1)]
        marker |= {"colorscale": steps, "cmin": -0.5, "cmax": count - 0.5}
        names = [as_label(tier, 20) for tier in tiers]
        marker["colorbar"] |= {"tickvals": list(range(count)), "ticktext": names}
    is_3d = len(coordinates) == 3
    marker["size"] = (2.5 if is_3d else 5) * (1 if len(hover) < 1500 else 0.7)
    axes = dict(zip("xyz", coordinates.tolist(), strict=False))
    trace = (go.Scatter3d if is_3d else go.Scatter)(
        **axes, mode="markers", marker=marker, hovertext=hover, hoverinfo="text"
    )
    titles = {
        f"{axis}axis": {"title": f"UMAP {n}", "showticklabels": False, "ticks": ""}
        for n, axis in enumerate(axes, 1)
    }
    figure = go.Figure(trace).update_layout(height=420, margin={"t": 15, "b": 30, "l": 30})
    return figure.update_layout({"scene": titles} if is_3d else titles)
