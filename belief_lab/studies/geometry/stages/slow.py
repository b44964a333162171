"""Stages that find the slowest directions: as candidates at the site, and at every layer."""

from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryFile

import numpy as np

from belief_lab.datamodules.rows import Chunks, Rows, Tokens
from belief_lab.language.models import ModelSource, load_model
from belief_lab.language.saes import Sae
from belief_lab.language.sites import Site
from belief_lab.runs import console
from belief_lab.runs.files import as_json
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.states.slow import Batches, group_directions, slow_directions
from belief_lab.states.timeline import Timeline
from belief_lab.stats.groups import place_in_group
from belief_lab.stats.splits import Split
from belief_lab.studies.geometry.analysis_settings import SlowSettings
from belief_lab.studies.geometry.feature_series import timeline_of
from belief_lab.studies.geometry.maths.coordinates import MOST_WITHOUT_GAP
from belief_lab.studies.geometry.results import SlowLayer
from belief_lab.studies.geometry.stages.activations import HUGE_NORM
from belief_lab.studies.geometry.stages.proposals import Proposed, write_subspaces

LAYER_CONTEXT, LAYER_DIRECTIONS, MOST_SHARDS = 64, 3, 100
FIELDS = ("tokens", "length", "document", "split")


class SlowLayers(Stage):
    layers = as_json(list[SlowLayer])


@stage("slow_subspaces")
def find_slow_subspaces(
    job: Job, out: Proposed, *, rows: Rows, sae: Sae, settings: SlowSettings
) -> None:
    """Fitted on fit documents, and ranked on select documents."""

    def batches() -> Iterator[tuple[np.ndarray, Timeline]]:
        for shard in rows.dense_shards:
            kept = (index := rows.index(shard)).split != Split.TEST
            yield rows.dense(shard)[kept], timeline_of(index[kept], scored=Split.SELECT)

    found = slow_directions(batches, settings.lags, settings.components, settings.directions)
    parts = {
        f"slow_{own[0] + 1}_{own[-1] + 1}": (found.read[:, own], found.write[own])
        for own in group_directions(found.autocorrelation, MOST_WITHOUT_GAP)
    }
    write_subspaces(job, out, "slow_subspaces", parts, found.centres, sae)


@stage("slow_layers", seeded=False, runs_model=True)
def compare_layers(
    job: Job, out: SlowLayers, *, source: ModelSource, tokens: Tokens, settings: SlowSettings
) -> None:
    """One pass over the openings of many documents, which is kept on disk while it is searched."""
    model, (chunks, real, train) = load_model(source, job), _openings(tokens, settings.layer_tokens)
    sites, (document, position) = [Site(n) for n in range(model.layers)], np.nonzero(real)
    timeline, found = Timeline(document, position, chunks[real], train[document]), []
    with TemporaryFile(dir=out.path) as file:
        stored = np.memmap(file, np.float32, "w+", shape=(len(sites), len(document), model.width))
        for rows, streams in model.scan(chunks, sites, real):
            stored[:, rows] = [stream.cpu().numpy() for stream in streams]
        for site, x in zip(sites, console.track(stored, "layers"), strict=True):
            norms = np.linalg.norm(x, axis=1)
            kept = norms <= HUGE_NORM * np.median(norms)
            batches: Batches = partial(list, [(x[kept], timeline[kept])])
            slow = slow_directions(batches, settings.lags, settings.components, LAYER_DIRECTIONS)
            found.append(SlowLayer(str(site), slow.autocorrelation.tolist()))
    out.layers.write(found)


def _openings(tokens: Tokens, wanted: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Chunks cut short, each document's first before any second; their rows; and which train."""
    parts = [tokens.chunks(shard).read() for shard in tokens.shards[:MOST_SHARDS]]
    chunks = Chunks(*(np.concatenate([vars(p)[name] for p in parts]) for name in FIELDS))
    usable = np.flatnonzero(chunks.split != Split.TEST)
    order = usable[np.argsort(place_in_group(chunks.document[usable]), kind="stable")]
    chosen = order[: max(len(Split), wanted // min(LAYER_CONTEXT, chunks.tokens.shape[1]))]
    real = chunks.real[chosen, :LAYER_CONTEXT]
    real[:, 0] &= not tokens.summary.read().bos
    return chunks.tokens[chosen, :LAYER_CONTEXT], real, chunks.split[chosen] == Split.FIT
