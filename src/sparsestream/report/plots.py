"""The report's figures one by one, as ``plot(kind)`` gives them."""

from collections.abc import Callable

import polars as pl
from matplotlib.figure import Figure

from sparsestream.core.parameters import check_choice
from sparsestream.errors import InputError
from sparsestream.evaluation.scores import scores, tally
from sparsestream.report import error_figures, findings, series_figures
from sparsestream.report.content import Forecasts

_OF_A_SERIES: dict[str, Callable[[Forecasts], Figure]] = {
    "forecast": series_figures.forecast,
    "features": series_figures.features,
    "curves": series_figures.curves,
    "weights": series_figures.weights,
}
_OF_ITS_ERRORS = {"loss": error_figures.loss, "coverage": error_figures.coverage}
_OF_ALL = ("step", "hour", "weekday", "calibration", "skill")


def plot(forecasts: Forecasts, kind: str) -> Figure:
    """Some kinds show the log's first series, and the others all of its series."""
    check_choice("kind", kind, (*_OF_A_SERIES, *_OF_ITS_ERRORS, *_OF_ALL))
    if kind not in _OF_ALL:
        first = forecasts.log.select("series", "target").sort(pl.all()).row(0)
        forecasts = findings.only(forecasts, *first)
    if kind in _OF_A_SERIES:
        return _OF_A_SERIES[kind](forecasts)
    if forecasts.scored.is_empty():
        raise InputError(f"None of these forecasts is scored, so there is no {kind!r} plot.")
    if kind in _OF_ITS_ERRORS:
        return _OF_ITS_ERRORS[kind](forecasts)
    if kind == "calibration":
        return error_figures.reliability(forecasts)
    overall = scores(tally(forecasts.scored, forecasts.level, []), [], forecasts.models)
    rival = findings.simple_rules(overall)["model"][0]
    if kind == "skill":
        return error_figures.skill(findings.worst_first(forecasts, rival), rival)
    if kind not in findings.cycles(forecasts):
        raise InputError(f"These forecasts do not differ enough by {kind} to plot errors by it.")
    return error_figures.errors_by(forecasts, kind, rival)
