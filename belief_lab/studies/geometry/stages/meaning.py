"""What a candidate of a language model stands for: its tokens, its sources and its passages."""

from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from belief_lab.datamodules.rows import RowIndex, Rows
from belief_lab.language.excerpts import pieces
from belief_lab.language.models import ModelSource, load_model
from belief_lab.language.reader import Start
from belief_lab.language.sites import Site
from belief_lab.language.token_names import token_name
from belief_lab.runs import console
from belief_lab.runs.files import as_json
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.states.meaning import LEAST_COUNT, commonest, movers, promoted, source_r2
from belief_lab.stats.arrays import Array
from belief_lab.studies.geometry.feature_series import follow, timeline_of
from belief_lab.studies.geometry.maths.published import near_vertex
from belief_lab.studies.geometry.results import Meaning, SourcePlace, VertexTokens
from belief_lab.studies.geometry.stages.targets import Shortlist
from belief_lab.studies.geometry.stages.updating import Embeddings

SHOWN_SOURCES, PASSAGE = 8, 72
PUSHED_CHUNKS, PUSHED_LENGTH = 6, 20
ROWS, DRAWN_ROWS = 100_000, 3000


@dataclass(frozen=True)
class WeightedPassage:
    pieces: list[str]
    weights: Array
    """(tokens, k); NaN where the candidate is inactive."""
    source: int | None


@dataclass(frozen=True)
class Illustration:
    """What a candidate's report shows of the test documents."""

    passages: list[WeightedPassage]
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
        followed = follow(rows, {name: fitted.candidate}, ROWS)[name]
        index, active, timeline = followed.index, followed.active, timeline_of(followed.index)
        test, features = active & ~timeline.train, followed.features.toarray()
        if not test.any() or test.sum() == active.sum():
            out.file(name).write(None)
            continue
        weights, origin = fitted.simplex.weights(features), _origins(rows, index)
        vertices = np.eye(weights.shape[1])
        moves = fitted.decode(vertices) - fitted.decode(weights[active].mean(0, keepdims=True))
        nearest = np.where(active, near_vertex(weights, tested.settings), -1)
        named = partial(_names, model.tokenizer, index.token)
        promotes, evidence = (
            promoted(model, opening, start, moves, common),
            movers(timeline, weights),
        )
        words = [
            VertexTokens(
                promotes=named(promotes[k]),
                triggers=named(commonest(index.token[nearest == k])),
                evidence=named(evidence[k]),
            )
            for k in range(len(vertices))
        ]
        state = fitted.state(features)
        places, r2 = _sources(files, origin, state, weights, active, timeline.train)
        drawn = job.rng("drawn", name).permutation(np.flatnonzero(test))[:DRAWN_ROWS]
        tested_weights = np.where(test[:, None], weights, np.nan)
        shown = Illustration(
            passages=_passages(model.tokenizer, index, tested_weights, origin),
            state=state[drawn, :3].round(3),
            sources=origin[drawn],
            corners=fitted.state(fitted.simplex.features(vertices))[:, :3],
        )
        out.file(name).write((Meaning(words, places, r2), shown))


def _names(tokenizer: Any, corpus: np.ndarray, tokens: np.ndarray) -> list[str]:
    return [token_name(tokenizer, token, corpus) for token in tokens]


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
    largest = commonest(origin[test & (origin >= 0)], SHOWN_SOURCES)
    among = active & np.isin(origin, largest)
    if (r2 := source_r2(state[among], origin[among], train[among])) is None:
        return [], None
    places = []
    for number in np.sort(largest).tolist():
        rows = test & (origin == number)
        places.append(SourcePlace(number, files[number], int(rows.sum()), weights[rows].mean(0)))
    return places, r2


def _passages(
    tokenizer: Any, index: RowIndex, weights: np.ndarray, origin: np.ndarray
) -> list[WeightedPassage]:
    """`weights` is NaN but on active test rows."""
    early = np.flatnonzero(index.position <= PASSAGE)
    chunk = np.unique(np.c_[index.shard, index.chunk][early], axis=0, return_inverse=True)[1]
    found = []
    for own in np.nan_to_num(weights[early]).T:
        at = early[chunk == np.bincount(chunk, own.clip(0, 1)).argmax()]
        source = int(origin[at[0]]) if origin[at[0]] >= 0 else None
        found.append(
            WeightedPassage(
                pieces(tokenizer, index.token[at].tolist()), weights[at].round(2), source
            )
        )
    return found
