"""Forecast each row of a table from what was known before it, and score the forecasts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl

from sparsestream.engine.workers import Workers
from sparsestream.io.paths import FilePath
from sparsestream.io.writing import check_distinct, table_writer
from sparsestream.jobs import frames, remarks
from sparsestream.jobs.feeding import Feeding
from sparsestream.jobs.job import Job, Progress, read_request
from sparsestream.jobs.opening import open_first
from sparsestream.jobs.options import Scoring
from sparsestream.jobs.paths import make_paths, read_whole
from sparsestream.jobs.result import Backtest
from sparsestream.jobs.scoring import Scorer
from sparsestream.jobs.streaming import Stream, streamed_if_sorted

Write = Callable[[pl.DataFrame], None]


def backtest(
    table: object,
    target: Any = None,
    *,
    predictions: FilePath | None = None,
    report: FilePath | None = None,
    keep_rows: bool = True,
    force: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Backtest:
    """Forecast each row from what was known before it, learn it, and score the forecasts.

    With ``steps``, forecast a path of several steps from each of a row of origins.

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
        the rows. Paths always need the whole table.
    force : bool, default=False
        Take a time that is far from all the others, which otherwise counts as mistyped.
    jobs : int, optional
        Processes for groups (1 by default), or threads for targets and models (all cores).
    scheduler : str, optional
        The address of a Dask scheduler to run the groups on.
    progress : callable, optional
        Called now and then with the share of the table that is done.
    **options
        The command's options, with underscores: ``time``, ``group``, ``steps``, ``lags``,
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
    opened, request = open_first(table, request)
    job = Job.start(opened, request, models)
    workers = Workers(jobs, scheduler, grouped=bool(job.spec.group))

    def attempt(streamed: bool) -> Backtest:
        feeding = Feeding(job, opened, force)
        with _writer(predictions) as write:
            if job.spec.steps:
                result = _paths(feeding, workers, progress, write)
            else:
                kept = keep_rows or report is not None
                result = _rows(Stream(feeding, workers, progress), streamed, write, kept)
            if report is not None:
                result.report(report)
        return result

    return streamed_if_sorted(attempt)


def _rows(stream: Stream, streamed: bool, write: Write | None, keep: bool) -> Backtest:
    feeding, job = stream.feeding, stream.feeding.job
    scorer, logs, keys, suspects = Scorer(job), [], [], []
    codes: dict[float, str] = {}
    for chunk, log in stream.run(streamed):
        if write:
            first = feeding.n_rows - len(chunk.rows)
            write(frames.by_row(job, log, chunk.keys, range(first, feeding.n_rows)))
        if log is not None:
            if not job.spec.experts:
                scorer.add(log)
            suspects.append(remarks.suspect_cells(log))
            logs += [log] * (keep or bool(job.spec.experts))
        keys += [chunk.keys] * keep
        for k, target in enumerate(job.spec.targets):
            codes |= remarks.missing_codes(target, chunk.rows.values[:, k])
    notes = list(codes.values())
    if job.spec.experts:  # the best one is known only now
        whole, note = scorer.with_best_expert(pl.concat(logs))
        scorer.add(whole)
        logs, notes = [whole], [*notes, note]
    scores = scorer.result(feeding.table.name, list(feeding.failed), stream.series)
    statuses = [series.status(job.spec, job.patience) for series in stream.series.values()]
    n_features, used = max(status.features for status in statuses), stream.used_columns()
    notes = [*remarks.assumptions(job, n_features), *remarks.gaps(job, statuses), *notes]
    notes += remarks.suspects(feeding, suspects)
    return Backtest.of(
        feeding,
        scores,
        n_features,
        notes,
        used,
        log=pl.concat(logs) if keep else None,
        keys=pl.concat(keys, how="vertical_relaxed") if keep else None,
        series=stream.series,
    )


def _paths(
    feeding: Feeding, workers: Workers, progress: Progress | None, write: Write | None
) -> Backtest:
    job, scorer = feeding.job, Scorer(feeding.job)
    made = make_paths(feeding, read_whole(feeding), workers, progress, job.options.windows, False)
    scorer.add(made.log)
    scores = scorer.result(feeding.table.name, [], {})
    notes = [*remarks.assumptions(job, made.n_features), *made.notes, *made.warnings]
    result = Backtest.of(
        feeding, scores, made.n_features, notes, made.columns, log=made.log, schedule=made.schedule
    )
    if write:
        write(result.predictions)
    return result


@contextmanager
def _writer(path: FilePath | None) -> Iterator[Write | None]:
    if path is None:
        yield None
    else:
        with table_writer(path) as write:
            yield write
