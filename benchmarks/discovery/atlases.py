"""The atlas as a method of the benchmark, through the public interface alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import belief_lab
from benchmarks.discovery.samples import Text


def find_atlas(model: str, texts: Sequence[Text]) -> Any:
    """The atlas of the texts, which it gets without their labels or groups."""
    strings = [text.passage.text for text in texts]
    settings = {"data.tokens": sum(len(text.tokens) for text in texts)}
    return belief_lab.find_states(model, strings, settings=settings, random_state=0)


def read_states(atlas: Any, states: Sequence[Any], texts: Sequence[Text]) -> dict[str, np.ndarray]:
    """Each state's values (rows, dimensions), with a row for each token of the texts."""
    if not states:
        return {}
    parts: dict[str, list[np.ndarray]] = {state.id: [] for state in states}
    readings = atlas.read([text.passage.text for text in texts])
    for text, reading in zip(texts, readings, strict=True):
        rows = aligned(text.offsets, np.asarray(reading.offsets))
        for name, own in parts.items():
            own.append(np.asarray(reading.values[name], np.float32)[rows])
    return {str(name): np.concatenate(own) for name, own in parts.items()}


def aligned(offsets: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """For each token, the last token of a reading that ends no later, so that none looks ahead."""
    if np.array_equal(offsets[:, 1], theirs[:, 1]):
        return np.arange(len(offsets))
    if theirs[-1, 1] < offsets[-1, 0]:
        raise ValueError("The atlas's reading stops before the end of its text.")
    return (np.searchsorted(theirs[:, 1], offsets[:, 1], side="right") - 1).clip(0)
