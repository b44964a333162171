"""Render a template as one HTML file that works offline."""

from typing import Any

import plotly.graph_objects as go
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from belief_lab.report.style import TEMPLATE


def render(template: str, package: str = "belief_lab.report", /, **context: Any) -> str:
    """Fill one of a package's templates, which extends base.html. Every value is escaped."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("belief_lab.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "p_value": p_value, "plot": _plot}
    environment.globals["plotly_js"] = lambda: Markup(get_plotlyjs())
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
