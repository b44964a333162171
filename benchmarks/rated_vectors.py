"""Synthetic unit vectors with a planted score, shaped like the spectrum paper's data."""

import numpy as np

from belief_lab.studies.spectrum.maths.holdouts import Holdout, Ratings, make_holdouts
from belief_lab.studies.spectrum.maths.scaling import unit_rows
from belief_lab.studies.spectrum.maths.tiers import quantile_tiers


def planted(
    rows: int = 636, width: int = 1024, splits: int = 20, seed: int = 0
) -> tuple[np.ndarray, Ratings, list[Holdout]]:
    """Like sentence embeddings, they have a common offset and a slowly falling spectrum."""
    rng = np.random.default_rng(seed)
    sources = rng.standard_normal((rows, width))
    score = 2.5 * sources[:, 2] + 1.5 * rng.standard_normal(rows)
    rotation = np.linalg.qr(rng.standard_normal((width, width)))[0]
    x = (sources / np.sqrt(5 + np.arange(width))) @ rotation + 2 * rotation[-1]
    labels = Ratings(score, quantile_tiers(score, 7)[0], np.arange(rows))
    return unit_rows(x), labels, make_holdouts(labels.group, splits, 5, rng)
