"""A report's leading figures: drawn by matplotlib at a paper's size, and kept as SVG and PDF."""

from base64 import b64encode
from pathlib import Path
from typing import Any

from cycler import cycler
from markupsafe import Markup
from matplotlib.figure import Figure

from belief_lab.report.style import COLOURS

WIDTH = 5.5
"""In inches: the text width of most machine-learning papers."""
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "savefig.dpi": 300,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "belief_lab",
    "text.parse_math": False,  # a user's text stays text
}


def panels(
    rows: int = 1, columns: int = 1, height: float = 2.6, **layout: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, (rows, columns). Give a large scatter `rasterized=True`."""
    figure = Figure((WIDTH, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **layout)


def keep(figure: Figure, name: str, folder: Path) -> Markup:
    """Write `figures/NAME.svg` and `.pdf` in a folder, and return the figure for its page."""
    (folder / "figures").mkdir(exist_ok=True)
    figure.savefig(folder / f"figures/{name}.pdf", metadata={"CreationDate": None})
    figure.savefig(folder / f"figures/{name}.svg", metadata={"Date": None})
    data = b64encode((folder / f"figures/{name}.svg").read_bytes()).decode()
    image = Markup('<img class="paper" alt="{}" src="data:image/svg+xml;base64,{}">')
    return image.format(name.replace("_", " "), data)
