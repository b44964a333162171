"""The figures that open a geometry report, drawn for a paper."""

from collections.abc import Collection
from pathlib import PurePath
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.optimize import linear_sum_assignment

from belief_lab.report.corners import CORNER_COLOURS, as_words, corner_colour, ring_places
from belief_lab.report.paper import LEGEND_ROW, panels, shortened
from belief_lab.report.style import GREY
from belief_lab.states.memory import Memory
from belief_lab.studies.geometry.maths.recovery import Match
from belief_lab.studies.geometry.results import Meaning
from belief_lab.studies.geometry.stages.assessment import Drawing
from belief_lab.studies.geometry.stages.meaning import Illustration

DOTS: dict[str, Any] = {"s": 4, "linewidths": 0, "rasterized": True}
WORDS, ACROSS, BINS = 4, 5, 50
INK = "#222"


def state(
    meaning: Meaning | None, drawing: Drawing | None, shown: Illustration | None
) -> Figure | None:
    """Test rows in the state's first coordinates, by source file or else by nearest vertex."""
    files: dict[str, str] = {}
    if meaning and meaning.sources and shown:
        points, corners, by_number = shown.state, shown.corners, _source_colours(meaning)
        colours = np.array([by_number.get(number, GREY) for number in shown.sources.tolist()])
        files = {
            by_number[place.number]: shortened(PurePath(place.name).stem.replace("_", " "), 32)
            for place in meaning.sources
        }
    elif drawing:
        axes_kept = 2 if drawing.plane[:, 1].any() else 1
        points, corners = drawing.plane[:, :axes_kept], drawing.corners[:, :axes_kept]
        colours = np.array([corner_colour(k) for k in drawing.weights.argmax(1)])
    else:
        return None
    words = _vertex_words(meaning)
    legend_rows = -(-len(files) // 2) + -(-len(words) // 2)
    is_line = points.shape[1] == 1
    height = (2.2 if is_line else 3.0) + LEGEND_ROW * legend_rows
    figure, [row] = panels(1, max(1, points.shape[1] - 1), height=height)
    if is_line:
        _histogram(row[0], points[:, 0], corners[:, 0], colours)
    for column, axes in enumerate([] if is_line else row, 1):
        _scatter(axes, points[:, [0, column]], corners[:, [0, column]], colours)
        axes.set(xlabel="state, coordinate 1", ylabel=f"state, coordinate {column + 1}")
    if files:
        dots = [Line2D([], [], color=colour, marker="o", linestyle="") for colour in files]
        figure.legend(dots, files.values(), loc="outside upper center", ncols=2, handletextpad=0.1)
    if words:
        rings = [Line2D([], [], **_ring(k), markersize=7) for k in range(len(words))]
        figure.legend(rings, words, loc="outside lower center", ncols=2, handletextpad=0.1)
    return figure


def memory(found: Memory | None) -> Figure | None:
    if not found or not found.lags:
        return None
    figure, [[left, right]] = panels(1, 2, height=2)
    left.plot(found.lags, found.autocorrelation, ".-", color=INK)
    left.set(xlabel="tokens later", ylabel="correlation with itself", xscale="log")
    right.plot(found.positions, found.spread, ".-", color=INK)
    left.set_ylim(min(0, *found.autocorrelation) - 0.03, 1)
    right.set_xscale("symlog", linthresh=1, linscale=0.3)
    right.set(xlabel="position in the text", ylabel="distance from its mean")
    right.set(xlim=(0, 1.2 * found.positions[-1] + 1), ylim=(0, 1.1 * max(found.spread)))
    for axes in (left, right):
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
    return figure


def beliefs(
    truth: dict[str, np.ndarray], matches: dict[str, Match], found: Collection[str]
) -> Figure:
    """True beliefs above their best matches. One that is not belief-like is drawn in grey."""
    across = min(ACROSS, len(matches))
    down = 2 * -(-len(matches) // across)
    figure, grid = panels(down, across, height=down * min(1.35, 5 / across) if across > 1 else 4.4)
    for axes in grid.flat:
        axes.set(aspect="equal", adjustable="datalim")
        axes.set_axis_off()
    for n, (name, match) in enumerate(matches.items()):
        (row, column), true = divmod(n, across), truth[f"true/{name}"]
        above, below = grid[2 * row : 2 * row + 2, column]
        colours: Any = (0.05 + 0.8 * np.c_[(true + 1) / 2, (1 - true.mean(1)) / 2]).clip(0, 1)
        above.scatter(true[:, 0], true[:, 1], c=colours, **DOTS | {"s": 0.8})
        above.set_title(f"true: {name}", fontsize=8)
        if match.candidate in found:
            title = f"found: {match.candidate}\nR² {match.r2:.2f}"
        else:
            title, colours = f"not found\n{match.candidate or 'no match'}: R² {match.r2:.2f}", GREY
        points = truth.get(f"found/{name}", np.zeros((0, 2)))
        below.scatter(points[:, 0], points[:, 1], c=colours, **DOTS | {"s": 0.8})
        below.set_title(title, fontsize=8)
    return figure


def _source_colours(meaning: Meaning) -> dict[int, str]:
    """Each file takes the colour of a vertex near it, if one is free, as the passages do."""
    weights = np.zeros((len(meaning.sources), len(CORNER_COLOURS)))
    weights[:, : len(meaning.vertices)] = [place.weights for place in meaning.sources]
    nearest = linear_sum_assignment(weights, maximize=True)[1]
    return {p.number: corner_colour(k) for p, k in zip(meaning.sources, nearest, strict=True)}


def _vertex_words(meaning: Meaning | None) -> list[str]:
    return [
        shortened(f"V{k}: {', '.join(as_words(vertex.promotes)[:WORDS])}", 38)
        for k, vertex in enumerate(meaning.vertices if meaning else [])
    ]


def _histogram(axes: Axes, values: np.ndarray, ends: np.ndarray, colours: np.ndarray) -> None:
    kinds = list(dict.fromkeys(colours.tolist()))
    axes.hist([values[colours == kind] for kind in kinds], BINS, stacked=True, color=kinds)
    places = np.linspace(0.04, 0.96, len(ends))[ends.argsort().argsort()]
    for k, (end, place) in enumerate(zip(ends, places, strict=True)):
        axes.plot(end, 0, **_ring(k), clip_on=False, zorder=4)
        _label(axes, k, (end, 0), (place, 0.93))
    axes.set(xlabel="the state, which has one dimension", ylabel="test tokens", xticks=[])


def _scatter(axes: Axes, points: np.ndarray, corners: np.ndarray, colours: np.ndarray) -> None:
    axes.scatter(points[:, 0], points[:, 1], c=colours, alpha=0.7, **DOTS)
    both = np.r_[points, corners]
    middle, reach = (both.max(0) + both.min(0)) / 2, np.ptp(both, axis=0).clip(1e-9)
    for k, place in enumerate(ring_places((corners - middle) / reach)):
        axes.plot(*corners[k], **_ring(k))
        _label(axes, k, corners[k], 0.5 + 0.45 * place)
    axes.margins(0.2)
    axes.set(xticks=[], yticks=[])


def _label(axes: Axes, vertex: int, corner: Any, place: Any) -> None:
    """Name a vertex at a place that is given in shares of the axes, with a line to it."""
    colour = corner_colour(vertex)
    axes.annotate(
        f"V{vertex}",
        tuple(corner),
        tuple(place),
        textcoords="axes fraction",
        ha="center",
        va="center",
        fontsize=8,
        bbox={"boxstyle": "round,pad=0.2", "fc": "white", "ec": colour},
        arrowprops={"arrowstyle": "-", "color": colour, "linewidth": 0.7},
    )


def _ring(vertex: int) -> dict[str, Any]:
    edge = corner_colour(vertex)
    return {"marker": "o", "linestyle": "", "mfc": "white", "mec": edge, "mew": 1.8}
