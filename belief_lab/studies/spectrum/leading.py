"""The figures that open a spectrum report, drawn for a paper."""

import csv
from dataclasses import dataclass
from pathlib import Path, PurePath
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from belief_lab.language.sites import Site
from belief_lab.report.paper import panels
from belief_lab.report.style import COLOURS, GREY

Found = dict[str, Any]
COLUMNS = 3


@dataclass(frozen=True)
class HeldOut:
    """The rows that some split held out; every array is (rows,)."""

    score: np.ndarray
    tier: np.ndarray
    predicted: dict[str, np.ndarray]

    @classmethod
    def read(cls, folder: Path, results: Found) -> "HeldOut":
        with (folder / "predictions.csv").open(encoding="utf-8-sig", newline="") as file:
            rows = [row for row in csv.DictReader(file) if int(row["times_held_out"])]
        ranks = {mark + t: n for mark in ("'", "") for n, t in enumerate(results["tiers"])}

        def column(name: str) -> np.ndarray:
            return np.array([row[name] for row in rows], float)

        predicted = {name: column(f"{name}_ridge") for name in results["representations"]}
        return cls(column("score"), np.array([ranks[row["tier"]] for row in rows]), predicted)


def real_name(name: str, found: dict[str, Found]) -> str:
    """What a reader of a paper would call it; with its name in the run, if that is not enough."""

    def called(name: str) -> str:
        each = found[name]
        if "model" not in each:
            return {"tfidf": "TF-IDF"}.get(name, name)
        model = fill(PurePath(each["model"]).name, 24)
        if not each["site"]:
            return model
        pooling = "last token" if each["pooling"] == "last" else "mean"
        return f"{model}\nblock {Site.parse(each['site']).block}, {pooling}"

    alike = sum(called(other) == called(name) for other in found)
    return called(name) if alike == 1 else f"{called(name)}\n({name})"


