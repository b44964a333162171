"""The figures of the tracking report. Each is None where the run has nothing to show in it."""

from itertools import cycle
from typing import Any, Final

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, ScalarFormatter

from belief_lab.language.sites import Site
from belief_lab.report.paper import panels
from belief_lab.report.style import COLOURS, GREY
from belief_lab.stats.simplex import polygon
from belief_lab.studies.tracking.findings import status
from belief_lab.studies.tracking.tables import RIVALS, Results, guessers

POINTS, COMPONENTS, STATES, SPELT = 6000, 4, 6, 40
NAMED_CORNERS = 20
DASHES = [":", "--", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)), (0, (1, 3))]
LEAST_EFFECT = -0.3
"""The claims' axis ends here, and an arrowhead marks what goes on beyond it."""
OUTSIDE: Final = "outside right upper"


def claims(results: Results) -> Figure:
    figure, [[axis]] = panels(height=2.0)
    found = results["claims"]
    for row, claim in enumerate(found.values()):
        colour = COLOURS[2] if claim["passed"] else "#555555"
        text = status(claim)
        if claim["interval"]:
            axis.plot(np.clip(claim["interval"], LEAST_EFFECT, 1.1), [row, row], color=colour)
            if claim["interval"][0] < LEAST_EFFECT:
                axis.plot(LEAST_EFFECT, row, "<", color=colour)
            if claim["effect"] >= LEAST_EFFECT:
                axis.plot(claim["effect"], row, "o", color=colour)
            text += f", {claim['effect']:.2f}".replace("-", "−")
        axis.text(1.02, row, text, color=colour, va="center", transform=axis.get_yaxis_transform())
    if (patched := results["patching"]) and not found["predicts"]["passed"]:
        luck = np.clip(patched["chance"], LEAST_EFFECT, 1.1)
        axis.plot(luck, list(found).index("used"), "|", color=COLOURS[1], markersize=12, mew=2)
    axis.axvline(results["margin"], color=GREY, linestyle="--", linewidth=1)
    axis.set_yticks(range(len(found)), [name.replace("_", " ") for name in found])
    axis.set(xlim=(-0.35, 1.12), ylim=(len(found) - 0.5, -0.5))
    axis.set_xlabel(f"effect, with its 95% interval (dashed: the margin, {results['margin']:g})")
    return figure


def geometry(results: Results, beliefs: dict[str, np.ndarray]) -> Figure:
    names = [name for name in beliefs if "/" in name][:COMPONENTS]
    figure, axes = panels(len(names), 2, height=2.7 * len(names))
    shown = np.random.default_rng(0).permutation(len(beliefs["true"]))[:POINTS]
    for name, pair in zip(names, axes, strict=True):
        (kind, _, title), (true, read) = name.partition("/"), beliefs[name][:, shown]
        states = [s for s in results["states"] if len(names) == 1 or s.startswith(f"{title} ")]
        colours: Any = 0.05 + 0.8 * np.c_[(true + 1) / 2, (1 - true.mean(1)) / 2].clip(0, 1)
        if results["labels"]:
            colours = np.array(COLOURS)[beliefs["true"][shown].argmax(1) % len(COLOURS)]
        dots = {"c": colours, "linewidths": 0, "rasterized": True}
        if np.linalg.matrix_rank(true - true.mean(0), 1e-4) < 2:
            _line(pair, true, read, states if kind == "simplex" else [], dots)
        else:
            few = len(np.unique(true.round(3), axis=0)) < 100
            for axis, points, size in zip(
                pair, (true, read), (20 if few else 2.5, 2.5), strict=True
            ):
                axis.scatter(*points.T, s=size, **dots)
                _frame(axis, states if kind == "simplex" else [])
        prefix = f"{title}: " * (len(names) > 1)
        pair[0].set_title(prefix + ("true label" if results["labels"] else "exact belief"))
        pair[1].set_title(f"read at {_short(results['best']['site'])}")
    return figure


def layers(results: Results) -> Figure:
    figure, [[axis]] = panels()
    depth = [Site.parse(layer["site"]).depth - 1 for layer in results["layers"]]
    for key, name, colour in (
        ("r2", "model", COLOURS[0]),
        ("untrained_r2", "untrained model", GREY),
    ):
        axis.plot(
            depth, [layer[key] for layer in results["layers"]], "o-", ms=3, color=colour, label=name
        )
    axis.axhline(results["joined"]["r2"], color="black", linewidth=0.8, label="all sites joined")
    best = Site.parse(results["best"]["site"]).depth - 1, results["best"]["r2"]
    axis.plot(*best, "o", ms=9, mfc="none", color=COLOURS[0], label="best on select texts")
    for name, colour, dashes in zip(RIVALS, cycle(COLOURS[1:]), DASHES, strict=False):
        if (r2 := results["rivals"].get(name)) is not None:
            axis.axhline(
                r2, color=colour, linestyle=dashes, label=RIVALS[name].replace(" dis", "\ndis")
            )
    axis.set(
        xlabel="after block", ylabel="R² on test texts", ylim=(min(0, axis.get_ylim()[0]), 1.03)
    )
    axis.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc=OUTSIDE)
    return figure


