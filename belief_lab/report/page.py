"""Render a template as one HTML file that works offline."""

from pathlib import Path
from typing import Any

import matplotlib
import plotly.graph_objects as go
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from belief_lab.report.corners import as_words, corner_colour
from belief_lab.report.numbers import counted, number, p_value, significant, span
from belief_lab.report.paper import STYLE, keep
from belief_lab.report.style import TEMPLATE

FILTERS = (as_words, corner_colour, counted, number, p_value, significant, span)


def render(
    template: str,
    package: str | None = "belief_lab.report",
    /,
    folder: Path | None = None,
    **context: Any,
) -> str:
    """Fill one of a package's templates. Every value is escaped.

    A study's template extends report.html, which needs `findings` and `provenance`, and draws
    with the macros of parts.html. The figures that are drawn for a paper are kept in `folder`.
    """
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(str(package)), PackageLoader("belief_lab.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    plots: list[go.Figure] = []

    def plot(figure: go.Figure) -> Markup:
        plots.append(figure)
        return _inert(figure)

    environment.filters |= {write.__name__: write for write in FILTERS}
    environment.filters |= {"plot": plot, "paper": lambda figure, name: keep(figure, name, folder)}
    environment.globals["plotly_js"] = lambda: Markup(get_plotlyjs() if plots else "")
    with matplotlib.rc_context(STYLE):
        return environment.get_template(template).render(**context)


def _inert(figure: go.Figure) -> Markup:
    """The figure as JSON, which the page draws when it scrolls into view."""
    figure.update_layout(template=TEMPLATE)
    data = figure.to_json().replace("<", "\\u003c")
    height = figure.layout.height or 380
    return Markup(
        f'<div class="plot" style="height:{int(height)}px">'
        f'<script type="application/json">{data}</script></div>'
    )