def _panel_each(found: dict[str, Found], height: float) -> tuple[Figure, dict[str, Any]]:
    columns = 2 if len(found) == 4 else min(len(found), COLUMNS)
    rows = -(-len(found) // columns)
    figure, axes = panels(rows, columns, 0.5 + rows * height, sharey=True)
    for spare in axes.flat[len(found) :]:
        spare.remove()
    for name, panel in zip(found, axes.flat, strict=False):
        panel.set_title(real_name(name, found))
    return figure, dict(zip(found, axes.flat, strict=False))


def predicted_against_true(found: dict[str, Found], rows: HeldOut) -> Figure:
    figure, axes = _panel_each(found, 1.9)
    ends, faint = [rows.score.min(), rows.score.max()], min(0.6, 12 / len(rows.score) ** 0.5)
    for name, panel in axes.items():
        panel.scatter(rows.score, rows.predicted[name], 5, alpha=faint, lw=0, rasterized=True)
        panel.plot(ends, ends, "--", color="#333", lw=0.8)
        _corner(panel, f"R² = {found[name]['ridge']['r2']:.2f}")
    figure.supxlabel("Rating (dashed: a perfect prediction)", size="medium")
    figure.supylabel("Held-out prediction", size="medium")
    return figure


def tiers_along_direction(found: dict[str, Found], rows: HeldOut, tiers: list[str]) -> Figure:
    figure, axes = _panel_each(found, 0.7 + 0.18 * max(len(tiers), 4))
    for name, panel in axes.items():
        for rank in np.unique(rows.tier):
            own = rows.predicted[name][rows.tier == rank]
            low, first, median, third, high = np.percentile(own, [5, 25, 50, 75, 95])
            panel.hlines([rank] * 2, [low, first], [high, third], COLOURS[0], lw=[0.8, 5])
            panel.plot(median, rank, "|", color="white", ms=5, mew=1.2)
        panel.set_yticks(range(len(tiers)), [" ".join(tier.split())[:24] for tier in tiers])
        panel.set_ylim(-0.6, len(tiers) + 0.5)
        if (p := found[name].get("tier_order", {}).get("p")) is not None:
            _corner(panel, f"order: p = {p:.2g}")
    label = "Held-out place along the probe's direction (median, middle 50% and 90%)"
    figure.supxlabel(label, size="medium")
    return figure


def _corner(panel: Any, text: str) -> None:
    panel.text(0.04, 0.98, text.replace("-", "−"), transform=panel.transAxes, va="top", size=8)


def transfer(found: dict[str, Found]) -> Figure | None:
    by_file = list(zip(*(each.get("transfer", []) for each in found.values()), strict=True))
    if not by_file:
        return None
    figure, [[panel]] = panels(height=0.9 + len(found) * max(0.4, 0.15 * len(by_file)))
    for n, entries in enumerate(by_file):
        places = np.arange(len(found)) + 0.6 * ((n + 0.5) / len(by_file) - 0.5)
        label = f"on {PurePath(entries[0]['file']).name}"
        [dots] = panel.plot([entry["r"] for entry in entries], places, "o", ms=4, label=label)
        for place, entry in zip(places, entries, strict=True):
            if entry["interval"]:
                panel.hlines(place, *entry["interval"], dots.get_color())
    panel.axvline(0, color=GREY, lw=0.8)
    panel.set_yticks(range(len(found)), [real_name(name, found) for name in found])
    panel.set(xlabel="Correlation with the other file's ratings", ylim=(len(found) - 0.5, -0.5))
    figure.legend(loc="outside upper right", ncols=2)
    return figure


def steering(name: str, found: dict[str, Found]) -> Figure:
    curve = found[name]["steering"]
    figure, [[response, loss]] = panels(1, 2, 2.9)
    doses = curve["doses"]
    for panel, key in ((response, "response"), (loss, "loss_rise")):
        random = np.insert(np.array(curve[f"random_{key}"], float), 1, 0, axis=1).T
        others = panel.plot([doses[0], 0, doses[-1]], random, ".-", color=GREY, lw=0.6, ms=3)
        errors = curve.get(f"{key}_error")
        own = panel.errorbar(doses, np.array(curve[key], float), errors, fmt="o-", ms=3, zorder=3)
    judge = real_name(curve["judge"], found).replace("\n", ", ")
    response.set_ylabel("Change in rating (SD)")
    loss.set_ylabel("Rise in loss (nats a token)")
    title = real_name(name, found).replace("\n", ", ")
    response.legend([own, others[0]], ["Probe's direction", "Random directions"], loc="upper left")
    figure.suptitle(fill(f"{title}; rated by {judge}", 80), size="medium")
    figure.supxlabel(
        "Dose (standard deviations of the ratings, as the probe reads it)", size="medium"
    )
    return figure


def layers(name: str, found: dict[str, Found]) -> Figure:
    sweep, probed = found[name]["layer_sweep"], Site.parse(found[name]["site"]).block
    labels = {
        "r2": "Score R²",
        "f1": "Tier weighted F1",
        "coherence": "Neighbours in the same tier",
        "silhouette": "Silhouette of the tiers",
    }
    figure, axes = panels(2, 2, 4, sharex=True)
    blocks = [Site.parse(layer["site"]).block for layer in sweep["layers"]]
    for panel, key in zip(axes.flat, labels, strict=True):
        values = np.array([layer[key] for layer in sweep["layers"]], float)
        spread = np.array([layer.get(f"{key}_sd") or 0 for layer in sweep["layers"]])
        panel.plot(blocks, values, ".-")
        panel.fill_between(blocks, values - spread, values + spread, alpha=0.2, lw=0)
        mark = panel.axvline(probed, color=COLOURS[1], ls=":")
        panel.set_title(labels[key])
        panel.locator_params("x", integer=True)
    chance = axes[1, 0].axhline(sweep["chance_coherence"], color=GREY, ls="--")
    figure.legend([mark, chance], ["Block probed", "Chance"], loc="outside upper right", ncols=2)
    figure.supxlabel(f"Block of {PurePath(found[name]['model']).name}", size="medium")
    return figure
