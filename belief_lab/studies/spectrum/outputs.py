"""What a run leaves beside its results: tables, the saved probes, and the report's points."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from belief_lab.runs.store import write_csv, write_json
from belief_lab.studies.spectrum.findings import PROBES, headlines
from belief_lab.studies.spectrum.linear import FinalProbe, LinearProbes
from belief_lab.studies.spectrum.mlps import MlpPredictions
from belief_lab.studies.spectrum.pictures import Maps
from belief_lab.studies.spectrum.rated import Rated
from belief_lab.studies.spectrum.results import Probing
from belief_lab.studies.spectrum.settings import TFIDF
from belief_lab.studies.spectrum.steering import Steered
from belief_lab.studies.spectrum.vectors import Splits, Vectors

TABLES = (
    *("summary", "splits", "confusion", "permutations", "ablation", "layers", "comparisons"),
    *("order", "transfer", "steering", "steered_texts", "predictions"),
)
FIGURES = ("predicted_against_true", "tiers_along_direction", "transfer", "steering_*", "layers_*")
OUTPUTS = (
    *(f"{name}.csv" for name in TABLES),
    "points.json",
    *(f"figures/{name}.{kind}" for name in FIGURES for kind in ("svg", "pdf")),
    "probes/*.safetensors",
    "probes/*.json",
)
DRAWN_ROWS = 3000
Table = Iterable[dict[str, Any]]


@dataclass(frozen=True)
class Probed:
    """A representation's entry in `results.json`, and the stages behind it."""

    found: Probing
    vectors: Vectors
    linear: LinearProbes
    final: FinalProbe
    mlps: MlpPredictions | None
    maps: Maps | None


def write_outputs(
    folder: Path,
    body: dict[str, Any],
    rated: Rated,
    splits: Splits,
    probed: dict[str, Probed],
    steered: dict[str, Steered],
) -> None:
    tables = [headlines(body), *(table(body) for table in (_by_split, _confusions, _nulls))]
    tables += [_ablations(body), _layers(body), _comparisons(body), _orders(body), _transfers(body)]
    tables += [_doses(body), _steered_texts(steered), _predictions(rated, splits, probed)]
    origin = {"data": "model-written and model-labelled"} if rated.bundled else {}
    for name, rows in zip(TABLES, map(list, tables), strict=True):
        if rows:
            write_csv(folder / f"{name}.csv", [row | origin for row in rows])
    (folder / "probes").mkdir()
    for name, each in probed.items():
        shutil.copyfile(each.final.probe.path, folder / f"probes/{name}.safetensors")
        if each.found.terms:
            write_json(folder / f"probes/{name}.terms.json", each.final.terms.read())
    write_json(folder / "points.json", _points(rated, probed))


def _by_split(body: dict[str, Any]) -> Table:
    for name, found in body["representations"].items():
        for split in range(body["protocol"]["splits"]["count"]):
            yield (
                {"representation": name, "split": split}
                | {
                    f"{probe}_{figure}": found[probe][f"{figure}_by_split"][split]
                    for probe, figures in PROBES.items()
                    for figure in figures
                    if found[probe][figure] is not None
                }
                | {
                    "ridge_alpha": found["ridge"]["alpha_by_split"][split],
                    "logistic_c": found["logistic"]["c_by_split"][split],
                }
            )


def _confusions(body: dict[str, Any]) -> Table:
    for name, found in body["representations"].items():
        for probe in ("logistic", "mlp_classifier"):
            for (true, predicted), count in np.ndenumerate(found[probe].get("confusion", [[]])):
                yield {
                    "representation": name,
                    "probe": probe,
                    "true_tier": body["tiers"][true],
                    "predicted_tier": body["tiers"][predicted],
                    "count": count,
                }


def _nulls(body: dict[str, Any]) -> Table:
    for name, found in body["representations"].items():
        for test, statistic in (("score", "ridge_r2"), ("tier", "logistic_f1")):
            for draw, value in enumerate(found["permutation"][f"{test}_null"]):
                yield {"representation": name, "statistic": statistic, "draw": draw, "value": value}


def _ablations(body: dict[str, Any]) -> Table:
    for name, found in body["representations"].items():
        leace = {f"leace_{key}": value for key, value in found["leace"].items()}
        yield {"representation": name} | found["ablation"] | leace


def _layers(body: dict[str, Any]) -> Table:
    for name, found in body["representations"].items():
        for layer in found.get("layer_sweep", {}).get("layers", []):
            yield {"representation": name} | layer


