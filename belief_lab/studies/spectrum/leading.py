"""The figures that open a spectrum report, drawn for a paper."""

from pathlib import PurePath
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from belief_lab.language.sites import Site
from belief_lab.report.claims import status
from belief_lab.report.paper import panels
from belief_lab.report.style import COLOURS, GREY
from belief_lab.studies.spectrum.maths.doses import DoseResponse
from belief_lab.studies.spectrum.maths.layers import Sweep
from belief_lab.studies.spectrum.names import display_names
from belief_lab.studies.spectrum.points import Points
from belief_lab.studies.spectrum.results import Results

COLUMNS = 3
TITLE_CHARACTERS = 24


def _title(name: str) -> str:
    return "\n".join(fill(part, TITLE_CHARACTERS) for part in name.replace(" (", "\n(").split("\n"))


def _panel_each(results: Results, height: float) -> tuple[Figure, dict[str, Any]]:
    names = display_names(results)
    columns = 2 if len(names) == 4 else min(len(names), COLUMNS)
    rows = -(-len(names) // columns)
    figure, axes = panels(rows, columns, 0.5 + rows * height, sharey=True)
    for spare in axes.flat[len(names) :]:
        spare.remove()
    for name, panel in zip(names.values(), axes.flat, strict=False):
        panel.set_title(_title(name))
    return figure, dict(zip(names, axes.flat, strict=False))


def _corner(panel: Any, text: str) -> None:
    panel.text(0.04, 0.98, text.replace("-", "−"), transform=panel.transAxes, va="top", size=8)


def predicted_against_true(results: Results, points: Points) -> Figure:
    figure, axes = _panel_each(results, 1.9)
    score = points.score
    ends, opacity = [score.min(), score.max()], min(0.6, 12 / len(score) ** 0.5)
    for key, panel in axes.items():
        panel.scatter(score, points.predicted[key], 5, alpha=opacity, lw=0, rasterized=True)
        panel.plot(ends, ends, "--", color="#333", lw=0.8)
        _corner(panel, f"R² = {results.representations[key].ridge.r2:.2f}")
    figure.supxlabel("Rating (dashed: a perfect prediction)", size="medium")
    figure.supylabel("Held-out prediction", size="medium")
    return figure


def tiers_along_direction(results: Results, points: Points) -> Figure:
    tiers = results.tiers
    figure, axes = _panel_each(results, 0.7 + 0.18 * max(len(tiers), 4))
    for key, panel in axes.items():
        predicted = points.predicted[key]
        is_held_out = np.isfinite(predicted)
        for rank in np.unique(points.tier[is_held_out]):
            places = predicted[is_held_out & (points.tier == rank)]
            low, first, median, third, high = np.percentile(places, [5, 25, 50, 75, 95])
            panel.hlines([rank] * 2, [low, first], [high, third], COLOURS[0], lw=[0.8, 5])
            panel.plot(median, rank, "|", color="white", ms=5, mew=1.2)
        panel.set_yticks(range(len(tiers)), [" ".join(tier.split())[:24] for tier in tiers])
        panel.set_ylim(-0.6, len(tiers) + 0.5)
        _corner(panel, f"order: {status(results.representations[key].claims['ordered'])}")
    figure.supxlabel("Held-out place along the probe's direction", size="medium")
    return figure


def transfer(results: Results) -> Figure:
    found = results.representations
    by_file = list(zip(*(each.transfer for each in found.values()), strict=True))
    figure, [[panel]] = panels(height=0.9 + len(found) * max(0.4, 0.15 * len(by_file)))
    for n, entries in enumerate(by_file):
        places = np.arange(len(found)) + 0.6 * ((n + 0.5) / len(by_file) - 0.5)
        label = f"on {PurePath(entries[0].file).name}"
        [dots] = panel.plot([each.agreement.r for each in entries], places, "o", ms=4, label=label)
        for place, entry in zip(places, entries, strict=True):
            if entry.agreement.interval:
                panel.hlines(place, *entry.agreement.interval, dots.get_color())
    panel.axvline(0, color=GREY, lw=0.8)
    panel.set_yticks(range(len(found)), list(map(_title, display_names(results).values())))
    panel.set(xlabel="Correlation with the other file's ratings", ylim=(len(found) - 0.5, -0.5))
    figure.legend(loc="outside upper right", ncols=2)
    return figure


def steering(curve: DoseResponse) -> Figure:
    figure, [[response, loss]] = panels(1, 2, 2.7)
    ends = [curve.doses[0], 0, curve.doses[-1]]
    for panel, values, errors, random in (
        (response, curve.response, curve.response_error, curve.random_response),
        (loss, curve.loss_rise, None, curve.random_loss_rise),
    ):
        others = panel.plot(ends, np.insert(random, 1, 0, axis=1).T, ".-", c=GREY, lw=0.6, ms=3)
        probe = panel.errorbar(curve.doses, values, errors, fmt="o-", ms=3, zorder=3)
    response.set_ylabel("Change in rating (SD)")
    loss.set_ylabel("Rise in loss (nats a token)")
    labels = ["Probe's direction", "Random directions"]
    figure.legend([probe[0], others[0]], labels, loc="outside upper right", ncols=2)
    figure.supxlabel("Dose (SD, as the probe reads it)", size="medium")
    return figure


def layers(sweep: Sweep, site: str) -> Figure:
    titles = {
        "r2": "Score R²",
        "f1": "Tier weighted F1",
        "coherence": "Neighbours in the same tier",
        "silhouette": "Silhouette of the tiers",
    }
    figure, axes = panels(2, 2, 4, sharex=True)
    blocks = [Site.parse(layer.site).block for layer in sweep.layers]
    for panel, (key, title) in zip(axes.flat, titles.items(), strict=True):
        values = np.array([getattr(layer, key) for layer in sweep.layers], float)
        spread = np.array([getattr(layer, f"{key}_sd", None) or 0 for layer in sweep.layers])
        panel.plot(blocks, values, ".-")
        panel.fill_between(blocks, values - spread, values + spread, alpha=0.2, lw=0)
        mark = panel.axvline(Site.parse(site).block, color=COLOURS[1], ls=":")
        panel.set_title(title)
        panel.locator_params("x", integer=True)
    chance = axes[1, 0].axhline(sweep.chance_coherence, color=GREY, ls="--")
    figure.legend([mark, chance], ["Block probed", "Chance"], loc="outside upper right", ncols=2)
    figure.supxlabel("Block", size="medium")
    return figure
