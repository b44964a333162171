"""The text behind a candidate: contexts to read, and prompts to steer from."""

from typing import Any

import numpy as np

from belief_lab.datamodules.rows import RowIndex, Rows
from belief_lab.geometry.candidates import Cluster
from belief_lab.geometry.published import near_vertex, place_in_group, vertex_rows
from belief_lab.language.excerpts import around
from belief_lab.language.models import load_tokenizer
from belief_lab.pipelines.geometry.targets import Tested
from belief_lab.runs.stages import Job, Source, Stage, stage
from belief_lab.runs.store import write_arrays, write_json
from belief_lab.settings.analysis import TestSettings
from belief_lab.stats.splits import Split

VERTEX_CONTEXTS, FEATURE_CONTEXTS = 6, 3
BEFORE, AFTER = 14, 4
"""Tokens shown around the trigger."""


@stage("contexts", version=1, seeded=False)
def find_contexts(
    job: Job, *, source: Source, rows: Rows, tested: Tested, targets: Stage, settings: TestSettings
) -> None:
    """Random near-vertex rows, so that they are typical, and each feature's strongest rows."""
    tokenizer = load_tokenizer(source) or _Numbers()
    first = int(rows.tokens.json("summary")["bos"])
    for name in tested.to_do(job, "json"):
        fitted, sample = tested.fitted(name), tested.sample(name)
        documents = sample.index.document
        vertex = near_vertex(fitted.simplex.weights(sample.features), settings)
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
        likely = targets.arrays(name).get("tokens", np.empty((1, 0)))[0]
        found = {
            "vertices": shown[:k],
            "features": [
                {"number": number, "contexts": contexts}
                for number, contexts in zip(numbers, shown[k:], strict=True)
            ],
            "targets": [tokenizer.decode([int(token)]) for token in likely],
        }
        write_json(job.path / f"{name}.json", found)


@stage("prompts", version=1, seeded=False)
def gather_prompts(job: Job, *, rows: Rows, tested: Tested, settings: TestSettings) -> None:
    """Near-vertex rows of each held-out split, spread over documents, with their prefixes."""
    for name in tested.to_do(job, "safetensors"):
        fitted, sample = tested.fitted(name), tested.sample(name)
        weights, index = fitted.simplex.weights(sample.features), sample.index
        vertex = near_vertex(weights, settings)
        cells = np.where(vertex < 0, -1, vertex * len(Split) + index.split)
        repeats = place_in_group(cells * (1 + index.document.max(initial=0)) + index.document)
        order = np.argsort(repeats, kind="stable")
        chosen = order[vertex_rows(cells[order], settings.vertex_rows)]
        prefixes = rows.prefixes(index[chosen])
        lengths = np.array([len(prefix) for prefix in prefixes], int)
        tokens = np.zeros((len(chosen), lengths.max(initial=1)), np.int32)
        for padded, prefix in zip(tokens, prefixes, strict=True):
            padded[: len(prefix)] = prefix
        prompts = {
            "vertices": fitted.decode(np.eye(weights.shape[1])),
            "position": fitted.decode(weights[chosen]),
            "tokens": tokens,
            "length": lengths,
            "vertex": vertex[chosen],
            "document": index.document[chosen],
            "split": index.split[chosen],
        }
        write_arrays(job.path / f"{name}.safetensors", prompts)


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
            tokens = chunks["tokens"][chunk, : chunks["length"][chunk]]
            start = max(first, at - BEFORE)
            found[row] = around(tokenizer, tokens[start : at + 1 + AFTER].tolist(), at - start)
    return [found[row] for row in sorted(found)]


class _Numbers:
    """Stands for the tokenizer that a known process lacks."""

    def decode(self, tokens: list[int]) -> str:
        return "".join(f" {token}" for token in tokens)
