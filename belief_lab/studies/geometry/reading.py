"""Read new text with a finished run's candidate, as that run read its own."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import vstack

from belief_lab.datamodules.rows import RowIndex
from belief_lab.errors import UserError, require
from belief_lab.language.excerpts import pieces, spelling
from belief_lab.language.models import load_model, start_token
from belief_lab.language.reader import Model
from belief_lab.language.saes import encode, load_sae
from belief_lab.runs.launch import hardware
from belief_lab.settings.common import TrainerSettings
from belief_lab.states.state import State
from belief_lab.studies.geometry.as_state import as_state, state_dimensions
from belief_lab.studies.geometry.maths.candidates import Cluster
from belief_lab.studies.geometry.stages.simplices import Fitted
from belief_lab.studies.geometry.stored import StoredRun


@dataclass(frozen=True)
class CandidateReading:
    """A text as a candidate reads it. A notebook shows it as a coloured passage."""

    tokens: list[str]
    """Each token's text."""
    state: np.ndarray = field(repr=False)
    """(tokens, dimensions): linear coordinates. The simplex spans the first K − 1."""
    weights: np.ndarray = field(repr=False)
    """(tokens, K). They sum to 1, and are negative outside the simplex."""
    active: np.ndarray = field(repr=False)
    """(tokens,): false where none of a cluster's latents fires, and at `data.skip_tokens`."""

    def _repr_html_(self) -> str:
        from belief_lab.report.passages import coloured, key

        weights = np.where(self.active[:, None], self.weights, np.nan)
        return str(key(weights.shape[1]) + coloured(self.tokens, weights))


@dataclass(frozen=True)
class RunReader:
    """Keeps a run's model and SAE loaded between readings."""

    run: StoredRun

    @cached_property
    def model(self) -> Model:
        return load_model(self.run.source(), hardware(TrainerSettings()))

    @cached_property
    def sae(self) -> Any:
        if not (sae := self.run.sae()):
            raise UserError("This run has no SAE, since it asked for no clusters.")
        return load_sae(sae.path)

    def state(self, name: str) -> State:
        self.run.entry(name)  # a wrong id is refused before the model loads
        return as_state(self.run, name, self.model)

    def read(self, texts: Sequence[Any], name: str) -> list[CandidateReading]:
        fitted = self.run.fitted(name)
        dimensions = state_dimensions(self.run.result(name), fitted)
        return [self._read(self._tokens(text), fitted, dimensions) for text in texts]

    def _tokens(self, text: Any) -> list[int]:
        if (tokenizer := self.model.tokenizer) is not None:
            require(isinstance(text, str) and text.strip(), "Give texts, none of them empty.")
            return tokenizer.encode(
                text, add_special_tokens=False, split_special_tokens=True, verbose=False
            )
        ids, limit = np.asarray(text), self.model.vocabulary
        require(
            ids.ndim == 1
            and ids.dtype.kind in "iu"
            and len(ids)
            and 0 <= min(ids) <= max(ids) < limit,
            f"This run's model reads a process; give lists of tokens from 0 to {limit - 1}.",
        )
        return ids.tolist()

    def _read(self, ids: list[int], fitted: Fitted, dimensions: int) -> CandidateReading:
        """A long text is read in chunks, each of which starts afresh."""
        config, tokenizer, candidate = self.run.config, self.model.tokenizer, fitted.candidate
        opening = [] if tokenizer is None else [start_token(tokenizer)]
        chunk, position = np.divmod(np.arange(len(ids)), config.data.context - len(opening))
        position += len(opening)
        chunks = np.full((chunk[-1] + 1, position.max() + 1), opening[0] if opening else 0)
        real = np.zeros(chunks.shape, bool)
        chunks[chunk, position], real[chunk, position] = ids, True
        [stream] = self.model.gather(chunks, [config.model.hook], real)
        if isinstance(candidate, Cluster):
            features = candidate.features(encode(self.sae, stream).tocsc(), np.arange(len(ids)))
        else:
            features = candidate.features(stream, position)
        names = [f" {token}" for token in ids] if tokenizer is None else pieces(tokenizer, ids)
        weights = fitted.simplex.weights(features)
        skipped = spelling(tokenizer, ids, config.data.skip_tokens if tokenizer else [])
        state = fitted.simplex.frame(features)[:, :dimensions]
        return CandidateReading(names, state, weights, features.any(1) & ~skipped)


@dataclass(frozen=True)
class StoredRows:
    """A run's rows, one for each token that it kept. Each field's first axis is the rows."""

    stream: np.ndarray = field(repr=False)
    latents: Any = field(repr=False)
    """A SciPy sparse array; None if the run has no SAE."""
    tokens: np.ndarray
    documents: np.ndarray
    positions: np.ndarray
    """In the document, so that a gap falls where a chunk starts afresh."""
    splits: np.ndarray
    """0 for fit, 1 for select and 2 for test."""

    @classmethod
    def of(cls, run: StoredRun) -> Self:
        rows, latents = run.rows(), None
        index = RowIndex.concatenate(map(rows.index, rows.dense_shards))
        stream = np.concatenate([rows.dense(shard) for shard in rows.dense_shards])
        if run.sae():
            latents = vstack([rows.sparse(shard) for shard in rows.dense_shards], format="csr")
        chunk = np.unique(np.c_[index.shard, index.chunk], axis=0, return_inverse=True)[1]
        _, first, document = np.unique(index.document, return_index=True, return_inverse=True)
        context = rows.chunks(0).tokens.shape[1]
        positions = (chunk - chunk[first][document]) * context + index.position
        return cls(stream, latents, index.token, index.document, positions, index.split)
