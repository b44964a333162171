"""The stage of the causal claim, `helps`."""

import numpy as np

from belief_lab.datamodules.rows import RowIndex, Rows
from belief_lab.language.models import ModelSource, load_model
from belief_lab.language.reader import Start
from belief_lab.language.sites import Site
from belief_lab.runs import console
from belief_lab.runs.files import as_json
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.states.swaps import SWAPPED_POSITIONS, chunks_to_swap, helps
from belief_lab.states.verdict import NOT_NEEDED, all_passed
from belief_lab.stats.claims import Claim
from belief_lab.stats.splits import Split
from belief_lab.studies.geometry.analysis_settings import VerdictSettings
from belief_lab.studies.geometry.feature_series import FeatureSeries, follow
from belief_lab.studies.geometry.maths.coordinates import StateMap
from belief_lab.studies.geometry.stages.activations import stored_start
from belief_lab.studies.geometry.stages.targets import Shortlist
from belief_lab.studies.geometry.stages.updating import Updates


class SwapClaims(Stage):
    file = as_json(Claim).each()


@stage("swaps", parallel="shards", runs_model=True)
def swap_states(
    job: Job,
    out: SwapClaims,
    *,
    source: ModelSource,
    site: Site,
    tested: Shortlist,
    updates: Updates,
    verdict: VerdictSettings,
) -> None:
    """It needs the model, so it is run only where every other claim is shown."""
    for name in console.track(job.to_do(tested.ids, out.file), "swapping states"):
        others, rng = updates.read(name), job.rng("swaps", name)
        if others.state is None or not all_passed(others.claims):
            out.file(name).write(NOT_NEEDED)
            continue
        followed = follow(tested.rows, {name: tested.fitted(name).candidate}, verdict.rows)[name]
        index, values = _chunk_states(followed, others.state, verdict.edited_tokens)
        chunks, lengths, start = _stored_chunks(tested.rows, site, index, values.shape[1])
        model = load_model(source, job)
        gain = helps(model, site, chunks, lengths, values, others.state.write, rng, start)
        out.file(name).write(verdict.claim("helps", gain, rng))


def _chunk_states(
    followed: FeatureSeries, state: StateMap, tokens: int
) -> tuple[RowIndex, np.ndarray]:
    """A row of each test chunk that is to be edited, and their states (chunks, positions, r)."""
    is_early = followed.index.position < SWAPPED_POSITIONS
    kept = np.flatnonzero((followed.index.split == Split.TEST) & is_early)
    index = followed.index[kept]
    places = np.c_[index.shard, index.chunk]
    _, first, chunk = np.unique(places, return_index=True, return_inverse=True, axis=0)
    length = index.position.max(initial=0) + 1
    active_rows = np.bincount(chunk, followed.active[kept])
    chosen = chunks_to_swap(index.document[first], active_rows, length, tokens)
    values = np.full((len(first), length, len(state.write)), np.nan, np.float32)
    values[chunk, index.position] = state(followed.features[kept])
    return index[first[chosen]], values[chosen]


def _stored_chunks(
    rows: Rows, site: Site, index: RowIndex, positions: int
) -> tuple[np.ndarray, np.ndarray, Start | None]:
    """The chunks of some rows, their lengths, and their first positions' stream if it was kept."""
    tokens, lengths, streams = [], [], []
    for shard in np.unique(index.shard):
        chunks, own = rows.chunks(shard), index.chunk[index.shard == shard]
        tokens.append(chunks.tokens[own])
        lengths.append(chunks.length[own])
        if stored := stored_start(rows, site, shard):
            streams.append(stored.activations[stored.rows[own, :positions]])
    start = Start.of(site, np.concatenate(streams)) if len(streams) == len(tokens) else None
    return np.concatenate(tokens), np.concatenate(lengths), start
