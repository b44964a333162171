"""What a dense probe reads: each vector, less the training rows' mean, at length 1."""

import numpy as np

from belief_lab.studies.spectrum.maths.holdouts import Features

CHUNK_VALUES = 2**18


def unit_rows(x: np.ndarray, centre: np.ndarray | None = None) -> np.ndarray:
    """(rows, width) as float32 rows of length 1. A row at the centre stays zero."""
    scaled = np.empty(x.shape, np.float32)
    step = max(1, CHUNK_VALUES // x.shape[1])
    for start in range(0, len(x), step):
        rows = x[start : start + step].astype(np.float64)
        if centre is not None:
            rows -= centre
        rows /= np.abs(rows).max(axis=1, keepdims=True).clip(np.finfo(float).tiny)
        scaled[start : start + step] = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1)
    return scaled


def centre_of(x: np.ndarray) -> np.ndarray:
    return x.mean(axis=0, dtype=np.float64)


def dense_features(x: np.ndarray, centre: bool) -> Features:
    """An offset that all rows share would otherwise set their length, and squash the rest."""
    if centre:
        return lambda holdout: unit_rows(x, centre_of(x[holdout.train]))
    scaled = unit_rows(x)
    return lambda _: scaled
