"""What a run leaves beside its results: tables, the saved probes, and the report's points."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from belief_lab.report.tables import Row, Table, write_tables
from belief_lab.runs.results import dumped
from belief_lab.runs.store import write_json
from belief_lab.studies.spectrum import points
from belief_lab.studies.spectrum.linear import FinalProbe, LinearProbes
from belief_lab.studies.spectrum.mlps import MlpPredictions
from belief_lab.studies.spectrum.pictures import Maps
from belief_lab.studies.spectrum.rated import Rated
from belief_lab.studies.spectrum.results import RepresentationResult, Results
from belief_lab.studies.spectrum.steering import Steered
from belief_lab.studies.spectrum.tables import result_tables
from belief_lab.studies.spectrum.vectors import Splits, Vectors

TABLES = (
    *("summary", "claims", "splits", "confusion", "permutations", "ablation", "layers"),
    *("comparisons", "order", "transfer", "steering", "steered_texts", "predictions"),
)
FIGURES = ("predicted_against_true", "tiers_along_direction", "transfer", "steering_*", "layers_*")
OUTPUTS = (
    *(f"{name}.csv" for name in TABLES),
    points.FILE,
    *(f"figures/{name}.{kind}" for name in FIGURES for kind in ("svg", "pdf")),
    "probes/*.safetensors",
    "probes/*.json",
)
DRAWN_ROWS, DRAWN_CHARACTERS = 3000, 300


@dataclass(frozen=True)
class ProbeStages:
    """The stages that probed a representation, and what they found."""

    result: RepresentationResult
    vectors: Vectors
    linear: LinearProbes
    final: FinalProbe
    mlps: MlpPredictions | None
    maps: Maps | None


def write_outputs(
    folder: Path,
    results: Results,
    rated: Rated,
    splits: Splits,
    probed: dict[str, ProbeStages],
    steered: dict[str, Steered],
) -> None:
    _, holdouts = splits.read()
    held_out = _HeldOut(rated, np.concatenate([holdout.test for holdout in holdouts]))
    tables = [*result_tables(results), _steered_texts(steered), _predictions(held_out, probed)]
    if rated.bundled:
        origin = {"data": "model-written and model-labelled"}
        tables = [replace(each, rows=[{**row, **origin} for row in each.rows]) for each in tables]
    write_tables(folder, tables)
    (folder / "probes").mkdir()
    for name, each in probed.items():
        shutil.copyfile(each.final.probe.path, folder / f"probes/{name}.safetensors")
        if each.result.terms:
            write_json(folder / f"probes/{name}.terms.json", each.final.terms.read())
    write_json(folder / points.FILE, dumped(_points(held_out, probed)))


@dataclass(frozen=True)
class _HeldOut:
    """Gathers a probe's predictions by row. They come for each split's test rows in turn."""

    rated: Rated
    tested: np.ndarray

    @property
    def times(self) -> np.ndarray:
        return np.bincount(self.tested, minlength=len(self.rated.rows))

    def mean_score(self, predictions: np.ndarray) -> np.ndarray:
        sums = np.bincount(self.tested, predictions, len(self.rated.rows))
        return np.where(self.times > 0, sums / self.times.clip(1), np.nan).round(6)

    def commonest_tier(self, predictions: np.ndarray) -> np.ndarray:
        votes = np.zeros((len(self.rated.rows), len(self.rated.tiers)), int)
        np.add.at(votes, (self.tested, predictions), 1)
        return np.where(self.times > 0, np.array(self.rated.tiers)[votes.argmax(axis=1)], "")


def _steered_texts(steered: dict[str, Steered]) -> Table:
    rows: list[Row] = []
    for name, each in steered.items():
        for (push, prompt), rating in np.ndenumerate(each.ratings):
            random = each.pushes.direction[push]
            rows.append(
                {
                    "representation": name,
                    "direction": f"random {random}" if random else "probe",
                    "dose": each.pushes.dose[push],
                    "prompt": prompt,
                    "rating": rating,
                    "text": each.texts[push, prompt],
                }
            )
    return Table("steered_texts", rows)


def _predictions(held_out: _HeldOut, probed: dict[str, ProbeStages]) -> Table:
    rated = held_out.rated
    columns: dict[str, list | np.ndarray] = {"row": rated.rows}
    if rated.texts:
        columns["text"] = rated.texts
    columns |= {
        "score": rated.labels.score,
        "tier": np.array(rated.tiers)[rated.labels.tier],
        "group": rated.labels.group,
        "times_held_out": held_out.times,
    }
    for name, each in probed.items():
        linear = each.linear.predictions.read()
        columns[f"{name}_ridge"] = held_out.mean_score(linear["ridge"])
        columns[f"{name}_logistic"] = held_out.commonest_tier(linear["logistic"])
        if each.mlps:
            scores, tiers = (np.concatenate(each.mlps.read(k)) for k in ("regressor", "classifier"))
            columns[f"{name}_mlp_regressor"] = held_out.mean_score(scores)
            columns[f"{name}_mlp_classifier"] = held_out.commonest_tier(tiers)
        for size, places in (each.maps.file.read() if each.maps else {}).items():
            for axis, values in zip("xyz", places.T, strict=False):
                columns[f"{name}_umap_{size}_{axis}"] = values.astype(float).round(4)
    rows = zip(*columns.values(), strict=True)
    return Table("predictions", [dict(zip(columns, row, strict=True)) for row in rows])


def _points(held_out: _HeldOut, probed: dict[str, ProbeStages]) -> points.Points:
    rated, captions = held_out.rated, held_out.rated.captions()
    rows = np.random.default_rng(0).permutation(len(rated.rows))[:DRAWN_ROWS]
    return points.Points(
        text=[captions[n][:DRAWN_CHARACTERS] for n in rows],
        score=rated.labels.score[rows],
        tier=rated.labels.tier[rows],
        predicted={
            name: held_out.mean_score(each.linear.predictions.read()["ridge"])[rows]
            for name, each in probed.items()
        },
        maps={
            name: {
                size: places[rows].T.astype(float).round(3)
                for size, places in each.maps.file.read().items()
            }
            for name, each in probed.items()
            if each.maps
        },
    )
