"""Correlations between columns, and between sets of them."""

import numpy as np


def correlations(values: np.ndarray) -> np.ndarray:
    """Between the columns. A constant one correlates with none."""
    centred = values - values.mean(0)
    products = (centred.T @ centred).astype(float)
    lengths = np.sqrt(np.diag(products)).clip(1e-12)
    return products / np.outer(lengths, lengths)


def canonical(correlation: np.ndarray, first: list[int], second: list[int]) -> float:
    """The leading canonical correlation between two sets of a correlation matrix's columns."""
    left, right = (
        np.linalg.cholesky(correlation[np.ix_(own, own)] + 1e-6 * np.eye(len(own)))
        for own in (first, second)
    )
    across = np.linalg.solve(left, correlation[np.ix_(first, second)])
    return float(np.linalg.norm(np.linalg.solve(right, across.T), 2))
