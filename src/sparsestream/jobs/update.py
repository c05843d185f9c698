"""The daily job: learn the labels that are new, forecast the rows that are new, and save."""

from __future__ import annotations

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from filelock import FileLock, Timeout

from sparsestream.errors import InputError
from sparsestream.io.writing import check_distinct, write_table
from sparsestream.jobs import roles, series
from sparsestream.jobs.feeding import Chunk, Feeding, streamed_if_sorted
from sparsestream.jobs.job import Job, Progress, read_request
from sparsestream.jobs.options import Options, Reading, Waiting, flag, spelled
from sparsestream.jobs.predictions import FilePath, prediction_frame
from sparsestream.jobs.roles import counted, listed
from sparsestream.jobs.status import totals
from sparsestream.jobs.workers import Workers
from sparsestream.state import storage

LOCK_SECONDS = 600
_ADJUSTABLE = {*vars(Reading()), "ignore", "level", "patience"}
_TROUBLES = {
    series.CHANGED: "changed a label that was given before. The first one stands",
    series.EXPIRED: "brought a label after the forecast had expired. It was not learnt",
    series.OUT_OF_ORDER: "came after later rows, too late for lags. It was left out",
}


@dataclass(repr=False)
class Update:
    """The result of `update`.

    Attributes
    ----------
    predictions : polars.DataFrame
        A line for each row of the table. Rows that earlier calls learnt have no forecast.
    forecasts : polars.DataFrame
        The lines of the rows that have a forecast and no label yet.
    new, learnt, repeated, waiting : int
        The rows that were new, the labels learnt, the rows that changed nothing, and the rows that
        the state holds until their labels come or fall due.
    rmse : float or None
        Of the forecasts whose labels were learnt in this call.
    notes, warnings : list of str
        What was done to the data; and changed labels, new or absent columns, and rows left out.
    left_out, failed : dict
        The columns that gave no feature and the groups that were refused, each with the reason.
    """

    predictions: pl.DataFrame
    forecasts: pl.DataFrame
    n_features: int
    new: int
    learnt: int
    repeated: int
    waiting: int
    rmse: float | None
    notes: list[str]
    warnings: list[str]
    left_out: dict[str, str]
    failed: dict[str, str]

    @property
    def rows(self) -> int:
        return len(self.predictions)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as ``--json`` prints them."""
        plain = {k: v for k, v in vars(self).items() if k not in ("predictions", "n_features")}
        forecasts = self.forecasts.with_columns(pl.selectors.temporal().dt.to_string("iso:strict"))
        return {"rows": self.rows, "features": self.n_features, **plain} | {
            "forecasts": forecasts.to_dicts()
        }

    def __repr__(self) -> str:
        return (
            f"Read {counted(self.rows, 'row')}: {self.new:,} new, {self.repeated:,} seen before. "
            f"Learnt {counted(self.learnt, 'label')}; {self.waiting:,} waiting."
        )


def update(
    table: object,
    state: FilePath,
    *,
    predictions: FilePath | None = None,
    refresh: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Update:
    """Learn the labels that ``state`` has not had, forecast the new rows, and save it.

    Running it twice, or on a table that has only grown, learns nothing twice. An error leaves the
    state as it was, and a second update of the same state waits for the first.

    Parameters
    ----------
    table : path, or a pandas, Polars or Arrow frame
    state : path
        The first call makes it, and it remembers that call's options.
    refresh : bool, default=False
        Forecast the last unlabelled rows anew, even if their features have not changed.
    predictions, jobs, scheduler, progress, **options
        As in `backtest`, without the options of scoring, and with ``patience``: the steps that a
        forecast waits for its label.
    """
    request, models = read_request(options, Waiting)
    check_distinct(input=table, state=state, predictions=predictions)
    path = Path(state).expanduser()
    with _locked(path):
        saved = _resume(path, request) if path.exists() else None
        if saved is None and not (request.target and (request.time or request.id)):
            raise InputError(
                f"{state} does not exist yet. To start it, give --target, and --time or --id so "
                "that rows can be told apart."
            )
        settings = saved.options if saved else request
        workers = Workers(jobs, scheduler, grouped=bool(settings.group))
        opened = saved.open(table) if saved else roles.open_table(table, request)

        def attempt(streamed: bool) -> tuple[Job, Update]:
            if saved is None:
                job = Job.start(opened, request, models, keyed=True)
            else:
                job = saved if streamed else _resume(path, request)
                job.decisions = opened.decisions
            feeding = Feeding(job, opened, streamed, workers, progress, refresh=refresh)
            return job, _run(feeding, path if saved else None)

        job, result = streamed_if_sorted(attempt)
        # Forecasts go first: after a crash between the two, a rerun writes them all again.
        if predictions is not None:
            write_table(result.predictions, predictions)
        storage.save(job, path)
    return result


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The operating system lets go of the lock however the process ends."""
    path = path.resolve()
    if not path.parent.is_dir() or path.is_dir():
        raise InputError(f"Cannot write {path}: it must be a file in a folder that exists.")
    lock = FileLock(path.with_name(f".{path.name}.lock"), timeout=LOCK_SECONDS)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another update has held {path} for {LOCK_SECONDS} seconds.") from None
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    try:
        for left_by_a_crash in path.parent.glob(f".{glob.escape(path.name)}.{'?' * 8}.tmp"):
            left_by_a_crash.unlink()
        yield
    finally:
        lock.release()


