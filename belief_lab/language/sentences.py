"""One vector for each sentence, from a sentence model or a language model's residual stream.

Batches are always padded on the right, whatever a tokenizer's own setting: positions then
start at 0 in every row, so a vector does not depend on what else is in its batch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy import sparse

from belief_lab.errors import require
from belief_lab.language.conversations import parse_chat, spoken
from belief_lab.language.framing import Framed, Framing
from belief_lab.language.models import ModelSource, load_model, loading, whereabouts
from belief_lab.language.reader import Model
from belief_lab.language.sites import Site
from belief_lab.language.tokens import check_embedded
from belief_lab.language.weights import RENAMED, check_loaded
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
    """The last token that the model reads, or the mean over the sentence's own."""
    framing: Framing = field(default_factory=Framing)


@dataclass(frozen=True)
class Encoded:
    vectors: dict[str, np.ndarray]
    """For each site, (rows, width) in float32, not yet scaled."""
    truncated: np.ndarray
    """(rows,): whether the sentence was cut short."""


def plain_text(text: str) -> str:
    """The text itself or, if it lists a chat's messages, their contents."""
    chat = parse_chat(text, "A text")
    return text if chat is None else spoken(chat)


def load_encoder(
    encoder: Encoder, settings: EmbeddingSettings, job: Job
) -> Callable[[Sequence[str]], Encoded]:
    """Load the model, and return the function that encodes sentences with it."""
    if encoder.sites:
        model = load_model(encoder.source, job)
        encode = partial(_residuals, model, encoder, settings)
    else:
        encode = partial(
            _embeddings, _sentence_model(encoder.source, settings, job), encoder, settings
        )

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


def load_sentence_model(source: Source, device: str, dtype: Any) -> Any:
    """A sentence-transformers model, none of whose weights was drawn at random."""
    from sentence_transformers import SentenceTransformer
    from transformers import PreTrainedModel

    name, at = whereabouts(source)
    options = {"dtype": dtype, "key_mapping": RENAMED}
    with loading(source):
        model = SentenceTransformer(name, revision=at, device="cpu", model_kwargs=options)
    for part in model.modules():
        if isinstance(network := getattr(part, "auto_model", None), PreTrainedModel):
            check_loaded(network, source.location)
            network.get_input_embeddings().register_forward_pre_hook(
                partial(_check_tokens, part.tokenizer)
            )
    return model.to(device)


def _check_tokens(tokenizer: Any, table: Any, given: tuple[Any, ...]) -> None:
    check_embedded(tokenizer, int(given[0].max()), len(table.weight))


def _sentence_model(source: Source, settings: EmbeddingSettings, job: Job) -> Any:
    import torch

    dtype = torch.bfloat16 if job.precision == "bf16-mixed" else torch.float32
    model = load_sentence_model(source, job.device, dtype)
    if callable(model.tokenizer):  # static embeddings have neither padding nor a length limit
        model.max_seq_length = min(model.max_seq_length or settings.max_tokens, settings.max_tokens)
        model.tokenizer.padding_side = "right"
        model.tokenizer.pad_token = model.tokenizer.pad_token or model.tokenizer.eos_token
    return model


def _embeddings(
    model: Any, encoder: Encoder, settings: EmbeddingSettings, texts: Sequence[str]
) -> Encoded:
    from belief_lab.language.products import fast_products

    prompt, after = encoder.framing.around()
    if encoder.framing.prompt is None:
        prompt = model.prompts.get(model.default_prompt_name) or ""
    texts = [plain_text(text) + after for text in texts]
    with fast_products():
        vectors = model.encode(
            texts, prompt=prompt, batch_size=settings.batch_size, show_progress_bar=False
        )
    truncated = np.zeros(len(texts), bool)
    if callable(model.tokenizer):
        tokens = model.tokenizer([prompt + text for text in texts], verbose=False)["input_ids"]
        truncated = np.array([len(row) > model.max_seq_length for row in tokens])
    return Encoded({OUTPUT: np.asarray(vectors, np.float32)}, truncated)


def frame(
    model: Model, encoder: Encoder, settings: EmbeddingSettings, texts: Sequence[str]
) -> list[Framed]:
    require(
        model.tokenizer is not None,
        f"{encoder.source.location} was trained on a known process and cannot read sentences.",
    )
    return encoder.framing.tokenize(model.tokenizer, texts, min(settings.max_tokens, model.context))


def padded(rows: Sequence[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    """Tokens of (rows, positions), and which of them are real."""
    lengths = np.array([len(row) for row in rows])
    real = np.arange(lengths.max()) < lengths[:, None]
    tokens = np.zeros(real.shape, np.int64)
    tokens[real] = np.concatenate(rows)
    return tokens, real


def _residuals(
    model: Model, encoder: Encoder, settings: EmbeddingSettings, texts: Sequence[str]
) -> Encoded:
    """Every site is read in one pass."""
    framed = frame(model, encoder, settings, texts)
    tokens, real = padded([each.tokens for each in framed])
    weights = np.zeros(real.shape, np.float32)
    for row, each in zip(weights, framed, strict=True):
        if encoder.pooling == "last":
            row[len(each.tokens) - 1] = 1
        else:
            row[len(each.before) : len(each.before) + len(each.own)] = 1 / len(each.own)
    text_of, weight_of = np.nonzero(real)[0], weights[real]
    vectors = np.zeros((len(encoder.sites), len(texts), model.width), np.float32)
    for rows, streams in model.scan(tokens, encoder.sites, real, batch_size=settings.batch_size):
        pooled = np.flatnonzero(weight_of[rows])
        shares = (weight_of[rows[pooled]], (text_of[rows[pooled]], pooled))
        pooling = sparse.csr_array(shares, shape=(len(texts), len(rows)))
        for sums, stream in zip(vectors, streams, strict=True):
            sums += pooling @ stream.cpu().numpy()
    truncated = np.array([each.truncated for each in framed])
    return Encoded(dict(zip(map(str, encoder.sites), vectors, strict=True)), truncated)
