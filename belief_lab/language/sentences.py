"""One vector for each sentence, from a sentence model or a language model's residual stream.

Batches are always padded on the right, whatever a tokenizer's own setting: positions then
start at 0 in every row, so a vector does not depend on what else is in its batch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from belief_lab.errors import require
from belief_lab.language.models import ModelSource, load_model, loading, revision
from belief_lab.language.reader import Model
from belief_lab.language.sites import Site
from belief_lab.runs.stages import Job, Source
from belief_lab.settings.sentences import EmbeddingSettings

OUTPUT = "output"
"""The only site of a sentence model."""


@dataclass(frozen=True)
class Encoder:
    """A model and how it is read. With no sites, it is a sentence-transformers model."""

    source: ModelSource
    sites: tuple[Site, ...] = ()
    pooling: Literal["last", "mean"] = "last"


@dataclass(frozen=True)
class Encoded:
    vectors: dict[str, np.ndarray]
    """For each site, (rows, width) in float32, not yet scaled."""
    truncated: np.ndarray
    """(rows,): whether the sentence was cut short."""


def load_encoder(
    encoder: Encoder, settings: EmbeddingSettings, job: Job
) -> Callable[[Sequence[str]], Encoded]:
    """Load the model, and return the function that encodes sentences with it."""
    if encoder.sites:
        model = load_model(encoder.source, job)
        encode = partial(_residuals, model, encoder, settings)
    else:
        encode = partial(_embeddings, _sentence_model(encoder.source, settings, job), settings)

    def checked(texts: Sequence[str]) -> Encoded:
        encoded = encode(texts)
        for site, vectors in encoded.vectors.items():
            usable = np.isfinite(vectors).all(axis=1) & vectors.any(axis=1)
            require(
                usable.all(),
                f"{encoder.source.location} gives NaN, infinity or all zeros at its {site} for"
                f" {texts[usable.argmin()][:60]!r}. Check its weights, or set"
                " --trainer.precision 32-true.",
            )
        return encoded

    return checked


def _sentence_model(source: Source, settings: EmbeddingSettings, job: Job) -> Any:
    import torch
    from sentence_transformers import SentenceTransformer

    dtype = torch.bfloat16 if job.precision == "bf16-mixed" else torch.float32
    with loading(source):
        model = SentenceTransformer(
            source.location,
            revision=revision(source),
            device=job.device,
            model_kwargs={"dtype": dtype},
        )
    if callable(model.tokenizer):  # static embeddings have neither padding nor a length limit
        model.max_seq_length = min(model.max_seq_length or settings.max_tokens, settings.max_tokens)
        model.tokenizer.padding_side = "right"
        model.tokenizer.pad_token = model.tokenizer.pad_token or model.tokenizer.eos_token
    return model


def _embeddings(model: Any, settings: EmbeddingSettings, texts: Sequence[str]) -> Encoded:
    vectors = model.encode(list(texts), batch_size=settings.batch_size, show_progress_bar=False)
    truncated = np.zeros(len(texts), bool)
    if callable(model.tokenizer):
        prompt = model.prompts.get(model.default_prompt_name) or ""
        tokens = model.tokenizer([prompt + text for text in texts], verbose=False)["input_ids"]
        truncated = np.array([len(row) > model.max_seq_length for row in tokens])
    return Encoded({OUTPUT: np.asarray(vectors, np.float32)}, truncated)


def _residuals(
    model: Model, encoder: Encoder, settings: EmbeddingSettings, texts: Sequence[str]
) -> Encoded:
    """The tokenizer's own special tokens are added, and no others; there is no chat template."""
    require(
        model.tokenizer is not None,
        f"{encoder.source.location} was trained on a known process and cannot read sentences.",
    )
    tokens = model.tokenizer(list(texts), verbose=False)["input_ids"]
    whole = np.array([len(row) for row in tokens])
    require(whole.all(), f"The tokenizer finds no token in {texts[int(whole.argmin())][:60]!r}.")
    lengths = whole.clip(max=min(settings.max_tokens, model.context))
    chunks = np.zeros((len(texts), lengths.max()), np.int64)
    for padded, row, length in zip(chunks, tokens, lengths, strict=True):
        padded[:length] = row[:length]
    place, last = np.arange(lengths.max()), lengths[:, None] - 1
    pooled = place == last if encoder.pooling == "last" else place <= last
    owner = np.nonzero(pooled)[0]
    sums = np.zeros((len(encoder.sites), len(texts), model.width), np.float32)
    for rows, streams in model.scan(chunks, encoder.sites, pooled, batch_size=settings.batch_size):
        firsts = np.flatnonzero(np.diff(owner[rows], prepend=-1))
        for stored, stream in zip(sums, streams, strict=True):
            stored[owner[rows[firsts]]] = np.add.reduceat(stream.cpu().numpy(), firsts)
    sums /= pooled.sum(1, keepdims=True)
    return Encoded(dict(zip(map(str, encoder.sites), sums, strict=True)), whole > lengths)
