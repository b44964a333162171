"""A report's leading figures: drawn by matplotlib at a paper's size, and kept as SVG and PDF."""

import warnings
from base64 import b64encode
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from textwrap import fill
from typing import Any

from cycler import cycler
from matplotlib.figure import Figure
from matplotlib.text import Text

from belief_lab.report.fonts import add_fallbacks
from belief_lab.report.style import COLOURS
from belief_lab.runs import console

WIDTH = 5.5
"""In inches: the text width of most machine-learning papers."""
PHONE_WIDTH, LEAST_POINTS = 3.5, 8
"""At this width, text of this size is over 11 px on a screen of 390 px."""
PANEL_HEIGHT, PICTURE_HEIGHT, LEGEND_ROW = 2.8, 1.7, 0.19
"""In inches, on a phone."""
LEGEND_CHARACTERS, LABEL_CHARACTERS = 56, 40
LEGEND_PLACES: tuple[Any, Any] = ("outside upper left", "outside lower left")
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


def shortened(text: str, width: int) -> str:
    """Make a user's text fit one line of a label."""
    text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return text if len(text) <= width else f"{text[: width - 1]}…"


@dataclass(frozen=True)
class Kept:
    """A figure as the page embeds it: two SVGs in base64."""

    wide: str
    narrow: str
    warning: str | None


def keep(figure: Figure, name: str, folder: Path | None) -> Kept:
    """Write `figures/NAME.svg` and `.pdf`, and lay the figure out once more for a phone."""
    texts = figure.findobj(Text)
    for text in texts:
        text.set_fontsize(max(LEAST_POINTS, text.get_fontproperties().get_size_in_points()))
    missing, warning = add_fallbacks(texts), None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # `warning` says it once
        wide = _svg(figure)
        if folder:
            (folder / "figures").mkdir(exist_ok=True)
            (folder / f"figures/{name}.svg").write_bytes(wide)
            figure.savefig(folder / f"figures/{name}.pdf", metadata={"CreationDate": None})
        _fit_to_phone(figure)
        narrow = _svg(figure, dpi=200)
    if missing and folder:
        warning = (
            f"No installed font has {missing[:10]}, so figures/{name}.pdf shows boxes there. Use"
            " the SVG, or install a font that has them, such as Noto, and run the command again."
        )
        console.say(warning)
    return Kept(b64encode(wide).decode(), b64encode(narrow).decode(), warning)


def _svg(figure: Figure, **options: Any) -> bytes:
    figure.savefig(content := BytesIO(), format="svg", metadata={"Date": None}, **options)
    return content.getvalue()


def _fit_to_phone(figure: Figure) -> None:
    """Stack the panels, in pairs if they have no axes. A legend goes above, a second below."""
    grid = [(axes, place) for axes in figure.axes if (place := axes.get_subplotspec())]
    rows, columns = grid[0][1].get_geometry()[:2]
    across = 1 if any(axes.axison for axes, _ in grid) else 2
    height = figure.get_figheight()
    if columns > across:
        if across == 2:  # what stood above each other now stands side by side
            grid.sort(key=lambda panel: (panel[1].colspan.start, panel[1].rowspan.start))
        grid = [(axes, place) for axes, place in grid if axes.has_data()]
        down = -(-len(grid) // across)
        places = figure.add_gridspec(down, across)
        for n, (axes, _) in enumerate(grid):
            axes.set_subplotspec(places[n])
            axes.tick_params(labelleft=True, labelbottom=True)
        height = down * (min(height / rows, PANEL_HEIGHT) if across == 1 else PICTURE_HEIGHT)
    elif columns == 2:
        height *= 0.8
    for axes in figure.axes:
        axes.set_xlabel(fill(axes.get_xlabel(), LABEL_CHARACTERS))
    for legend, side in zip(list(figure.legends), LEGEND_PLACES, strict=False):
        labels = [text.get_text() for text in legend.get_texts()]
        longest = max((len(line) for label in labels for line in label.split("\n")), default=0)
        ncols = max(1, LEGEND_CHARACTERS // (longest + 7))
        handles = [handle for handle in legend.legend_handles if handle]
        legend.remove()
        moved = figure.legend(handles, labels, loc=side, ncols=ncols)
        add_fallbacks(moved.get_texts())
        height += LEGEND_ROW * (-(-len(labels) // ncols) - 1)
    figure.set_size_inches(PHONE_WIDTH, height)
