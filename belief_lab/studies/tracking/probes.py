"""Stages that read the belief: from each site, from all of them joined, and without a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from belief_lab.processes.kinds import build_process
from belief_lab.processes.product import Process
from belief_lab.runs import console
from belief_lab.runs.files import as_array, as_arrays, as_json, as_named_arrays
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.stats.regression import r2
from belief_lab.studies.tracking.maths.alternatives import Specificity, compare, fit_other_kinds
from belief_lab.studies.tracking.maths.observers import Observers, Predictions, score_observers
from belief_lab.studies.tracking.maths.readouts import Readout, narrowed, read_out, select_error
from belief_lab.studies.tracking.maths.rivals import rival_readouts, wrong_processes
from belief_lab.studies.tracking.reading import Stream


class Readouts(Stage):
    at = as_arrays(Readout).each()


class JoinedReadout(Stage):
    values = as_array()


class RivalReadouts(Stage):
    values = as_named_arrays()


class WrongBeliefs(Stage):
    r2 = as_json(dict[str, float])


class FittedObservers(Stage):
    observers = as_json(Observers)
    specificity = as_json(Specificity)


@dataclass(frozen=True)
class ProbedStream:
    """One model's stream, and what each site's probe reads from it."""

    stream: Stream
    readouts: Readouts

    def values(self, site: str) -> np.ndarray:
        return self.readouts.at(site).read().values

    def best_site(self, among: Sequence[str] = ()) -> str:
        """The site with the least error on select rows, among some or else among all."""
        rows, sites = self.stream.rows(), among or self.stream.sites
        return min(sites, key=lambda s: select_error(self.values(s), rows.belief, rows.split))


@stage("site_probes", parallel="shards", seeded=False)
def probe_sites(job: Job, out: Readouts, *, stream: Stream) -> None:
    rows = stream.rows()
    for site in console.track(job.to_do(stream.sites, out.at), "probing"):
        out.at(site).write(read_out(stream.column(site), rows.belief, rows.split))


@stage("joined_probe", seeded=False)
def probe_jointly(job: Job, out: JoinedReadout, *, probed: ProbedStream, width: int) -> None:
    stream, rows = probed.stream, probed.stream.rows()
    each = max(rows.belief.shape[1], width // len(stream.sites))
    parts = [
        narrowed(stream.column(site), probed.readouts.at(site).read().directions, rows.split, each)
        for site in stream.sites
    ]
    out.values.write(read_out(np.hstack(parts), rows.belief, rows.split).values)


@stage("rivals", seeded=False)
def fit_rivals(job: Job, out: RivalReadouts, *, stream: Stream, process: Process | None) -> None:
    out.values.write(rival_readouts(stream.texts.read(), stream.rows(), process))


@stage("wrong_beliefs")
def probe_wrong_beliefs(
    job: Job, out: WrongBeliefs, *, stream: Stream, site: str, process: Process
) -> None:
    """What other processes would believe after the same tokens, read from the same site."""
    rows, x, symbols = stream.rows(), stream.column(site), stream.texts.read().symbols
    found = {}
    for name, other in wrong_processes(process, job.rng("wrong")).items():
        belief = np.hstack(
            [b[rows.document, rows.position] for b in other.beliefs(symbols).values()]
        )
        found[name] = r2(belief[rows.is_test], read_out(x, belief, rows.split).values[rows.is_test])
    out.r2.write(found)


@stage("observers")
def observe(
    job: Job, out: FittedObservers, *, stream: Stream, components: list[dict[str, Any]]
) -> None:
    symbols, predicted = stream.texts.read().symbols, stream.column("predicted").astype(float)
    process, rows, rng = build_process(components), stream.rows(), job.rng("observers")
    outputs = Predictions(symbols, predicted, rows)
    bayes, leaky = outputs.fit_process(components, rng), outputs.fit_counter(process)
    out.observers.write(score_observers(components, outputs, bayes, leaky, rng))
    fits = {"other parameters": bayes, "leaky counter": leaky}
    fits |= fit_other_kinds(components, outputs, rng)
    out.specificity.write(compare(fits, predicted, process, rows, rng))
