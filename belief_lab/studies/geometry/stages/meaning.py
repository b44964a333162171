"""What a candidate of a language model stands for: its tokens, its sources and its passages."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from belief_lab.datamodules.rows import RowIndex, Rows
from belief_lab.language.edits import Edit
from belief_lab.language.excerpts import pieces
from belief_lab.language.models import ModelSource, load_model
from belief_lab.language.reader import FINAL, Model, Start
from belief_lab.language.sites import Site
from belief_lab.language.token_names import token_name
from belief_lab.runs import console
from belief_lab.runs.files import as_json
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.stats.arrays import Array
from belief_lab.stats.regression import held_out_r2, lookup
from belief_lab.studies.geometry.feature_series import follow, timeline_of
from belief_lab.studies.geometry.maths.published import near_vertex
from belief_lab.studies.geometry.results import Meaning, SourcePlace, VertexTokens
from belief_lab.studies.geometry.stages.simplices import Fitted
from belief_lab.studies.geometry.stages.targets import Shortlist
from belief_lab.studies.geometry.stages.updating import Embeddings

SHOWN_TOKENS, SHOWN_SOURCES, PASSAGE = 10, 8, 72
PUSHED_CHUNKS, PUSHED_LENGTH = 6, 20
LEAST_COUNT = 5
"""A token that the corpus holds fewer times is never listed."""
ROWS, DRAWN_ROWS = 100_000, 3000


@dataclass(frozen=True)
class Passage:
    pieces: list[str]
    weights: Array
    """(tokens, k); NaN where the candidate is inactive."""
    source: int | None


@dataclass(frozen=True)
class Illustration:
    """What a candidate's report shows of the test documents."""

    passages: list[Passage]
    """For each vertex, the one that lies nearest to it."""
    state: Array
    sources: Array
    """Those of the same rows, or −1."""
    corners: Array


class Meanings(Stage):
    file = as_json(cast(Any, tuple[Meaning, Illustration] | None)).each()


@stage("meanings", parallel="shards", runs_model=True)
def interpret(
    job: Job,
    out: Meanings,
    *,
    source: ModelSource,
    site: Site,
    tested: Shortlist,
    ids: list[str],
    embeddings: Embeddings,
    files: list[str],
) -> None:
    if not (ids := job.to_do(ids, out.file)):
        return
    model, table, rows = load_model(source, job), embeddings.table.read(), tested.rows
    common = np.setdiff1d(
        table.tokens[table.counts >= LEAST_COUNT], model.tokenizer.all_special_ids
    )
    opening = rows.chunks(0).tokens[
        np.argsort(-rows.chunks(0).length)[:PUSHED_CHUNKS], :PUSHED_LENGTH
    ]
    start = Start.of(site, model.read(opening, [site])[0].cpu().numpy())
    for name in console.track(ids, "interpreting"):
        fitted = tested.fitted(name)
        [track] = follow(rows, {name: fitted.candidate}, ROWS).values()
        index, timeline = track.index, timeline_of(track.index)
        test, features = track.active & ~timeline.train, track.features.toarray()
        if not test.any() or test.sum() == track.active.sum():
            out.file(name).write(None)
            continue
        weights, origin = fitted.simplex.weights(features), _origins(rows, index)
        vertex = np.where(track.active, near_vertex(weights, tested.settings), -1)
        lists = [
            _promoted(model, opening, start, fitted, weights[track.active].mean(0), common),
            [_commonest(index.token[vertex == k]) for k in range(weights.shape[1])],
            _movers(index.token, weights, timeline.ahead(1)),
        ]
        words = [
            [[token_name(model.tokenizer, t, index.token) for t in own] for own in kind]
            for kind in lists
        ]
        state = fitted.state(features)
        places, r2 = _sources(files, origin, state, weights, track.active, timeline.train)
        drawn = job.rng("drawn", name).permutation(np.flatnonzero(test))[:DRAWN_ROWS]
        passages = _passages(
            model.tokenizer, index, np.where(test[:, None], weights, np.nan), origin
        )
        corners = fitted.state(fitted.simplex.features(np.eye(weights.shape[1])))
        shown = Illustration(passages, state[drawn, :3].round(3), origin[drawn], corners[:, :3])
        out.file(name).write((Meaning([*map(VertexTokens, *words)], places, r2), shown))


