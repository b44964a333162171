"""The colours, words and labels of a state's corners."""

import re
from collections.abc import Iterable

import numpy as np
from matplotlib.colors import to_rgb
from scipy.optimize import linear_sum_assignment

from belief_lab.report.style import COLOURS

CORNER_COLOURS = [*COLOURS, "#8C510A", "#99B700", "#001F66", "#E7298A"]
RING_PLACES = 16


def corner_colour(corner: int) -> str:
    return CORNER_COLOURS[corner % len(CORNER_COLOURS)]


def blend(weights: np.ndarray) -> np.ndarray:
    """Give red, green and blue from 0 to 1 for weights (rows, k), leaning to the nearest corner."""
    palette = np.array([to_rgb(corner_colour(k)) for k in range(weights.shape[1])])
    shares = np.nan_to_num(weights).clip(1e-6) ** 3
    return shares / shares.sum(1, keepdims=True) @ palette


def as_words(tokens: Iterable[str]) -> list[str]:
    """Make tokens fit for a list. Two that differ only in the space around them are one word."""
    return list(dict.fromkeys(map(_as_word, tokens)))


def _as_word(token: str) -> str:
    token = token.replace("\n", "↵").replace("\r", "␍").replace("\t", "⇥")
    if token.strip(" ↵␍⇥"):
        return token.strip(" ")
    return re.sub("  +", lambda spaces: f"␣×{len(spaces[0])}", token).replace(" ", "␣") or "␣"


def ring_places(corners: np.ndarray) -> np.ndarray:
    """Give each corner (k, 2) a place of its own on the unit circle, so that no labels overlap."""
    angles = np.linspace(0, 2 * np.pi, max(RING_PLACES, len(corners)), endpoint=False)
    places = np.c_[np.cos(angles), np.sin(angles)]
    return places[linear_sum_assignment(corners @ places.T, maximize=True)[1]]
