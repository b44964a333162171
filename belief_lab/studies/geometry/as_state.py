"""A stored candidate as a `State`, which can be read and held in the run's model."""

import numpy as np

from belief_lab.datamodules.rows import Rows
from belief_lab.language.reader import Model
from belief_lab.states.state import Corner, State
from belief_lab.stats.ridge import Moments
from belief_lab.stats.splits import Split
from belief_lab.studies.geometry.maths.candidates import Cluster, Subspace
from belief_lab.studies.geometry.results import CandidateResult
from belief_lab.studies.geometry.stages.simplices import Fitted
from belief_lab.studies.geometry.stored import StoredRun

READER_ROWS = 30_000
"""A cluster's reader is fitted on about so many rows."""


def state_dimensions(result: CandidateResult, fitted: Fitted) -> int:
    """Those that were tested, or those that its simplex spans if they are more."""
    tested = result.memory.dimensions if result.memory else 0
    return min(max(tested, fitted.simplex.network.k - 1), fitted.simplex.frame.into.shape[1])


def as_state(run: StoredRun, name: str, model: Model) -> State:
    """Its coordinates are those of a reading, as far as a fixed linear map gives them."""
    result, fitted = run.result(name), run.fitted(name)
    frame, candidate, r = fitted.simplex.frame, fitted.candidate, state_dimensions(result, fitted)
    into, write = frame.into[:, :r], frame.back[:r] @ candidate.write
    if isinstance(candidate, Subspace):
        positions = np.arange(run.config.data.context).clip(max=len(candidate.offsets) - 1)
        read, mean = (candidate.read @ into).T, np.zeros(r)
        offset = (candidate.offsets[positions].mean(0) + frame.mean) @ into
    else:
        read, offset, mean = _linear_reader(run.rows(), candidate, into)
        mean = mean - frame.mean @ into
        write = np.linalg.pinv(write @ read.T) @ write  # so that a move reads as itself
    corners = _corners(result, fitted, r, mean)
    if r == 1:
        corners.sort(key=lambda corner: corner.value)
    has_two_ends = len(corners) == 2
    on = corners[1].tokens if has_two_ends else tuple(t for c in corners for t in c.tokens[:1])
    leading = tuple(token for corner in corners for token in corner.promotes[:1])
    return State(
        id=name,
        site=run.config.model.site,
        read_directions=read.astype(np.float32),
        write_directions=write.astype(np.float32),
        offset=offset.astype(np.float32),
        kind="belief" if result.verdict.belief_like else None,
        corners=tuple(corners),
        on=on,
        off=corners[0].tokens if has_two_ends else (),
        promotes=corners[1].promotes if has_two_ends else leading,
        sites=(run.config.model.site,),
        half_life=result.memory.half_life if result.memory else None,
        claims=result.dynamics,
        passed=result.verdict.belief_like,
        model=model,
        context=run.config.data.context,
    )


def _linear_reader(
    rows: Rows, cluster: Cluster, into: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An SAE's encoder is not linear, so the cluster's state is regressed on the stream.

    It gives the directions (r, width), their mean reading, and the mean of `latents @ into`.
    """
    halves: dict[bool, Moments] = {}
    for shard in rows.dense_shards:
        stream, state = rows.dense(shard), rows.sparse(shard)[:, cluster.latents] @ into
        is_fit = rows.index(shard).split == Split.FIT
        for side in np.unique(is_fit).tolist():
            part = Moments.of(stream[is_fit == side], state[is_fit == side])
            halves[side] = halves[side] + part if side in halves else part
        if len(halves) == 2 and halves[True].rows >= READER_ROWS:
            break
    weights = halves[True].tune(halves[False]).weights
    return weights.T, halves[True].x @ weights, halves[True].y


def _corners(result: CandidateResult, fitted: Fitted, r: int, mean: np.ndarray) -> list[Corner]:
    simplex, occupancy = fitted.simplex, result.measured.occupancy
    places = simplex.frame(simplex.features(np.eye(simplex.network.k)))[:, :r] - mean
    corners = []
    for k, place in enumerate(places):
        words = result.meaning.vertices[k] if result.meaning else None
        corner = Corner(
            value=tuple(place.tolist()),
            share=0.0 if occupancy is None else float(occupancy[k]),
            tokens=tuple(words.evidence) if words else (),
            promotes=tuple(words.promotes) if words else (),
        )
        corners.append(corner)
    return corners
