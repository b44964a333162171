"""Render a template as one HTML file that works offline."""

import warnings
from typing import Any

import matplotlib
import plotly.graph_objects as go
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from belief_lab.report.paper import STYLE, keep
from belief_lab.report.style import TEMPLATE


def render(template: str, package: str = "belief_lab.report", /, **context: Any) -> str:
    """Fill one of a package's templates, which extends base.html. Every value is escaped.

    Given a `folder`, a template can pass a matplotlib figure through `paper(NAME)`.
    """
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("belief_lab.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "p_value": p_value, "plot": _plot}
    environment.filters["paper"] = lambda figure, name: keep(figure, name, context["folder"])
    environment.globals["plotly_js"] = lambda: Markup(get_plotlyjs())
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the SVG keeps such text as text
        return environment.get_template(template).render(**context)


def number(value: Any, digits: int = 3) -> str:
    """A table cell: a dash for what could not be measured."""
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{round(value, digits) + 0.0:.{digits}f}".replace("-", "−")
    return f"{value:,}" if isinstance(value, int) else str(value)


def p_value(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:.3f}" if value >= 0.001 else f"{value:.1e}".replace("-", "−")


def _plot(figure: go.Figure) -> Markup:
    """The figure as inert JSON, which the page draws when it scrolls into view."""
    figure.update_layout(template=TEMPLATE)
    data = figure.to_json().replace("<", "\\u003c")
    height = figure.layout.height or 380
    return Markup(
        f'<div class="plot" style="height:{int(height)}px">'
        f'<script type="application/json">{data}</script></div>'
    )