def _comparisons(body: dict[str, Any]) -> Table:
    for pair in body["comparisons"]:
        yield {"figure": "ridge_r2"} | _with_ends(pair)
    for name, found in body["representations"].items():
        for figure, gain in found.get("gain_over_tfidf", {}).items():
            if figure != "ridge_r2":
                row = {"figure": figure, "a": name, "b": TFIDF, "difference": gain["mean"]}
                yield row | {"low": gain["low"], "high": gain["high"]}


def _orders(body: dict[str, Any]) -> Table:
    for name, found in body["representations"].items():
        mlp = {f"mlp_{key}": value for key, value in (found["mlp_locality"] or {}).items()}
        yield {"representation": name} | found["tier_order"] | found["locality"] | mlp


def _transfers(body: dict[str, Any]) -> Table:
    for name, found in body["representations"].items():
        for entry in found["transfer"]:
            yield {"representation": name} | _with_ends(entry)


def _with_ends(entry: dict[str, Any]) -> dict[str, Any]:
    low, high = entry["interval"] or (None, None)
    return {key: entry[key] for key in entry if key != "interval"} | {"low": low, "high": high}


def _doses(body: dict[str, Any]) -> Table:
    for name, found in body["representations"].items():
        if curve := found["steering"]:
            ends, keys = curve["doses"][:: len(curve["doses"]) - 1], ("response", "loss_rise")
            for n, dose in enumerate(curve["doses"]):
                row = {"representation": name, "direction": "probe", "dose": dose}
                yield row | {key: curve[key][n] for key in (*keys, "response_error")}
            for n, end in np.ndindex(len(curve["random_response"]), 2):
                row = {"representation": name, "direction": f"random {n + 1}", "dose": ends[end]}
                yield row | {key: curve[f"random_{key}"][n][end] for key in keys}


def _steered_texts(steered: dict[str, Steered]) -> Table:
    for name, each in steered.items():
        for (push, prompt), rating in np.ndenumerate(each.ratings):
            random = each.pushes.direction[push]
            yield {
                "representation": name,
                "direction": f"random {random}" if random else "probe",
                "dose": each.pushes.dose[push],
                "prompt": prompt,
                "rating": rating,
                "text": each.texts[push][prompt],
            }


def _predictions(rated: Rated, splits: Splits, probed: dict[str, Probed]) -> Table:
    """For each row: its mean score and commonest tier over the splits that held it out."""
    labels, holdouts = splits.read()
    tested, n = np.concatenate([holdout.test for holdout in holdouts]), len(labels.score)
    times = np.bincount(tested, minlength=n)
    columns: dict[str, Any] = {
        "row": rated.rows,
        **({"text": rated.texts} if rated.texts else {}),
        "score": labels.score,
        "tier": np.array(rated.tiers)[labels.tier],
        "times_held_out": times,
    }
    for name, each in probed.items():
        made = each.linear.predictions.read()
        for kind in ("regressor", "classifier") if each.mlps else ():
            assert each.mlps is not None
            made[f"mlp_{kind}"] = np.concatenate(each.mlps.read(kind))
        for probe in (probe for probe in PROBES if probe in made):
            if "r2" in PROBES[probe]:
                values = (np.bincount(tested, made[probe], n) / times.clip(1)).round(6)
            else:
                votes = np.zeros((n, labels.n_tiers), int)
                np.add.at(votes, (tested, made[probe]), 1)
                values = np.array(rated.tiers)[votes.argmax(axis=1)]
            columns[f"{name}_{probe}"] = np.where(times > 0, values.astype(object), None)
        for size, points in (each.maps.file.read() if each.maps else {}).items():
            for axis, values in zip("xyz", points.T, strict=False):
                columns[f"{name}_umap_{size}_{axis}"] = values.astype(float).round(4)
    for row in range(n):
        yield {name: values[row] for name, values in columns.items()}


def _points(rated: Rated, probed: dict[str, Probed]) -> dict[str, Any]:
    """The rows that the maps show. Their order is mixed, so that no tier is drawn on top."""
    rows = np.random.default_rng(0).permutation(len(rated.rows))[:DRAWN_ROWS]
    return {
        "text": [rated.texts[n][:300] if rated.texts else f"row {n}" for n in rows],
        "score": rated.labels.score[rows],
        "tier": rated.labels.tier[rows],
        "maps": {
            name: {
                size: points[rows].T.astype(float).round(3)
                for size, points in each.maps.file.read().items()
            }
            for name, each in probed.items()
            if each.maps
        },
    }
