"""Text as HTML, coloured token by token by a state."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup, escape
from matplotlib.colors import to_rgb
from numpy.typing import ArrayLike

from belief_lab.report.corners import blend, corner_colour

STRONGEST = 0.55
"""The opacity at a corner, under which the text can still be read."""


def coloured(tokens: Sequence[str], weights: ArrayLike) -> Markup:
    """Give each token its nearest corner's colour, stronger as it is nearer.

    The weights are (tokens, corners). NaN gives no colour.
    """
    shares = np.array(weights, float)
    even = 1 / shares.shape[1]
    nearness = (np.nan_to_num(shares).max(1) - even) / (1 - even)
    return _passage(tokens, blend(shares), nearness, shares)


def shaded(tokens: Sequence[str], nearness: ArrayLike, corner: int) -> Markup:
    """Give each token one corner's colour, from none at a nearness of 0 to the strongest at 1."""
    shares = np.array(nearness, float)
    colours = np.tile(to_rgb(corner_colour(corner)), (len(shares), 1))
    return _passage(tokens, colours, np.nan_to_num(shares), shares[:, None])


def key(corners: int) -> Markup:
    label = Markup('<b style="color:{}">■ V{}</b> ')
    return Markup().join(label.format(corner_colour(corner), corner) for corner in range(corners))


def _passage(
    tokens: Sequence[str], colours: np.ndarray, nearness: np.ndarray, on_hover: np.ndarray
) -> Markup:
    # A passage that was cut from a text may start within a character.
    tokens = [token.lstrip("\N{REPLACEMENT CHARACTER}") for token in tokens[:1]] + list(tokens[1:])
    rgba = np.rint(255 * np.c_[colours, STRONGEST * nearness.clip(0, 1)]).astype(np.uint8)
    titles = [", ".join(f"{share:z.2f}" for share in shares) for shares in on_hover.tolist()]
    spans = "".join(
        f'<span style="background:#{colour.tobytes().hex()}" title="{title}">{escape(token)}</span>'
        for token, colour, title in zip(tokens, rgba, titles, strict=True)
    )
    is_indented = "\n  " in "".join(tokens) or "\n\t" in "".join(tokens)
    paragraph = Markup('<p class="passage{}" style="white-space:pre-wrap">{}</p>')
    return paragraph.format(" indented" if is_indented else "", Markup(spans))
