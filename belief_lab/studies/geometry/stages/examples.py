"""The text behind a candidate: contexts to read, and prompts to steer from."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from belief_lab.datamodules.rows import RowIndex, Rows
from belief_lab.language.excerpts import around
from belief_lab.language.models import ModelSource, load_tokenizer
from belief_lab.language.token_names import token_name
from belief_lab.runs.files import as_json
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.stats.groups import place_in_group
from belief_lab.stats.splits import Split
from belief_lab.studies.geometry.maths.candidates import Cluster
from belief_lab.studies.geometry.maths.published import near_vertex, vertex_rows
from belief_lab.studies.geometry.stages.targets import Shortlist, Targets
from belief_lab.studies.geometry.steering.continuations import PromptSets
from belief_lab.studies.geometry.steering.trials import Prompts

VERTEX_CONTEXTS, FEATURE_CONTEXTS = 6, 3
BEFORE, AFTER = 14, 4
"""Tokens shown around the trigger."""


@dataclass(frozen=True)
class FeatureContexts:
    number: int
    contexts: list[list[str]]


@dataclass(frozen=True)
class Excerpts:
    """Each context is the text before a token, the token, and the text after it."""

    vertices: list[list[list[str]]]
    features: list[FeatureContexts]
    targets: list[str]


class Contexts(Stage):
    file = as_json(Excerpts).each()


@stage("contexts", seeded=False)
def find_contexts(
    job: Job, out: Contexts, *, source: ModelSource, tested: Shortlist, targets: Targets
) -> None:
    """Random near-vertex rows, so that they are typical, and each feature's strongest rows."""
    tokenizer = load_tokenizer(source) or _Numbers()
    rows, first = tested.rows, int(bool(tested.rows.tokens.summary.read().bos))
    for name in job.to_do(tested.ids, out.file):
        fitted, sample = tested.fitted(name), tested.sample(name)
        documents = sample.index.document
        vertex = near_vertex(fitted.simplex.weights(sample.features), tested.settings)
        groups = [
            _across_documents(np.flatnonzero(vertex == k), documents)[:VERTEX_CONTEXTS]
            for k in range(fitted.simplex.network.k)
        ]
        for values in sample.features.T:
            strongest = np.argsort(-values)[: np.count_nonzero(values > 0)]
            groups.append(_across_documents(strongest, documents)[:FEATURE_CONTEXTS])
        texts = iter(_contexts(tokenizer, rows, sample.index[np.concatenate(groups)], first))
        shown = [[next(texts) for _ in group] for group in groups]
        k, candidate = fitted.simplex.network.k, fitted.candidate
        numbers = candidate.latents if isinstance(candidate, Cluster) else range(len(shown) - k)
        tokens, corpus = targets.file(name).read().tokens, rows.chunks(0).tokens
        likely = [] if tokens is None else [token_name(tokenizer, t, corpus) for t in tokens[0]]
        features = [*map(FeatureContexts, numbers, shown[k:])]
        out.file(name).write(Excerpts(shown[:k], features, likely))


@stage("prompts", seeded=False)
def gather_prompts(job: Job, out: PromptSets, *, tested: Shortlist) -> None:
    """Near-vertex rows of each held-out split, spread over documents, with their prefixes."""
    for name in job.to_do(tested.ids, out.file):
        fitted, sample = tested.fitted(name), tested.sample(name)
        weights, index = fitted.simplex.weights(sample.features), sample.index
        vertex = near_vertex(weights, tested.settings)
        cells = np.where(vertex < 0, -1, vertex * len(Split) + index.split)
        repeats = place_in_group(cells * (1 + index.document.max(initial=0)) + index.document)
        order = np.argsort(repeats, kind="stable")
        chosen = order[vertex_rows(cells[order], tested.settings.vertex_rows)]
        prefixes = tested.rows.prefixes(index[chosen])
        lengths = np.array([len(prefix) for prefix in prefixes], int)
        tokens = np.zeros((len(chosen), lengths.max(initial=1)), np.int32)
        for padded, prefix in zip(tokens, prefixes, strict=True):
            padded[: len(prefix)] = prefix
        places = fitted.decode(np.eye(weights.shape[1])), fitted.decode(weights[chosen])
        origins = vertex[chosen], index.document[chosen], index.split[chosen]
        out.file(name).write(Prompts(*places, tokens, lengths, *origins))


def _across_documents(order: np.ndarray, documents: np.ndarray) -> np.ndarray:
    return order[place_in_group(documents[order]) == 0]


def _contexts(tokenizer: Any, rows: Rows, index: RowIndex, first: int) -> list[list[str]]:
    """For each row: the text before its token, the token, and the text after it.

    `first` is where a chunk's text starts, after any BOS.
    """
    found = {}
    for shard in np.unique(index.shard):
        chunks = rows.chunks(shard)
        for row in np.flatnonzero(index.shard == shard):
            chunk, at = index.chunk[row], index.position[row]
            tokens = chunks.tokens[chunk, : chunks.length[chunk]]
            start = max(first, at - BEFORE)
            found[row] = around(tokenizer, tokens[start : at + 1 + AFTER].tolist(), at - start)
    return [found[row] for row in sorted(found)]


class _Numbers:
    """Stands for the tokenizer that a known process lacks."""

    def decode(self, tokens: list[int]) -> str:
        return "".join(f" {token}" for token in tokens)
