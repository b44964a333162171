"""Text as HTML, coloured token by token by a candidate's weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from belief_lab.report.corners import blend, corner_colour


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
    return Markup().join(label.format(corner_colour(vertex), vertex) for vertex in range(k))
