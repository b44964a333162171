"""Random directions, which are the control of every edit."""

import numpy as np


def random_axes(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Orthonormal rows (..., r, width), uniformly distributed."""
    *sets, count, width = shape
    axes, triangle = np.linalg.qr(rng.normal(size=(*sets, width, count)))
    signs = np.sign(np.diagonal(triangle, axis1=-2, axis2=-1))
    return axes.swapaxes(-2, -1) * signs[..., None]


def random_control(directions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The directions (r, width), rotated at random: every sum of them keeps its norm."""
    axes, coordinates = np.linalg.qr(directions.T)
    return coordinates.T @ random_axes(axes.T.shape, rng)
