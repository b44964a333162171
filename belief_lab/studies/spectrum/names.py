"""What a report calls each representation: its model, since its key may be any word."""

from collections import Counter
from pathlib import PurePath

from belief_lab.language.sites import Site
from belief_lab.studies.spectrum.results import ModelReading, Results
from belief_lab.studies.spectrum.settings import TFIDF, VECTORS

WITHOUT_MODEL = {TFIDF: "TF-IDF", VECTORS: "the given vectors"}


def display_names(results: Results) -> dict[str, str]:
    """By key. Where two would be called alike, each is followed by its key."""
    names = {
        key: _model_name(each.reading) if each.reading else WITHOUT_MODEL[key]
        for key, each in results.representations.items()
    }
    uses = Counter(names.values())
    return {key: name if uses[name] == 1 else f"{name} [{key}]" for key, name in names.items()}


def _model_name(reading: ModelReading) -> str:
    model = PurePath(reading.model).name
    if reading.site is None:
        return model
    pooling = "last token" if reading.pooling == "last" else "mean"
    return f"{model} (block {Site.parse(reading.site).block}, {pooling})"
