"""The causal claim, `helps`: a text that is given another document's state is predicted worse."""

import numpy as np

from belief_lab.datamodules.rows import RowIndex, Rows
from belief_lab.language.edits import Edit
from belief_lab.language.models import ModelSource, load_model
from belief_lab.language.reader import FINAL, Model, Start
from belief_lab.language.sites import Site
from belief_lab.runs import console
from belief_lab.runs.files import as_json
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.states.updating import Gain
from belief_lab.stats.groups import place_in_group
from belief_lab.stats.splits import Split
from belief_lab.studies.geometry.analysis_settings import VerdictSettings
from belief_lab.studies.geometry.feature_series import FeatureSeries, follow
from belief_lab.studies.geometry.maths.belief_like import NOT_NEEDED, outcome_of
from belief_lab.studies.geometry.maths.controls import LEAST_DOCUMENTS
from belief_lab.studies.geometry.maths.coordinates import StateMap
from belief_lab.studies.geometry.maths.verdict import Outcome
from belief_lab.studies.geometry.stages.activations import stored_start
from belief_lab.studies.geometry.stages.targets import LOGIT_ROWS, Shortlist
from belief_lab.studies.geometry.stages.updating import Updates

LENGTH = 48
"""Positions of a chunk that are edited."""


class Swaps(Stage):
    file = as_json(Outcome).each()


@stage("swaps", parallel="shards", runs_model=True)
def swap_states(
    job: Job,
    out: Swaps,
    *,
    source: ModelSource,
    site: Site,
    tested: Shortlist,
    updates: Updates,
    verdict: VerdictSettings,
) -> None:
    """It needs the model, so it is run only where every other claim is shown."""
    model = None
    for name in console.track(job.to_do(tested.ids, out.file), "swapping states"):
        others, rng = updates.file(name).read()[0], job.rng("swaps", name)
        if not all(claim.passed for claim in others.values()):
            out.file(name).write(NOT_NEEDED)
            continue
        model = model or load_model(source, job)
        [track] = follow(tested.rows, {name: tested.fitted(name).candidate}, verdict.rows).values()
        index, state = _chunk_states(track, updates.state(name).read(), verdict.edited_tokens)
        gain = _gain(model, site, tested.rows, index, state, updates.state(name).read(), rng)
        out.file(name).write(outcome_of("helps", gain, verdict, len(tested.ids), rng))


def _chunk_states(
    track: FeatureSeries, state: StateMap, tokens: int
) -> tuple[RowIndex, np.ndarray]:
    """The most active chunk of each of some test documents, and its states (chunks, positions, r).

    A position that has no row has NaN.
    """
    kept = np.flatnonzero((track.index.split == Split.TEST) & (track.index.position < LENGTH))
    index, active = track.index[kept], track.active[kept]
    _, first, chunk = np.unique(np.c_[index.shard, index.chunk], True, True, axis=0)
    order = np.argsort(-np.bincount(chunk, active), kind="stable")
    order = order[place_in_group(index.document[first[order]]) == 0]
    length = index.position.max(initial=0) + 1
    chosen = np.sort(order[: max(LEAST_DOCUMENTS, tokens // length)])
    states = np.full((len(first), length, len(state.write)), np.nan, np.float32)
    states[chunk, index.position] = state(track.features[kept])
    return index[first[chosen]], states[chosen]


def _gain(
    model: Model,
    site: Site,
    rows: Rows,
    index: RowIndex,
    states: np.ndarray,
    state: StateMap,
    rng: np.random.Generator,
) -> Gain:
    """For each next token: its loss under the swap, less that under a random edit of its norm."""
    order, donors = rng.permutation(len(index)), np.empty(len(index), int)
    donors[order] = np.roll(order, 1)
    moves = states[donors] - states
    swap = Edit(
        site, np.nan_to_num(moves) @ state.write.astype(np.float32), np.isfinite(moves[..., 0])
    )
    edits, harms, documents = (swap, swap.random_control(rng)), [np.zeros(0)], [np.zeros(0, int)]
    for shard in np.unique(index.shard):
        mine = np.flatnonzero(index.shard == shard)
        chunks, own, length = rows.chunks(shard), index.chunk[mine], states.shape[1]
        tokens, start = chunks.tokens[own, :length], stored_start(rows, site, shard)
        scored = swap.positions[mine] & (np.arange(1, length + 1) < chunks.length[own, None])
        chunk, position = np.nonzero(scored)
        following = chunks.tokens[own[chunk], position + 1]
        losses = [
            _losses(model, tokens, scored, following, edit[mine], start and start[own])
            for edit in edits
        ]
        harms.append(losses[0] - losses[1])
        documents.append(index.document[mine][chunk])
    harm = np.concatenate(harms)
    return Gain(harm, np.ones(len(harm)), np.concatenate(documents))


def _losses(
    model: Model,
    tokens: np.ndarray,
    scored: np.ndarray,
    following: np.ndarray,
    edit: Edit,
    start: Start | None,
) -> np.ndarray:
    losses = np.zeros(len(following))
    for rows, [hidden] in model.scan(tokens, [FINAL], scored, edit=edit, start=start):
        for first in range(0, len(rows), LOGIT_ROWS):
            block = slice(first, first + LOGIT_ROWS)
            logits, own = model.logits(hidden[block]), rows[block]
            true = logits[np.arange(len(own)), following[own].astype(int)]
            losses[own] = (logits.logsumexp(1) - true).cpu().numpy()
    return losses
