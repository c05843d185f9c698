"""One HTML page that needs no network and runs no script."""

import base64
import io
import math
import os
import warnings
from datetime import datetime

import matplotlib as mpl
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from sparsestream.io.writing import atomic_write
from sparsestream.report import drawing, error_figures, findings, series_figures
from sparsestream.report.content import Report

MAX_LISTED = 200  # lines of a table


def render(report: Report) -> str:
    """The page as text. Users' names are escaped wherever they stand."""
    environment = Environment(
        loader=PackageLoader("sparsestream.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"image": _image, "number": _number, "percent": _percent, "time": _time}
    forecasts, scores = report.forecasts, report.scores
    verdict = None if scores is None else findings.verdict(scores, len(forecasts.models))
    ranked = findings.worst_first(forecasts, verdict.rival) if verdict else None
    return environment.get_template("page.html").render(
        report=report,
        forecasts=forecasts,
        verdict=verdict,
        ranked=ranked,
        n_series=forecasts.log.n_unique(["series", "target"]),
        findings=findings,
        error_figures=error_figures,
        series_figures=series_figures,
        drawing=drawing,
        max_listed=MAX_LISTED,
    )


def write_report(report: Report, path: str | os.PathLike[str]) -> None:
    """Write the page, whole or not at all."""
    page = render(report).encode()
    with atomic_write(path) as file:
        file.write(page)


def _image(figure: Figure) -> str:
    """A figure as an address for ``<img>``. Text stays text, so the browser finds its letters."""
    svg = io.BytesIO()
    with (
        mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "sparsestream"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _number(value: object) -> str:
    """Four significant digits. Text is passed through."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "\N{EN DASH}"
    if isinstance(value, float | np.floating):
        text = f"{value:,.0f}" if 1e3 <= abs(float(value)) < 1e12 else f"{value:.4g}"
        return text.replace("-", "\N{MINUS SIGN}").replace("inf", "\N{INFINITY}")
    return f"{value:,}" if isinstance(value, int) else str(value)


def _percent(share: float | None) -> str:
    """A share's size, to one decimal where the whole percent would say too little."""
    if share is None:
        return "\N{EN DASH}"
    size = abs(share)
    return f"{size:,.0%}" if 0.1 <= size < 0.8 or size >= 1 else f"{size:.1%}"


def _time(when: datetime | float, cycles: list[str]) -> str:
    if isinstance(when, datetime):
        text = f"{when:%a} " * ("weekday" in cycles) + str(when)
        return text.removesuffix("" if "hour" in cycles else " 00:00:00").removesuffix(":00")
    return f"{when:.15g}"
