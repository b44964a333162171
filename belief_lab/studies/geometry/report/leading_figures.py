"""The figures that open a geometry report, drawn for a paper."""

from pathlib import PurePath
from textwrap import fill, shorten
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.optimize import linear_sum_assignment

from belief_lab.language.sites import Site
from belief_lab.report.paper import panels
from belief_lab.report.style import COLOURS, GREY
from belief_lab.studies.geometry.report.findings import promoted
from belief_lab.studies.geometry.report.passages import blend, vertex_colour

Entry = dict[str, Any]
DOTS: dict[str, Any] = {"s": 3, "linewidths": 0, "rasterized": True}
WORDS, ACROSS = 4, 5
INK = "#222"


def state(entry: Entry, drawing: Entry | None, shown: Entry | None) -> Figure | None:
    """Test rows in the state's first coordinates, by source file or else by nearest vertex."""
    if shown and entry["meaning"]["sources"]:
        return _by_source(entry["meaning"], shown)
    if not drawing:
        return None
    figure, [[axes]] = panels(height=3.3)
    points, corners = np.array(drawing["plane"]), np.array(drawing["corners"])
    axes.scatter(*points.T, c=blend(np.array(drawing["weights"])), **DOTS | {"s": 6})
    _vertices(axes, corners, entry.get("meaning"), coloured=True)
    return figure


def _by_source(meaning: Entry, shown: Entry) -> Figure:
    points, corners = np.array(shown["state"]), np.array(shown["corners"])
    weights = np.zeros((len(meaning["sources"]), max(len(COLOURS), len(corners))))
    weights[:, : len(corners)] = [place["weights"] for place in meaning["sources"]]
    nearest = linear_sum_assignment(weights[:, : len(COLOURS)], maximize=True)[1]  # as in passages
    places = {p["number"]: COLOURS[n] for p, n in zip(meaning["sources"], nearest, strict=True)}
    colours = np.array([places.get(number, GREY) for number in shown["sources"]])
    figure, [row] = panels(1, max(1, points.shape[1] - 1), height=3.3)
    for column, axes in enumerate(row, 1):
        if points.shape[1] == 1:
            for colour in places.values():
                axes.hist(points[colours == colour, 0], 40, histtype="step", color=colour)
            _vertices(axes, np.c_[corners, 0 * corners], meaning)
            axes.set_ylabel("test tokens")
        else:
            axes.scatter(points[:, 0], points[:, column], c=colours, alpha=0.7, **DOTS)
            is_clear = np.abs(corners[:, 1:]).argmax(1) + 1 == column
            _vertices(axes, corners[:, [0, column]], meaning, is_clear)
            axes.set_ylabel(f"state, coordinate {column + 1}")
    for place in meaning["sources"]:
        name = shorten(PurePath(place["name"]).stem.replace("_", " "), 32, placeholder="…")
        row[0].scatter([], [], c=places[place["number"]], s=20, label=name)
    figure.legend(loc="outside upper center", ncols=2, handletextpad=0.1)
    return figure


def _vertices(
    axes: Axes,
    corners: np.ndarray,
    meaning: Entry | None,
    named: np.ndarray | None = None,
    coloured: bool = False,
) -> None:
    middle = corners.mean(0)
    for k in np.flatnonzero(np.ones(len(corners)) if named is None else named).tolist():
        words = promoted(meaning["vertices"][k])[:WORDS] if meaning else []
        colour, above = vertex_colour(k) if coloured else INK, corners[k, 1] >= middle[1]
        axes.plot(*corners[k], "o", color=colour, markeredgecolor="white", markersize=6)
        axes.annotate(
            fill(f"V{k}{': ' * bool(words)}{', '.join(words)}", 20),
            corners[k],
            (0, 6 if above else -6),
            textcoords="offset points",
            ha="center",
            va="bottom" if above else "top",
            fontsize=7.5,
            bbox={
                "boxstyle": "round,pad=0.2",
                "fc": "white",
                "ec": colour,
                "lw": 0.5,
                "alpha": 0.9,
            },
        )
    axes.margins(0.22, 0.27)
    axes.set(xlabel="state, coordinate 1", ylabel="state, coordinate 2", xticks=[], yticks=[])


