"""Forecast each row of a table from what was known before it, and score the forecasts."""

from __future__ import annotations

from contextlib import suppress
from datetime import date, datetime, time
from functools import cache
from typing import Any

import polars as pl

from sparsestream.errors import InputError
from sparsestream.io import ReadOptions, Table, read_table
from sparsestream.io.writing import check_distinct
from sparsestream.jobs import roles
from sparsestream.jobs.feeding import Feeding, streamed_if_sorted
from sparsestream.jobs.job import Job, Progress, read_request
from sparsestream.jobs.options import Scoring
from sparsestream.jobs.predictions import (
    FilePath,
    prediction_frame,
    prediction_writer,
)
from sparsestream.jobs.result import Backtest, summarise
from sparsestream.jobs.scorecard import Scorecard, Start
from sparsestream.jobs.workers import Workers


def backtest(
    table: object,
    target: Any = None,
    *,
    predictions: FilePath | None = None,
    report: FilePath | None = None,
    keep_rows: bool = True,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Backtest:
    """Forecast each row from what was known before it, learn it, and score the forecasts.

    Parameters
    ----------
    table : path, or a pandas, Polars or Arrow frame
    target : str or list of str
        The column to forecast, or several.
    predictions : path, optional
        Also write the forecasts here, as CSV or Parquet.
    report : path, optional
        Also write an HTML page here.
    keep_rows : bool, default=True
        If False, the result has scores but no forecasts or plots, and memory does not grow with
        the rows.
    jobs : int, optional
        Processes for groups (1 by default), or threads for targets and models (all cores).
    scheduler : str, optional
        The address of a Dask scheduler to run the groups on.
    progress : callable, optional
        Called now and then with the share of the table that is done.
    **options
        The command's options, with underscores: ``time``, ``group``, ``ignore``, ``lags``,
        ``horizon``, ``model``, ``score_from`` and the others in ``docs/command.md``. Lists may be
        lists, ``model`` may hold learners, and ``always_include`` is another name for ``keep``.

    Examples
    --------
    >>> result = backtest({"x": [1, 2, 3, 4], "y": [2, 4, 6, 8]}, "y", model="SequentialRidge")
    >>> result.predictions.columns
    ['actual', 'prediction', 'lower', 'upper']
    >>> result.predictions["prediction"].round(2).to_list()
    [0.0, 0.67, 2.0, 3.61]
    """
    request, models = read_request({"target": target, **options}, Scoring)
    check_distinct(input=table, predictions=predictions, report=report)
    workers = Workers(jobs, scheduler, grouped=bool(request.group))
    opened = roles.open_table(table, request)

    def attempt(streamed: bool) -> Backtest:
        job = Job.start(opened, request, models, keyed=False)
        start = cache(lambda: _start(request.score_from, opened, feeding.time_type))

        def scorecard() -> Scorecard:
            return Scorecard(start(), job.rules.horizon, request.season, bool(request.regret))

        feeding: Feeding = Feeding(job, opened, streamed, workers, progress, scorecard)
        kept = []
        with prediction_writer(predictions) as write:
            for chunk in feeding:
                if predictions is not None:
                    write(prediction_frame(job, chunk))
                if keep_rows or report is not None:
                    kept.append(chunk)
            result = summarise(feeding, kept)
            if report is not None:
                result.report(report)
        return result

    return streamed_if_sorted(attempt)


def _start(given: object, table: Table, time_type: pl.DataType | None) -> Start:
    """Read ``score_from``: a time if it can be one, and otherwise a number of rows."""
    if given is None:
        return Start()
    text = str(given).strip()
    written = table.decisions.date_format
    with suppress(ValueError):
        if time_type == pl.Float64:
            return Start(time=float(text))
        if text.isdecimal() and not (written in ("%Y", "%Y%m", "%Y%m%d") and len(text) > 3):
            return Start(rows=int(text))
    if not isinstance(time_type, pl.Datetime):
        what = "a number, as the times are" if time_type else "a number of rows, without --time"
        raise InputError(f"--score-from must be {what}, not {text!r}.")
    if isinstance(given, date):
        moment = pl.Series(
            [given if isinstance(given, datetime) else datetime.combine(given, time())]
        )
    else:
        moment = _read_time(text, written)
    if moment.dtype == pl.Datetime(time_zone=None):
        moment = moment.dt.replace_time_zone(time_type.time_zone, ambiguous="earliest")
    return Start(time=float(moment.dt.epoch("us")[0]))


def _read_time(text: str, written: str | None) -> pl.Series:
    for form in (written, None):
        with suppress(InputError):
            table = read_table({"time": [text]}, ReadOptions(time="time", date_format=form))
            if (moment := table.collect().frame["time"]).dtype.is_temporal():
                return moment.cast(pl.Datetime) if moment.dtype == pl.Date else moment
    raise InputError(
        f"--score-from must be a date, as in 2024-01-31, or a number of rows, not {text!r}."
    )