def _resume(path: Path, request: Options) -> Job:
    job = storage.load(path)
    if not (isinstance(job, Job) and job.keyed):
        raise InputError(f"{path} holds a {type(job).__name__}, not the state of a daily job.")
    given = request.given()
    settled = vars(job.options) | {"horizon": job.rules.horizon, "model": tuple(job.models)}
    for name in given.keys() - _ADJUSTABLE:
        if spelled(given[name]).casefold() != spelled(settled[name]).casefold():
            was = f"with {flag(name)} {spelled(settled[name])}" if settled[name] else "without it"
            raise InputError(
                f"{flag(name)} cannot change: {path} was started {was}. Leave the option out, or "
                "start a new state."
            )
    if given.get("level", job.rules.level) != job.rules.level:
        for *_, track in job.main_tracks():
            track.totals.intervals = track.totals.covered = 0
    job.options = replace(job.options, **{k: v for k, v in given.items() if k in _ADJUSTABLE})
    return job


def _run(feeding: Feeding, saved: Path | None) -> Update:
    job, table = feeding.job, feeding.table
    before, earlier_columns = totals(job), job.schema.sources
    chunks = list(feeding)
    if feeding.failed and saved:
        as_saved = storage.load(saved).series
        job.series |= {group: as_saved[group] for group in feeding.failed if group in as_saved}
    after = totals(job)
    fates = np.concatenate([chunk.outcome.fates for chunk in chunks])
    frame = pl.concat([prediction_frame(job, chunk) for chunk in chunks])
    reports = np.concatenate([chunk.outcome.reports[:, :, 0] for chunk in chunks])
    unlabelled = (np.isnan(reports[..., 0]) & ~np.isnan(reports[..., 1])).any(axis=1)
    notes = table.notes + ([] if saved else job.notes())
    warnings = _row_warnings(feeding, chunks)
    if saved:
        here = set(table.columns).difference(table.left_out)
        expected = [name for name in earlier_columns if name in here]
        if expected != [name for name in table.columns if name in set(expected)]:
            notes.append("The columns are in another order, and were matched by name.")
        if feeding.new_columns:
            warnings.append(f"New columns, missing until now: {listed(feeding.new_columns)}.")
        dates = {name for name, kind in job.decisions.kinds.items() if kind == "date"}
        if absent := [name for name in earlier_columns if name not in here | dates]:
            warnings.append(f"Absent columns, taken as missing: {listed(absent)}.")
    if expired := after.expired - before.expired:
        warnings.append(
            f"{counted(expired, 'forecast')} expired with no label after "
            f"{counted(job.rules.patience, 'step')} (--patience)."
        )
    learnt = after.rows - before.rows
    squared_error = max(after.squared_error - before.squared_error, 0.0)
    return Update(
        predictions=frame,
        forecasts=frame.filter(unlabelled),
        n_features=job.n_features,
        new=int((fates == series.NEW).sum()),
        learnt=learnt,
        repeated=int((fates == series.REPEATED).sum()),
        waiting=sum(track.n_pending for *_, track in job.main_tracks()),
        rmse=(squared_error / learnt) ** 0.5 if learnt else None,
        notes=notes,
        warnings=warnings,
        left_out=job.left_out(table),
        failed=feeding.failed,
    )


def _row_warnings(feeding: Feeding, chunks: list[Chunk]) -> list[str]:
    warnings = []
    for fate, trouble in _TROUBLES.items():
        places = np.concatenate([chunk.places[chunk.outcome.fates == fate] for chunk in chunks])
        if len(places):
            more = f" (and {len(places) - 1:,} more)" if len(places) > 1 else ""
            warnings.append(f"{feeding.table.place(places[0])}{more} {trouble}.")
    return warnings
