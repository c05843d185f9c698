"""Forecast what comes after a table's last labels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from sparsestream.engine.log import ForecastLog
from sparsestream.engine.origins import Schedule
from sparsestream.engine.series import Series
from sparsestream.engine.workers import Workers
from sparsestream.errors import InputError, option
from sparsestream.io.paths import FilePath
from sparsestream.io.writing import check_distinct, write_table
from sparsestream.jobs import frames, remarks
from sparsestream.jobs.feeding import Feeding
from sparsestream.jobs.job import Job, Progress, read_request
from sparsestream.jobs.opening import open_first
from sparsestream.jobs.paths import make_paths, read_whole
from sparsestream.jobs.reporting import About, View, scheduled_rows
from sparsestream.jobs.streaming import Stream
from sparsestream.jobs.wording import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(repr=False)
class Forecast:
    """The result of `forecast`.

    Attributes
    ----------
    forecasts : polars.DataFrame
        With ``steps``, a line for each series, target and step. Otherwise, as `update` gives them.
    notes, warnings : list of str
        What was done to the data; and what may make the forecasts worse, such as values of a known
        column that are lacking.
    left_out, failed : dict
        The columns that were not used and the groups that were refused, each with the reason.
    """

    forecasts: pl.DataFrame
    source: str
    rows: int
    notes: list[str]
    warnings: list[str]
    left_out: dict[str, str]
    failed: dict[str, str]
    job: Job
    log: ForecastLog
    schedule: Schedule | None  # of paths
    inputs: list[Any]  # the files that were read
    series: dict[int, Series]  # as they ended, one step ahead

    def plot(
        self, kind: str = "forecast", *, target: str | None = None, group: object = None
    ) -> Figure:
        """A series' recent history, then its forecasts and their quantiles.

        The arguments are those of `Backtest.plot`.
        """
        return self._view().plot(kind, target, group)

    def report(self, path: FilePath) -> None:
        """Write one self-contained HTML page."""
        said = self.notes, self.left_out, self.failed, self.warnings
        about = About("Forecast", self.source, self.inputs, {"Rows": self.rows}, *said)
        self._view().write(path, about)

    def _view(self) -> View:
        return View(self.job, self.log, scheduled_rows(self.schedule), self.series)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as ``--json`` prints them."""
        names = ("rows", "notes", "warnings", "left_out", "failed")
        plain = {name: getattr(self, name) for name in names}
        return plain | {
            "level": self.job.spec.level,
            "forecasts": frames.plain_rows(self.forecasts),
        }

    def __repr__(self) -> str:
        return f"{counted(len(self.forecasts), 'forecast')} from {self.source}\n{self.forecasts}"


def forecast(
    table: object,
    target: Any = None,
    *,
    predictions: FilePath | None = None,
    report: FilePath | None = None,
    force: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Forecast:
    """Forecast the next ``steps`` of each series, from its last labelled time.

    Without ``steps``, forecast the table's rows that have no label. Either way, the forecasts are
    those of an `update` that is not saved.

    Parameters
    ----------
    table : path, or a pandas, Polars or Arrow frame
        Rows after the last label may bring the ``known`` columns. A table with the columns ``ds``
        and ``y``, and perhaps ``unique_id``, needs no ``target``, ``time`` or ``group``.
    target, predictions, report, force, jobs, scheduler, progress, **options
        As in `backtest`, without the options of scoring.

    Examples
    --------
    >>> table = {"year": range(2000, 2020), "y": [5.0] * 20}
    >>> made = forecast(table, "y", time="year", steps=2).forecasts
    >>> made["year"].to_list(), made["prediction"].round(6).to_list()
    ([2020, 2021], [5.0, 5.0])
    """
    request, models = read_request({"target": target, **options})
    check_distinct(input=table, predictions=predictions, report=report)
    opened, request = open_first(table, request)
    job = Job.start(opened, request, models)
    workers = Workers(jobs, scheduler, grouped=bool(job.spec.group))
    feeding, schedule = Feeding(job, opened, force), None
    ended: dict[int, Series] = {}
    if job.spec.steps:
        made = make_paths(
            feeding, read_whole(feeding), workers, progress, request.windows or 1, True
        )
        log, schedule, notes, warnings = made
        forecasts = frames.long(job, log)
        used, n_features = made.columns, made.n_features
    else:
        stream = Stream(feeding, workers, progress)
        ((chunk, found),) = stream.run(streamed=False)
        assert found is not None  # or else every group has failed, which is an error
        log, ended = found, stream.series
        forecasts = frames.by_row(job, log, chunk.keys, range(feeding.n_rows))[
            frames.open_rows(log)
        ]
        if forecasts.is_empty():
            raise InputError(
                f"{opened.name} has no row to forecast: one without a label, after one with. "
                f"To forecast past its end, give {option('steps')}."
            )
        warnings = remarks.suspects(
            feeding, [remarks.suspect_cells(log.filter(pl.col("actual").is_null()))]
        )
        statuses = [series.status(job.spec, job.patience) for series in stream.series.values()]
        used = stream.used_columns()
        notes, n_features = remarks.gaps(job, statuses), max(s.features for s in statuses)
    result = Forecast(
        forecasts=forecasts,
        source=opened.name,
        rows=feeding.n_rows,
        notes=[*opened.notes, *remarks.assumptions(job, n_features), *notes],
        warnings=warnings,
        left_out=remarks.left_out(job, opened, used),
        failed=feeding.failures(),
        job=job,
        log=log,
        schedule=schedule,
        inputs=list(opened.paths),
        series=ended,
    )
    if report is not None:
        result.report(report)
    if predictions is not None:
        write_table(forecasts, predictions)
    return result
