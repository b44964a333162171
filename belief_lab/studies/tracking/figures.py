"""The figures of the tracking report. The page draws those that its run has results for."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Any, Final

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, ScalarFormatter, StrMethodFormatter

from belief_lab.language.sites import Site
from belief_lab.report.paper import panels
from belief_lab.report.style import COLOURS, GREY
from belief_lab.stats.simplex import polygon
from belief_lab.studies.tracking.results import Results
from belief_lab.studies.tracking.tables import RIVALS, classifiers, rival_title

POINTS, COMPONENTS, STATES, SPELT = 6000, 4, 6, 24
NAMED_CORNERS = 8
DASHES = [":", "--", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)), (0, (1, 3)), (0, (3, 3))]
INK = "#222222"
OUTSIDE: Final = "outside right upper"


def geometry(results: Results, beliefs: dict[str, np.ndarray]) -> Figure:
    if results.labels and len(results.states) == 2:
        return _two_labels(results, beliefs)
    names = [name for name in beliefs if "/" in name][:COMPONENTS]
    figure, axes = panels(len(names), 2, height=2.7 * len(names))
    shown = np.random.default_rng(0).permutation(len(beliefs["true"]))[:POINTS]
    for name, pair in zip(names, axes, strict=True):
        (kind, _, title), (true, read) = name.partition("/"), beliefs[name][:, shown]
        corners = [s for s in results.states if len(names) == 1 or s.startswith(f"{title} ")]
        if kind != "simplex":
            corners = []
        colours: Any = 0.05 + 0.8 * np.c_[(true + 1) / 2, (1 - true.mean(1)) / 2].clip(0, 1)
        if results.labels:
            colours = np.array(COLOURS)[beliefs["true"][shown].argmax(1) % len(COLOURS)]
        dots = {"c": colours, "linewidths": 0, "rasterized": True}
        if np.linalg.matrix_rank(true - true.mean(0), 1e-4) < 2:
            _line(pair, true, read, corners, dots)
        else:
            are_few = len(np.unique(true.round(3), axis=0)) < 100
            pair[0].scatter(*true.T, s=20 if are_few else 2.5, **dots)
            pair[1].scatter(*read.T, s=2.5, **dots)
            for axis in pair:
                _frame(axis, corners)
        prefix = f"{title}: " if len(names) > 1 else ""
        pair[0].set_title(prefix + ("true label" if results.labels else "exact belief"))
        pair[1].set_title(f"read at {_short(results.best.site)}")
    return figure


def _two_labels(results: Results, beliefs: dict[str, np.ndarray]) -> Figure:
    figure, [[axis]] = panels(height=2.2)
    read = beliefs["read"][:, 1]
    edges = np.histogram_bin_edges(read, 50)
    bars = [
        axis.hist(read[beliefs["true"][:, label] > 0], edges, alpha=0.6)[2][0] for label in (0, 1)
    ]
    names = [_cut(name) for name in results.states]
    axis.set(xlabel=f"{names[1]}, as read at {_short(results.best.site)}", ylabel="test tokens")
    figure.legend(bars, [f"truly {name}" for name in names], loc=OUTSIDE)
    return figure


def layers(results: Results) -> Figure:
    figure, [[axis]] = panels()
    depth = [Site.parse(layer.site).depth - 1 for layer in results.layers]
    axis.plot(depth, [layer.r2 for layer in results.layers], "o-", ms=3, label="model")
    untrained = [layer.untrained_r2 for layer in results.layers]
    axis.plot(depth, untrained, "o-", ms=3, color=GREY, label="untrained model")
    axis.axhline(results.joined.r2, color="black", linewidth=0.8, label="all sites joined")
    best = Site.parse(results.best.site).depth - 1, results.best.r2
    axis.plot(*best, "o", ms=9, mfc="none", color=COLOURS[0], label="best on select texts")
    for name, style in _rival_styles(results):
        axis.axhline(getattr(results.rivals, name), **style)
    lowest = min(0, axis.get_ylim()[0])
    axis.set(xlabel="after block", ylabel="R² on test texts", ylim=(lowest, 1.03))
    axis.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc=OUTSIDE)
    return figure


def turns(results: Results) -> Figure:
    assert results.labels
    figure, [[axis]] = panels()
    found = results.labels.by_turn
    numbers = [at.turn for at in found]
    axis.plot(numbers, [at.probe.effect for at in found], "o-", ms=3, label="model", zorder=3)
    low, high = np.transpose([at.probe.interval for at in found])
    axis.fill_between(numbers, low, high, color=COLOURS[0], alpha=0.2, linewidth=0)
    untrained = [at.rivals["untrained_model"] for at in found]
    axis.plot(numbers, untrained, "o-", ms=3, color=GREY, label="untrained model")
    axis.plot(numbers, [at.commonest for at in found], color="black", linewidth=0.8, label="chance")
    for name, style in _rival_styles(results):
        axis.plot(numbers, [at.rivals[name] for at in found], **style)
    origin = "the one that tells it" if results.labels.turns_from_telling else "the first"
    axis.set(xlabel=f"messages after {origin}", ylabel="accuracy on test texts", ylim=(0, 1.03))
    axis.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc=OUTSIDE)
    return figure


def _rival_styles(results: Results) -> Iterator[tuple[str, dict[str, Any]]]:
    """The rivals that this run has, but for the untrained model, each with the look of its line."""
    names = [name for name in RIVALS if name != "untrained_model"]
    for name, colour, dashes in zip(names, cycle(COLOURS[1:]), cycle(DASHES), strict=False):
        if getattr(results.rivals, name) is not None:
            label = rival_title(results, name).replace(" distribution", "\ndistribution")
            yield name, {"color": colour, "linestyle": dashes, "label": label}


def kl(results: Results) -> Figure:
    assert results.behaviour
    figure, [[axis]] = panels()
    names = {"kl": "model", "kl_order_1": "last token alone", "kl_order_0": "no token"}
    for (key, name), dashes in zip(names.items(), ["-", "--", ":"], strict=True):
        _curve(axis, results.behaviour.by_position, key, label=name, linestyle=dashes)
    axis.set(ylabel="KL from the exact (nats)", ylim=(0, None))
    figure.legend(loc=OUTSIDE)
    return figure


def accuracy(results: Results) -> Figure:
    figure, [axes] = panels(1, 3, height=2.2)
    names = {"accuracy": "accuracy", "log_loss": "log loss (nats)", "entropy": "entropy (nats)"}
    for axis, (key, title) in zip(axes, names.items(), strict=True):
        for name, each in classifiers(results).items():
            if _is_other_site(results, name):
                _curve(axis, each.by_position, key, label="other sites", color=GREY, linewidth=0.4)
            else:
                _curve(axis, each.by_position, key, label=_short(name), zorder=3)
        axis.set(ylabel=title, ylim=(0, 1.03 if key == "accuracy" else None))
    keys = {line.get_label(): line for line in axes[0].lines}
    figure.legend(keys.values(), keys, loc="outside upper center", ncols=3)
    return figure


def calibration(results: Results) -> Figure:
    figure, [[axis]] = panels()
    axis.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, label="calibrated")
    for name, each in classifiers(results).items():
        if not _is_other_site(results, name):
            points = np.array([(bin.stated, bin.observed) for bin in each.calibration])
            axis.plot(*points.T, "o-", ms=3, label=_short(name))
    axis.set(xlabel="stated probability", ylabel="share that were right")
    figure.legend(loc=OUTSIDE)
    return figure


def _is_other_site(results: Results, name: str) -> bool:
    return name != results.best.site and any(name == layer.site for layer in results.layers)


def text(results: Results) -> Figure:
    shown = results.example
    states = np.sort(np.argsort(-shown.true.max(0), kind="stable")[:STATES])
    figure, axes = panels(len(states), height=1.2 + 0.6 * len(states), sharex=True, sharey=True)
    for [axis], state in zip(axes, states, strict=True):
        axis.plot(shown.positions, shown.true[:, state], color=INK, linewidth=1, label="true")
        axis.plot(
            shown.positions, shown.read[:, state], color=COLOURS[1], linewidth=1, label="read"
        )
        axis.set_ylabel(_cut(results.states[state]), rotation=0, ha="right", va="center")
    if shown.positions[-1] <= SPELT:
        axis.set_xticks(shown.positions, [_cut(token, 12) for token in shown.tokens], rotation=90)
    axis.set_xlabel("tokens read")
    figure.legend(handles=axis.lines, loc="outside upper right", ncols=2)
    return figure


def patching(results: Results) -> Figure:
    assert results.patching
    figure, [[axis]] = panels(height=2.2)
    windows = results.patching.windows
    places = np.arange(len(windows))
    for shift, estimates, name, colour in (
        (-0.2, [window.moved for window in windows], "donor's belief", COLOURS[0]),
        (0.2, [window.random for window in windows], "random edit", GREY),
    ):
        axis.bar(
            places + shift, [each.effect for each in estimates], 0.38, color=colour, label=name
        )
        axis.vlines(places + shift, *np.transpose([each.interval for each in estimates]), color=INK)
    axis.axhline(0, color=INK, linewidth=0.8)
    axis.set_xticks(places, [window.positions for window in windows])
    axis.set_xlabel(f"positions edited, at {_short(results.patching.site)}")
    axis.set_ylabel("share of Bayes' move")
    figure.legend(loc=OUTSIDE)
    return figure


def training(results: Results) -> Figure:
    assert results.training
    figure, [[left, right]] = panels(1, 2)
    history = results.training
    steps = [each.step for each in history]
    for site in history[0].by_site:
        left.plot(steps, [each.by_site[site] for each in history], linewidth=1, label=_short(site))
    left.plot(steps, [each.joined_r2 for each in history], "o-", ms=3, color=INK, label="joined")
    right.plot(steps, [each.kl for each in history], "o-", ms=3, color=INK)
    for axis, title in ((left, "R² on test texts"), (right, "KL from the exact (nats)")):
        axis.set_xscale("symlog", linthresh=10, linscale=0.5)
        axis.set(xlabel="training step", ylabel=title, xlim=(-1, None))
        axis.xaxis.set_major_formatter(ScalarFormatter())
    figure.legend(loc="outside upper center", ncols=5)
    return figure


def _curve(axis: Any, points: Sequence[Any], key: str, **style: Any) -> None:
    axis.plot([at.position for at in points], [getattr(at, key) for at in points], **style)
    axis.set_xlabel("tokens read")
    if points[-1].position > 100:
        axis.set_xscale("log")
        axis.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())


def _frame(axis: Any, states: list[str]) -> None:
    """The outline of a simplex with its states' names, or bare axes."""
    axis.set(aspect="equal", xlim=(-1.45, 1.45), ylim=(-1 if len(states) == 3 else -1.4, 1.4))
    axis.set_axis_off()
    corners = polygon(len(states))
    axis.fill(*corners.T, fill=False, edgecolor=GREY, linewidth=0.6)
    if len(states) > NAMED_CORNERS:
        return
    for (x, y), name in zip(corners, states, strict=True):
        box = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
        axis.text(
            1.1 * x,
            y + 0.18 * (1 if y > -0.1 else -1),
            _cut(name),
            ha="center",
            va="center",
            size=8,
            bbox=box,
        )


def _line(
    pair: Any, true: np.ndarray, read: np.ndarray, states: list[str], dots: dict[str, Any]
) -> None:
    """Beliefs that lie on a line: how they spread, and the read against the true."""
    if len(states) == 2:
        name = f"belief in {_cut(states[0])}"
        true, read = (true[:, 1] + 1) / 2, (read[:, 1] + 1) / 2
    else:
        along = np.linalg.svd(true - true.mean(0), full_matrices=False)[2][0]
        name, true, read = "place along the beliefs' line", true @ along, read @ along
    pair[0].hist(true, 40, color=GREY)
    pair[0].set(xlabel=name, ylabel="rows")
    pair[1].scatter(true, read, s=2.5, **dots)
    pair[1].set(xlabel="true", ylabel="read")


def _short(site: str) -> str:
    return site.replace("blocks.", "block ").replace(".hook_resid_", " ").removesuffix(" post")


def _cut(name: str, width: int = 18) -> str:
    name = " ".join("".join(c if c.isprintable() else " " for c in name).split())
    return name if len(name) <= width else f"{name[: width - 1]}…"
