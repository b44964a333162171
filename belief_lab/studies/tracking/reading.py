"""Stages that read every site in one pass, and make the untrained model that is read likewise."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import safe_open

from belief_lab.errors import require
from belief_lab.language import models
from belief_lab.language.models import ModelSource, load_model
from belief_lab.language.reader import FINAL, LOGIT_ROWS, Model
from belief_lab.runs import console
from belief_lab.runs.files import as_named_arrays
from belief_lab.runs.stages import Job, Stage, derive_seed, stage
from belief_lab.runs.store import read_json
from belief_lab.states.tokens import HUGE_NORM
from belief_lab.stats.splits import Split
from belief_lab.steps.toy import Toy
from belief_lab.studies.tracking.maths.documents import Documents, ProbedRows
from belief_lab.studies.tracking.texts import Texts

SHARD_ROWS = 2048


class StreamShards(Stage):
    """Activations wait on disk, in shards of whole documents, and come back a site at a time."""

    shard = as_named_arrays().each("rows-{:07}")

    def column(self, name: str) -> np.ndarray:
        parts = []
        for path in sorted(self.path.glob("rows-*.safetensors")):
            with safe_open(path, "numpy") as file:
                parts.append(file.get_tensor(name))
        return np.concatenate(parts)

    def ordinary(self) -> np.ndarray:
        """A mask of the rows that are not attention sinks, one of which would swamp an R²."""
        norms = self.column("norms")
        return (norms <= HUGE_NORM * np.median(norms, 0)).all(1)


@dataclass(frozen=True)
class Stream:
    """A model's activations at the rows that are probed."""

    texts: Texts
    reading: StreamShards
    sites: list[str]
    subject: StreamShards
    """That of the model under study, which decides the rows, so that all models share them."""

    def rows(self) -> ProbedRows:
        return self.texts.read().rows(self.column("document"), self.column("position"))

    def column(self, name: str) -> np.ndarray:
        return self.reading.column(name)[self.subject.ordinary()]


@stage("streams", parallel="shards", seeded=False, runs_model=True)
def read_streams(
    job: Job,
    out: StreamShards,
    *,
    source: ModelSource,
    texts: Texts,
    sites: list[str],
    rows: int,
    alphabet: list[int] | None,
) -> None:
    """Given an `alphabet`, it keeps the model's predictions over those tokens too."""
    documents = texts.read()
    probed = documents.probed(rows)
    shard_of = np.where(probed.any(1), probed.sum(1).cumsum() // SHARD_ROWS, -1)
    if not (shards := job.to_do(np.unique(shard_of[shard_of >= 0]).tolist(), out.shard)):
        return
    model = load_model(source, job)
    require(
        model.is_causal,
        f"{source.location} lets a position see later tokens; name a causal language model.",
    )
    for shard in console.track(shards, "reading the model"):
        numbers = np.flatnonzero(shard_of == shard)
        tokens = with_opening(model, documents, numbers)
        marked = np.pad(probed[numbers], [(0, 0), (tokens.shape[1] - probed.shape[1], 0)])
        *streams, final = model.gather(tokens, [*sites, FINAL], marked)
        norms = np.stack([np.linalg.norm(stream, axis=1) for stream in streams], 1)
        require(
            np.isfinite(norms).all(),
            f"{source.location} gave NaN or overflowed. Check its weights, or try"
            " --trainer.precision 32-true.",
        )
        document, position = np.nonzero(probed[numbers])
        found = {"document": numbers[document], "position": position, "norms": norms}
        if alphabet:
            found["predicted"] = model.next_token(final, np.array(alphabet))
            is_test = documents.split[numbers[document]] == Split.TEST
            found["outside"] = _outside(model, final, alphabet, np.flatnonzero(is_test))
        out.shard(shard).write(found | dict(zip(sites, streams, strict=True)))


def _outside(model: Model, final: np.ndarray, alphabet: list[int], rows: np.ndarray) -> np.ndarray:
    """The probability of all other tokens at some rows, and NaN at the rest."""
    outside = np.full(len(final), np.nan)
    for start in range(0, len(rows), LOGIT_ROWS):
        some = rows[start : start + LOGIT_ROWS]
        outside[some] = 1 - model.next_token(final[some])[:, alphabet].sum(1)
    return outside


@stage("untrained_model")
def untrain(job: Job, out: Toy, *, source: ModelSource) -> None:
    """The same architecture as it is initialised. For a toy, that is its own step 0."""
    if models.is_native(source):
        from belief_lab.modules.toy_transformer import build_bridge

        architecture = read_json(Path(source.location, models.NATIVE_CONFIG))
        out.export(build_bridge(architecture), architecture)
        return
    import torch
    from transformers import AutoModelForCausalLM

    with models.loading(source), torch.random.fork_rng(devices=[]):
        torch.manual_seed(derive_seed(job.seed, "untrained"))
        config = models.load_config(source)
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(out.path)
    models.load_tokenizer(source).save_pretrained(out.path)


def with_opening(model: Model, documents: Documents, numbers: np.ndarray) -> np.ndarray:
    """Some documents as the model reads them, (texts, positions). A toy has no start token."""
    tokens = documents.tokens[numbers]
    if model.tokenizer is None:
        return tokens
    if documents.openings is not None:
        return np.c_[documents.openings[numbers], tokens]
    return np.c_[np.full(len(tokens), models.start_token(model.tokenizer)), tokens]