def claims(entry: Entry) -> Figure | None:
    """Each claim's effect and interval, beside the least that it needs."""
    measured = {n: c for n, c in entry["dynamics"].items() if c["interval"]}
    measured = measured or {n: c for n, c in entry["controls"].items() if c["interval"]}
    if not measured:
        return None
    figure, [[axes]] = panels(height=0.9 + 0.22 * len(measured))
    effects = [c["effect"] for c in measured.values()]
    leasts = [entry["margins"].get(name, 0) for name in measured]
    rows, passed = np.arange(len(measured)), np.array([c["passed"] for c in measured.values()])
    axes.hlines(rows, *np.transpose([c["interval"] for c in measured.values()]), INK)
    for own, face, label in ((passed, INK, "shown"), (~passed, "white", "not shown")):
        if own.any():
            axes.plot(np.array(effects)[own], rows[own], "o", c=INK, mfc=face, label=label)
    axes.plot(leasts, rows, "|", color=COLOURS[1], markersize=12, mew=2, label="least needed")
    axes.set_xscale("symlog", linthresh=0.001, linscale=0.4)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(rows, [f"{name}  {c['effect']:.3f}" for name, c in measured.items()])
    axes.set(xlabel="effect, with its 95% interval", ylim=(len(rows) - 0.5, -0.5))
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def memory(found: Entry | None) -> Figure | None:
    if not found:
        return None
    figure, [[left, right]] = panels(1, 2, height=2)
    left.plot(found["lags"], found["autocorrelation"], ".-", color=INK)
    left.set(xlabel="tokens later", ylabel="correlation with itself", xscale="log")
    right.plot(found["positions"], found["spread"], ".-", color=INK)
    left.set_ylim(min(0, *found["autocorrelation"]) - 0.03, 1)
    right.set_xscale("symlog", linthresh=1, linscale=0.3)
    right.set(xlabel="position in the text", ylabel="distance from its mean")
    right.set(xlim=(0, 1.2 * found["positions"][-1] + 1), ylim=(0, 1.1 * max(found["spread"])))
    for axes in (left, right):
        axes.xaxis.set_major_formatter("{x:g}")
    return figure


def slow_layers(layers: list[Entry], site: str) -> Figure:
    figure, [[axes]] = panels(height=2.2)
    blocks = [Site.parse(layer["site"]).block for layer in layers]
    curves = zip(*(layer["autocorrelation"] for layer in layers), strict=False)
    for name, curve in zip(("slowest direction", "second", "third"), curves, strict=False):
        axes.plot(blocks, curve, ".-", label=name)
    axes.axvline(Site.parse(site).depth - 1, color=GREY, linestyle=":", label="the studied site")
    axes.set(xlabel="after block", ylabel="correlation with itself\na few tokens later")
    axes.locator_params("x", integer=True)
    figure.legend(loc="outside upper center", ncols=4)
    return figure


def beliefs(truth: dict[str, np.ndarray], matches: dict[str, Entry]) -> Figure:
    """True beliefs above what the search recovered. Format 1 holds only a supervised reading."""
    across = min(ACROSS, len(matches))
    down = 2 * -(-len(matches) // across)
    figure, grid = panels(down, across, height=down * min(1.35, 5 / across) if across > 1 else 4.4)
    for axes in grid.flat:
        axes.set(aspect="equal", adjustable="datalim")
        axes.set_axis_off()
    for n, (name, match) in enumerate(matches.items()):
        (row, column), true = divmod(n, across), truth[f"true/{name}"]
        colours = (0.05 + 0.8 * np.c_[(true + 1) / 2, (1 - true.mean(1)) / 2]).clip(0, 1)
        found, title = truth[f"read/{name}"], "read with the\ntruth's help"
        if f"found/{name}" in truth:
            found, title = (
                truth[f"found/{name}"],
                f"found: {match['candidate']}\nR² {match['r2']:.2f}",
            )
        for step, (points, label) in enumerate([(true, f"true: {name}"), (found, title)]):
            grid[2 * row + step, column].scatter(*points.T, c=colours, **DOTS | {"s": 0.8})
            grid[2 * row + step, column].set_title(label, fontsize=8)
    return figure
