"""The tables, arrays and TensorBoard curves of a tracking run."""

from itertools import pairwise

import numpy as np

from belief_lab.language.excerpts import pieces
from belief_lab.processes.planes import planes, principal_planes
from belief_lab.report.tables import write_tables
from belief_lab.runs.folder import Run
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.runs.store import write_arrays
from belief_lab.stats.simplex import belief_plane
from belief_lab.studies.tracking.maths.documents import Documents, ProbedRows
from belief_lab.studies.tracking.maths.readouts import Readout
from belief_lab.studies.tracking.results import ExampleText, Results
from belief_lab.studies.tracking.sources import BeliefSource
from belief_lab.studies.tracking.tables import TABLE_NAMES, tables

BELIEFS, PROBE = "beliefs.safetensors", "probe.safetensors"
FIGURES = (
    "geometry",
    "layers",
    "kl",
    "turns",
    "accuracy",
    "calibration",
    "text",
    "patching",
    "training",
)
OUTPUTS = [BELIEFS, PROBE, *(f"{name}.csv" for name in TABLE_NAMES)]
OUTPUTS += [f"figures/{name}.{kind}" for name in FIGURES for kind in ("svg", "pdf")]
EXAMPLE_ROWS = 120


def example(
    source: BeliefSource, documents: Documents, rows: ProbedRows, read: np.ndarray
) -> ExampleText:
    """The first test document or, with spans, the first whose label changes early on."""
    test = rows[rows.is_test & (rows.position < EXAMPLE_ROWS)]
    changes = (np.diff(test.document) == 0) & np.diff(test.belief, axis=0).any(1)
    number = test.document[changes.argmax()] if changes.any() else rows.document[rows.is_test][0]
    shown = np.flatnonzero(rows.document == number)[:EXAMPLE_ROWS]
    ends = [0, *rows.position[shown] + 1]
    ids = documents.tokens[number, : ends[-1]].tolist()
    texts = pieces(source.tokenizer, ids) if source.tokenizer else [f" {token}" for token in ids]
    tokens = ["".join(texts[a:b]) for a, b in pairwise(ends)]
    return ExampleText(tokens, rows.position[shown] + 1, rows.belief[shown], read[shown])


def write_outputs(
    run: Run, source: BeliefSource, results: Results, rows: ProbedRows, readout: Readout
) -> None:
    write_tables(run.outbox, tables(results).values())
    test, read = rows[rows.is_test], readout.values[rows.is_test]
    arrays = {"document": test.document, "position": test.position + 1, "true": test.belief}
    write_arrays(run.outbox / BELIEFS, arrays | {"read": read} | _planes(source, test.belief, read))
    write_arrays(run.outbox / PROBE, {"weights": readout.weights, "bias": readout.bias})
    curves = {"r2_by_site": dict(enumerate(layer.r2 for layer in results.layers))}
    if results.behaviour:
        curves["kl_by_position"] = {int(at.position): at.kl for at in results.behaviour.by_position}
    if results.labels:
        guesses = results.labels.sites[results.best.site].by_position
        curves["accuracy_by_position"] = {int(at.position): at.accuracy for at in guesses}
    if results.training:
        curves["r2_by_step"] = {at.step: at.r2 for at in results.training}
    run.stage(log_curves, curves=curves)


@stage("curves", seeded=False)
def log_curves(job: Job, out: Stage, *, curves: dict[str, dict[int, float]]) -> None:
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(job.logs) as writer:
        for name, points in curves.items():
            for step, value in points.items():
                writer.add_scalar(f"tracking/{name}", value, step)


def _planes(source: BeliefSource, true: np.ndarray, read: np.ndarray) -> dict[str, np.ndarray]:
    """Each component's points to draw, (2, rows, 2): the true ones, then those read.

    A simplex of more than three states would fold onto itself in a polygon.
    """
    if not source.process:
        if true.shape[1] > 3 and source.writer:
            return {"plane/": np.stack(principal_planes(true, read))}
        return {"simplex/": np.stack([belief_plane(b, True) for b in (true, read)])}
    found, first = {}, 0
    for name, hmm in source.process.components.items():
        own, first = slice(first, first + len(hmm.start)), first + len(hmm.start)
        if hmm.is_simplex and len(hmm.start) > 3 and hmm.is_informative:
            found[f"plane/{name}"] = principal_planes(true[:, own], read[:, own])
        elif hmm.is_informative:
            kind = "simplex" if hmm.is_simplex else "plane"
            found[f"{kind}/{name}"] = planes(hmm, true[:, own], read[:, own])
    return {name: np.stack(points) for name, points in found.items()}
