"""Score new sentences with the probe that a finished run saved."""

import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from belief_lab.errors import require
from belief_lab.language.conversations import Chat, as_chat
from belief_lab.language.framing import Framing
from belief_lab.language.models import ModelSource, model_source
from belief_lab.language.sentences import OUTPUT, Encoder, load_encoder, plain_text
from belief_lab.language.sites import Site
from belief_lab.runs.folder import read_results
from belief_lab.runs.launch import hardware
from belief_lab.runs.migrations.spectrum import migrated_probe
from belief_lab.runs.results import restored
from belief_lab.runs.store import read_arrays, read_json
from belief_lab.settings.common import TrainerSettings
from belief_lab.settings.sentences import EmbeddingSettings
from belief_lab.stats.arrays import Matrix
from belief_lab.studies.spectrum.maths.frozen import FrozenProbe
from belief_lab.studies.spectrum.maths.inputs import as_texts, as_vectors
from belief_lab.studies.spectrum.maths.lexical import Lexicon
from belief_lab.studies.spectrum.results import ModelReading, Results


@dataclass(frozen=True)
class Scores:
    score: np.ndarray
    """(rows,): Ridge's prediction, on the scale of the ratings."""
    tier: list[str]
    """The logistic probe's likeliest tier."""


def score_sentences(
    folder: str | Path,
    sentences: Sequence[str | Chat] | np.ndarray,
    representation: str | None = None,
) -> Scores:
    """Score new sentences with the linear probes that a spectrum run fitted on all its rows.

    Args:
        folder: A finished run.
        sentences: A list or column of texts or chats. For a run on an npz file, vectors of
            (rows, width).
        representation: Its name in the run; the first one if unset.
    """
    folder = Path(folder).expanduser()
    stored = read_results(folder)
    require(stored["pipeline"] == "spectrum", f"{folder} is not a run of the spectrum pipeline.")
    results = restored(Results, stored)
    known = results.representations
    name = representation or next(iter(known))
    require(name in known, f"This run has no {name!r}; it has {', '.join(known)}.")
    probe = FrozenProbe(**migrated_probe(read_arrays(folder / f"probes/{name}.safetensors")))
    x: Matrix
    if reading := known[name].reading:
        x = _encode(reading, _texts(sentences))
    elif kind := known[name].terms:
        terms = read_json(folder / f"probes/{name}.terms.json")
        lexicon = Lexicon(terms, np.asarray(probe.idf), kind)
        x = lexicon.vectors(list(map(plain_text, _texts(sentences))))
    else:
        x = as_vectors(sentences)
        x = x if isinstance(x, np.ndarray) else x.toarray()
    return Scores(probe.score(x), [results.tiers[n] for n in probe.tier(x)])


def _texts(sentences: Any) -> list[str]:
    """A chat is written as a table's cell would hold it."""

    def written(text: Any, place: str) -> Any:
        is_chat = isinstance(text, list) and text and isinstance(text[0], Mapping)
        return json.dumps(as_chat(text, place), ensure_ascii=False) if is_chat else text

    if isinstance(sentences, list | tuple | pd.Series):
        sentences = [written(text, f"Sentence {n}") for n, text in enumerate(sentences)]
    return as_texts(sentences)


def _encode(reading: ModelReading, texts: list[str]) -> np.ndarray:
    """Vectors from the very weights that the probe was fitted on, read as they were then."""
    source = ModelSource(reading.model, reading.revision)
    if Path(source.location).is_absolute():
        require(
            model_source(source.location) == source,
            f"The model in {source.location} has changed since the probe was fitted; run again.",
        )
    framing = Framing(
        start_token=bool(reading.start_token),
        prompt=reading.prompt,
        chat=reading.chat,
        declared_start=bool(reading.declared_start),
    )
    sites = (Site.parse(reading.site),) if reading.site else ()
    encoder = Encoder(source, sites, reading.pooling or "last", framing)
    settings = EmbeddingSettings(max_tokens=reading.max_tokens)
    encoded = load_encoder(encoder, settings, hardware(TrainerSettings()))(texts)
    if cut := encoded.truncated.sum():
        warnings.warn(f"{cut} of {len(texts)} sentences were truncated.", stacklevel=3)
    return encoded.vectors[reading.site or OUTPUT]
