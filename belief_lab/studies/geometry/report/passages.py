"""Text as HTML, coloured token by token by a candidate's weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.colors import to_rgb

from belief_lab.report.style import COLOURS


def vertex_colour(vertex: int) -> str:
    return COLOURS[vertex % len(COLOURS)]


def blend(weights: np.ndarray) -> np.ndarray:
    """Red, green and blue from 0 to 1 for weights (rows, k), leaning to the nearest vertex's."""
    palette = np.array([to_rgb(vertex_colour(k)) for k in range(weights.shape[1])])
    shares = np.nan_to_num(weights).clip(1e-6) ** 3
    return shares / shares.sum(1, keepdims=True) @ palette


def coloured(tokens: Sequence[str], weights: Any) -> Markup:
    """Each token has its vertex's colour, stronger as it is nearer. NaN weights give none."""
    weights = np.array(weights, float)
    even = 1 / weights.shape[1]
    strengths = 0.65 * ((np.nan_to_num(weights).max(1) - even) / (1 - even)).clip(0, 1)
    span = Markup('<span style="background:rgba({:.0f},{:.0f},{:.0f},{:.2f})" title="{}">{}</span>')
    spans = [
        span.format(*255 * rgb, strength, ", ".join(f"{w:.2f}" for w in own), token)
        for token, own, rgb, strength in zip(
            tokens, weights, blend(weights), strengths, strict=True
        )
    ]
    return Markup('<p class="passage" style="white-space:pre-wrap">{}</p>').format(
        Markup().join(spans)
    )


def key(k: int) -> Markup:
    label = Markup('<b style="color:{}">■ V{}</b> ')
    return Markup().join(label.format(vertex_colour(vertex), vertex) for vertex in range(k))
