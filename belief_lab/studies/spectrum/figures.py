"""The interactive figures in the detail of a spectrum report."""

from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.colors import sample_colorscale

from belief_lab.report.style import COLOURS, GREY, LEGEND_ABOVE, SEQUENTIAL, as_label

Found = dict[str, Any]


def _bars(found: dict[str, Found], series: dict[str, tuple[str, str, str]], axis: str) -> go.Figure:
    """Means by representation with their spread; a series is its section, key and colour."""
    figure = go.Figure()
    for label, (section, key, colour) in series.items():
        means = [each[section].get(key) for each in found.values()]
        if any(mean is not None for mean in means):
            spreads = [each[section].get(f"{key}_sd") for each in found.values()]
            error = {"array": spreads, "thickness": 1, "width": 3, "color": "#222"}
            figure.add_bar(x=list(found), y=means, error_y=error, name=label, marker_color=colour)
    return figure.update_layout(
        yaxis={"title": axis, "zeroline": True, "zerolinecolor": "#333"},
        xaxis_type="category",
        legend=LEGEND_ABOVE,
        showlegend=True,
    )


def score_probes(found: dict[str, Found]) -> go.Figure:
    series = {"Ridge": ("ridge", "r2", COLOURS[0]), "MLP": ("mlp_regressor", "r2", COLOURS[5])}
    return _bars(found, series, "Score R²")


def tier_probes(found: dict[str, Found]) -> go.Figure:
    series = {
        "Logistic": ("logistic", "f1", COLOURS[0]),
        "MLP": ("mlp_classifier", "f1", COLOURS[5]),
    }
    return _bars(found, series, "Tier weighted F1")


def ridge_ablation(found: dict[str, Found]) -> go.Figure:
    series = {
        "Intact": ("ridge", "r2", COLOURS[0]),
        "Random": ("ablation", "random_r2", "#CDD1D5"),
        "Permuted": ("ablation", "permuted_r2", GREY),
        "Score": ("ablation", "ridge_r2", COLOURS[1]),
        "LEACE": ("leace", "ridge_r2", COLOURS[2]),
    }
    return _bars(found, series, "Ridge R²")


def mlp_ablation(found: dict[str, Found]) -> go.Figure | None:
    series = {
        "Intact": ("mlp_regressor", "r2", COLOURS[0]),
        "Score": ("ablation", "mlp_r2", COLOURS[1]),
        "LEACE": ("leace", "mlp_r2", COLOURS[2]),
    }
    figure = _bars(found, series, "MLP R²")
    return figure if figure.data else None


def confusion(probe: Found, tiers: list[str]) -> go.Figure | None:
    if "confusion" not in probe:
        return None
    counts = np.array(probe["confusion"])
    ticks: Found = {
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
        hovertemplate="%{y} read as %{x}: %{customdata}<extra></extra>",
    )
    return go.Figure(heatmap).update_layout(
        xaxis={"title": "Predicted tier", **ticks},
        yaxis={"title": "True tier", **ticks},
        height=420,
        margin_t=15,
    )


def null(test: Found, target: str, axis: str) -> go.Figure | None:
    if test[f"{target}_p"] is None:
        return None
    values, observed = test[f"{target}_null"], test[f"{target}_observed"]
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
        name=f"True labels, p = {test[f'{target}_p']:.3g}",
    )
    return figure.update_layout(
        xaxis_title=axis, yaxis_title="Shuffles", legend=LEGEND_ABOVE, height=280
    )


def umap(points: Found, coordinates: list[list[float]], tiers: list[str], by: str) -> go.Figure:
    """A 2-D or 3-D map, coloured by "score" or by "tier", with each sentence on hover."""
    hover = [
        f"{as_label(text)}<br><i>{score:g}, {as_label(tiers[tier])}</i>"
        for text, score, tier in zip(points["text"], points["score"], points["tier"], strict=True)
    ]
    marker: dict[str, Any] = {"color": points[by], "colorscale": SEQUENTIAL}
    marker["colorbar"] = {"title": by.capitalize(), "thickness": 12, "outlinewidth": 0}
    if by == "tier":
        count = len(tiers)
        colours = sample_colorscale(SEQUENTIAL, count)
        steps = [[(n + edge) / count, colours[n]] for n in range(count) for edge in (0, 1)]
        marker |= {"colorscale": steps, "cmin": -0.5, "cmax": count - 0.5}
        names = [as_label(tier, 20) for tier in tiers]
        marker["colorbar"] |= {"tickvals": list(range(count)), "ticktext": names}
    solid = len(coordinates) == 3
    marker["size"] = (2.5 if solid else 5) * (1 if len(hover) < 1500 else 0.7)
    axes = dict(zip("xyz", coordinates, strict=False))
    trace = (go.Scatter3d if solid else go.Scatter)(
        **axes, mode="markers", marker=marker, hovertext=hover, hoverinfo="text"
    )
    titles = {
        f"{axis}axis": {"title": f"UMAP {n}", "showticklabels": False, "ticks": ""}
        for n, axis in enumerate(axes, 1)
    }
    figure = go.Figure(trace).update_layout(height=420, margin={"t": 15, "b": 30, "l": 30})
    return figure.update_layout({"scene": titles} if solid else titles)
