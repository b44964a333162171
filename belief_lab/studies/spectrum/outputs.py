"""What a run leaves beside its results: tables, the saved probes, and the report's points."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from belief_lab.datamodules.rated import Rated
from belief_lab.runs.store import write_csv, write_json
from belief_lab.studies.spectrum.findings import PROBES, headlines
from belief_lab.studies.spectrum.linear import FinalProbe, LinearProbes
from belief_lab.studies.spectrum.mlps import MlpPredictions
from belief_lab.studies.spectrum.pictures import Maps
from belief_lab.studies.spectrum.results import Probing
from belief_lab.studies.spectrum.vectors import Splits

TABLES = ("summary", "splits", "confusion", "permutations", "ablation", "layers", "predictions")
OUTPUTS = (
    *(f"{name}.csv" for name in TABLES),
    "points.json",
    "probes/*.safetensors",
    "probes/*.json",
)
DRAWN_ROWS = 3000
Table = Iterable[dict[str, Any]]


@dataclass(frozen=True)
class Probed:
    """A representation's entry in `results.json`, and the stages behind it."""

    found: Probing
    linear: LinearProbes
    final: FinalProbe
    mlps: MlpPredictions | None
    maps: Maps | None


def write_outputs(
    folder: Path, body: dict[str, Any], rated: Rated, splits: Splits, probed: dict[str, Probed]
) -> None:
    tables = [headlines(body), *(table(body) for table in (_by_split, _confusions, _nulls))]
    tables += [_ablations(body), _layers(body), _predictions(rated, splits, probed)]
    origin = {"data": "model-written and model-labelled"} if rated.bundled else {}
    for name, rows in zip(TABLES, map(list, tables), strict=True):
        if rows:
            write_csv(folder / f"{name}.csv", [row | origin for row in rows])
    (folder / "probes").mkdir()
    for name, each in probed.items():
        shutil.copyfile(each.final.probe.path, folder / f"probes/{name}.safetensors")
        if terms := each.final.terms.read():
            write_json(folder / f"probes/{name}.terms.json", terms)
    write_json(folder / "points.json", _points(rated, probed))


def _by_split(body: dict[str, Any]) -> Table:
    for name, found in body["representations"].items():
        for split in range(body["protocol"]["splits"]["count"]):
            yield {"representation": name, "split": split} | {
                f"{probe}_{figure}": found[probe][f"{figure}_by_split"][split]
                for probe, figures in PROBES.items()
                for figure in figures
                if found[probe][figure] is not None
            }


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
