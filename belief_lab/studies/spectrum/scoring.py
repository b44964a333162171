"""Score new sentences with the probe that a finished run saved."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from belief_lab.errors import require
from belief_lab.language.framing import Framing
from belief_lab.language.models import ModelSource, model_source
from belief_lab.language.sentences import OUTPUT, Encoder, load_encoder
from belief_lab.language.sites import Site
from belief_lab.runs.files import as_arrays
from belief_lab.runs.folder import read_results
from belief_lab.runs.launch import hardware
from belief_lab.runs.store import read_json
from belief_lab.settings.common import TrainerSettings
from belief_lab.settings.sentences import EmbeddingSettings
from belief_lab.studies.spectrum.maths.frozen import FrozenProbe
from belief_lab.studies.spectrum.maths.holdouts import Matrix
from belief_lab.studies.spectrum.maths.inputs import as_texts, as_vectors
from belief_lab.studies.spectrum.maths.lexical import Lexicon
from belief_lab.studies.spectrum.settings import TFIDF, VECTORS


@dataclass(frozen=True)
class Scores:
    score: np.ndarray
    """(rows,): Ridge's prediction, on the scale of the ratings."""
    tier: list[str]
    """The logistic probe's likeliest tier."""


def score_sentences(
    folder: str | Path, sentences: Sequence[str] | np.ndarray, representation: str | None = None
) -> Scores:
    """Score new sentences with the linear probes that a spectrum run fitted on all its rows.

    Args:
        folder: A finished run.
        sentences: A list or column of texts or, for a run on an npz file, vectors of (rows, width).
        representation: Its name in the run; the first one if unset.
    """
    folder = Path(folder).expanduser()
    results = read_results(folder)
    require(results["pipeline"] == "spectrum", f"{folder} is not a run of the spectrum pipeline.")
    known = results["representations"]
    name = representation or next(iter(known))
    require(name in known, f"This run has no {name!r}; it has {', '.join(known)}.")
    probe = as_arrays(FrozenProbe).at(folder / "probes", name).read()
    x: Matrix
    if name == VECTORS:
        x = as_vectors(sentences)
        x = x if isinstance(x, np.ndarray) else x.toarray()
    elif name == TFIDF:
        terms = read_json(folder / f"probes/{name}.terms.json")
        kind = known[name].get("terms", "scikit-learn")
        x = Lexicon(terms, np.asarray(probe.idf), kind).vectors(as_texts(sentences))
    else:
        x = _encode(known[name], as_texts(sentences))
    return Scores(probe.score(x), [results["tiers"][n] for n in probe.tier(x)])


def _encode(about: dict[str, Any], texts: list[str]) -> np.ndarray:
    """Vectors from the very weights that the probe was fitted on, read as they were then."""
    source = ModelSource(about["model"], about["revision"])
    if Path(source.location).is_absolute():
        require(
            model_source(source.location) == source,
            f"The model in {source.location} has changed since the probe was fitted; run again.",
        )
    site = about["site"]
    framing = Framing(bool(about.get("start_token")), about.get("prompt"), about.get("chat", False))
    encoder = Encoder(
        source, (Site.parse(site),) if site else (), about["pooling"] or "last", framing
    )
    job = hardware(TrainerSettings())
    encoded = load_encoder(encoder, EmbeddingSettings(max_tokens=about["max_tokens"]), job)(texts)
    if cut := encoded.truncated.sum():
        warnings.warn(f"{cut} of {len(texts)} sentences were truncated.", stacklevel=3)
    return encoded.vectors[site or OUTPUT]