def _promoted(
    model: Model,
    chunks: np.ndarray,
    start: Start,
    fitted: Fitted,
    centre: np.ndarray,
    tokens: np.ndarray,
) -> list[np.ndarray]:
    """The tokens whose logits rise most when some text is pushed from the centre to each vertex."""
    places = fitted.decode(np.r_[[centre], np.eye(len(centre))])
    pushed, hidden = np.tile(np.arange(chunks.shape[1]) > 0, (len(chunks), 1)), []
    for move in places - places[0]:
        edit = Edit(start.site, np.tile(move, (len(chunks), 1, 1)), pushed)
        hidden.append(model.gather(chunks, [FINAL], pushed, edit, start)[0].mean(0))
    logits = model.logits(np.array(hidden), tokens).cpu().numpy()
    return [tokens[np.argsort(logits[0] - own)[:SHOWN_TOKENS]] for own in logits[1:]]


def _commonest(tokens: np.ndarray) -> np.ndarray:
    ids, counts = np.unique(tokens, return_counts=True)
    return ids[np.argsort(-counts, kind="stable")[:SHOWN_TOKENS]]


def _movers(tokens: np.ndarray, weights: np.ndarray, ahead: np.ndarray) -> list[np.ndarray]:
    """The tokens at which each vertex's weight rises most, on average."""
    ids, first, counts = np.unique(tokens[ahead + 1], return_index=True, return_counts=True)
    steps = lookup(
        tokens[ahead + 1], weights[ahead + 1] - weights[ahead], np.ones(len(ahead), bool)
    )
    ids, steps = ids[counts >= LEAST_COUNT], steps[first[counts >= LEAST_COUNT]]
    return [ids[np.argsort(-rise)[:SHOWN_TOKENS]] for rise in steps.T]


def _origins(rows: Rows, index: RowIndex) -> np.ndarray:
    found = np.full(len(index), -1)
    for shard in np.unique(index.shard):
        if (files := rows.chunks(shard).file) is not None:
            found[index.shard == shard] = files[index.chunk[index.shard == shard]]
    return found


def _sources(
    files: list[str],
    origin: np.ndarray,
    state: np.ndarray,
    weights: np.ndarray,
    active: np.ndarray,
    train: np.ndarray,
) -> tuple[list[SourcePlace], float | None]:
    """Where the largest files' test rows lie, and how well the state tells those files apart."""
    test = active & ~train
    largest = _commonest(origin[test & (origin >= 0)])[:SHOWN_SOURCES]
    among = active & np.isin(origin, largest)
    if len(largest) < 2 or not (among & train).any():
        return [], None
    places = [
        SourcePlace(
            int(n), files[n], int((own := test & (origin == n)).sum()), weights[own].mean(0)
        )
        for n in np.sort(largest)
    ]
    return places, held_out_r2(state[among], 1.0 * (origin[among, None] == largest), train[among])


def _passages(
    tokenizer: Any, index: RowIndex, weights: np.ndarray, origin: np.ndarray
) -> list[Passage]:
    """`weights` is NaN but on active test rows."""
    early = np.flatnonzero(index.position <= PASSAGE)
    chunk = np.unique(np.c_[index.shard, index.chunk][early], axis=0, return_inverse=True)[1]
    found = []
    for own in np.nan_to_num(weights[early]).T:
        at = early[chunk == np.bincount(chunk, own.clip(0, 1)).argmax()]
        source = int(origin[at[0]]) if origin[at[0]] >= 0 else None
        found.append(
            Passage(pieces(tokenizer, index.token[at].tolist()), weights[at].round(2), source)
        )
    return found
