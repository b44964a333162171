"""One look for every figure: plain enough for a paper, and safe for colour-blind readers."""

from html import escape
from textwrap import wrap

import numpy as np
import plotly.graph_objects as go

COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#7A5195", "#555555"]
GREY = "#9AA0A6"
SEQUENTIAL = "Viridis"
LEGEND_ABOVE = {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"}
PLANE = {"visible": False}
"""For an axis whose units mean nothing."""

_AXIS = {
    "showline": True,
    "linecolor": "#333",
    "ticks": "outside",
    "showgrid": False,
    "zeroline": False,
    "automargin": True,
}
TEMPLATE = go.layout.Template(
    layout={
        "font": {"family": "Helvetica, Arial, sans-serif", "size": 13, "color": "#222"},
        "colorway": COLOURS,
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "margin": {"l": 55, "r": 20, "t": 40, "b": 50},
        "xaxis": _AXIS,
        "yaxis": _AXIS,
        "annotationdefaults": {"font": {"size": 13}},
        "hoverlabel": {"align": "left"},
    }
)


def as_label(text: str, width: int = 70) -> str:
    """A user's text, safe to show in a figure: plotly reads tags in labels."""
    return "<br>".join(escape(line, quote=False) for line in wrap(text, width))


def as_colours(rgb: np.ndarray) -> list[str]:
    """Rows of red, green and blue from 0 to 1, as short hex colours."""
    return [f"#{r:x}{g:x}{b:x}" for r, g, b in np.rint(15 * rgb.clip(0, 1)).astype(int).tolist()]