def kl(results: Results) -> Figure | None:
    if not results["behaviour"]:
        return None
    figure, [[axis]] = panels()
    names = {"kl": "model", "kl_order_1": "last token alone", "kl_order_0": "no token"}
    for (key, name), dashes in zip(names.items(), ["-", "--", ":"], strict=True):
        _curve(axis, results["behaviour"]["by_position"], key, label=name, linestyle=dashes)
    axis.set(ylabel="KL from the exact (nats)", ylim=(0, None))
    figure.legend(loc=OUTSIDE)
    return figure


def accuracy(results: Results) -> Figure | None:
    if not (found := guessers(results)):
        return None
    figure, [axes] = panels(1, 3, height=2.2)
    names = {"accuracy": "accuracy", "log_loss": "log loss (nats)", "entropy": "entropy (nats)"}
    for axis, (key, title) in zip(axes, names.items(), strict=True):
        for name, each in guessers(results, every_site=True).items():
            if name in found:
                _curve(axis, each["by_position"], key, label=_short(name), zorder=3)
            else:
                _curve(
                    axis, each["by_position"], key, label="other sites", color=GREY, linewidth=0.4
                )
        axis.set(ylabel=title, ylim=(0, 1 if key == "accuracy" else None))
    keys = {line.get_label(): line for line in axes[0].lines}
    figure.legend(keys.values(), keys, loc="outside upper center", ncols=3)
    return figure


def calibration(results: Results) -> Figure | None:
    if not (found := guessers(results)):
        return None
    figure, [[axis]] = panels()
    axis.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, label="calibrated")
    for name, each in found.items():
        points = np.array([(b["stated"], b["observed"]) for b in each["calibration"]])
        axis.plot(*points.T, "o-", ms=3, label=_short(name))
    axis.set(xlabel="stated probability", ylabel="share that were right", aspect="equal")
    axis.legend(loc="upper left", bbox_to_anchor=(1.02, 1))
    return figure


def text(results: Results) -> Figure:
    shown = results["example"]
    true, read = np.array(shown["true"]), np.array(shown["read"])
    states = np.sort(np.argsort(-true.max(0), kind="stable")[:STATES])
    figure, axes = panels(len(states), height=1.2 + 0.6 * len(states), sharex=True, sharey=True)
    for [axis], state in zip(axes, states, strict=True):
        axis.plot(shown["positions"], true[:, state], color="#222222", linewidth=1, label="true")
        axis.plot(shown["positions"], read[:, state], color=COLOURS[1], linewidth=1, label="read")
        axis.set_ylabel(_cut(results["states"][state]), rotation=0, ha="right", va="center")
    if len(true) <= SPELT:
        words = [_cut(token, 12) for token in shown["tokens"]]
        axis.set_xticks(shown["positions"], words, rotation=90, fontsize=7)
    axis.set_xlabel("tokens read")
    figure.legend(handles=axis.lines, loc="outside upper right", ncols=2)
    return figure


def patching(results: Results) -> Figure | None:
    if not results["patching"]:
        return None
    figure, [[axis]] = panels(height=2.2)
    windows = results["patching"]["windows"]
    places = np.arange(len(windows))
    for shift, key, name, colour in (
        (-0.2, "moved", "donor's belief", COLOURS[0]),
        (0.2, "random", "random edit", GREY),
    ):
        axis.bar(
            places + shift, [w[key]["effect"] for w in windows], 0.38, color=colour, label=name
        )
        axis.vlines(
            places + shift, *np.transpose([w[key]["interval"] for w in windows]), color="#222222"
        )
    axis.axhline(0, color="#222222", linewidth=0.8)
    axis.set_xticks(places, [window["positions"] for window in windows])
    axis.set(
        xlabel=f"positions edited, at {_short(results['patching']['site'])}",
        ylabel="share of Bayes' move",
    )
    figure.legend(loc=OUTSIDE)
    return figure


def training(results: Results) -> Figure | None:
    if len(history := results["training"] or []) < 2:
        return None
    figure, [[left, right]] = panels(1, 2)
    steps = [each["step"] for each in history]
    for site in history[0]["by_site"]:
        left.plot(
            steps, [each["by_site"][site] for each in history], linewidth=1, label=_short(site)
        )
    left.plot(
        steps, [each["joined_r2"] for each in history], "o-", ms=3, color="#222222", label="joined"
    )
    right.plot(steps, [each["kl"] for each in history], "o-", ms=3, color="#222222")
    for axis, title in ((left, "R² on test texts"), (right, "KL from the exact (nats)")):
        axis.set_xscale("symlog", linthresh=10, linscale=0.5)
        axis.set(xlabel="training step", ylabel=title, xlim=(-1, None))
        axis.xaxis.set_major_formatter(ScalarFormatter())
    figure.legend(loc="outside upper center", ncols=5)
    return figure


def _curve(axis: Any, points: list[dict[str, float]], key: str, **style: Any) -> None:
    axis.plot([at["position"] for at in points], [at[key] for at in points], **style)
    axis.set_xlabel("tokens read")
    if points[-1]["position"] > 100:
        axis.set_xscale("log")
        axis.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())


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
        name, (true, read) = (
            f"belief in {_cut(states[0])}",
            ((p[:, 1] + 1) / 2 for p in (true, read)),
        )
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
