"""The daily job: take in a table's new and revised rows, forecast, and save."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from sparsestream.engine.series import Status
from sparsestream.engine.workers import Workers
from sparsestream.errors import InputError, option
from sparsestream.io import Table
from sparsestream.io.paths import FilePath, full_path
from sparsestream.io.writing import check_distinct, write_table
from sparsestream.jobs import frames, remarks
from sparsestream.jobs.catching_up import Outcome, catch_up
from sparsestream.jobs.feeding import Feeding
from sparsestream.jobs.intake import Intake
from sparsestream.jobs.job import Job, Progress, read_request
from sparsestream.jobs.models import Model
from sparsestream.jobs.opening import open_first, open_later, with_experts, with_levels
from sparsestream.jobs.options import Options, Reading, Waiting, spelled
from sparsestream.jobs.saved import job_state, read_job
from sparsestream.jobs.wording import counted, listed
from sparsestream.state import job_file
from sparsestream.state.job_file import JobFile

_ADJUSTABLE = {*vars(Reading()), "ignore", "level", "quantiles", "patience", "frequency"}


@dataclass(repr=False)
class Update:
    """The result of `update`.

    Attributes
    ----------
    predictions : polars.DataFrame
        A line for each row of the table, with the last forecast that was issued for it. With
        ``steps``, the lines of the paths.
    forecasts : polars.DataFrame
        Those of the lines that have a forecast and no label yet.
    rows, new, repeated, revised : int
        The table's rows, and those that were new, changed nothing, or replaced an earlier cell.
    learnt, waiting : int
        The labels that were learnt, and the rows whose labels have yet to come or to fall due.
    rmse : float or None
        Of the issued forecasts whose labels came in this call.
    ok : bool
        False if the table had new rows, and none of them could be forecast or learnt.
    notes, warnings : list of str
        What was done to the data; and revisions, new groups, and new or absent columns.
    left_out, failed : dict
        The columns that gave no feature and the groups that were refused, each with the reason.
    """

    predictions: pl.DataFrame
    forecasts: pl.DataFrame
    rows: int
    n_features: int
    new: int
    learnt: int
    repeated: int
    revised: int
    waiting: int
    rmse: float | None
    ok: bool
    dry_run: bool
    notes: list[str]
    warnings: list[str]
    left_out: dict[str, str]
    failed: dict[str, str]

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as ``--json`` prints them."""
        plain = {k: v for k, v in vars(self).items() if k not in ("predictions", "n_features")}
        return plain | {"features": self.n_features, "forecasts": frames.plain_rows(self.forecasts)}

    def __repr__(self) -> str:
        revised = f", {self.revised:,} revised" * bool(self.revised)
        return (
            f"Read {counted(self.rows, 'row')}: {self.new:,} new, {self.repeated:,} seen before"
            f"{revised}. Learnt {counted(self.learnt, 'label')}; {self.waiting:,} waiting."
        )


def update(
    table: object,
    state: FilePath,
    *,
    predictions: FilePath | None = None,
    dry_run: bool = False,
    refresh: bool = False,
    force: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Update:
    """Take in the rows that are new or revised, forecast those without a label, and save.

    The job then stands as a `backtest` of all its rows, as last revised, would. Running it twice
    changes nothing. An error leaves the state as it was, and a second update of the same state
    waits for the first.

    Parameters
    ----------
    table : path, or a pandas, Polars or Arrow frame
    state : path
        The first call makes it, and it remembers that call's options.
    dry_run : bool, default=False
        Give the result, but write no file.
    refresh : bool, default=False
        Issue the unlabelled rows' forecasts again in the `history`, even if they are unchanged.
    force : bool, default=False
        Take a table that looks mistaken: for a time that is far from the others, for lacking the
        target, or for having almost none of the job's columns.
    predictions, jobs, scheduler, progress, **options
        As in `backtest`, without the options of scoring, and with ``patience``: the steps for
        which a row counts as waiting for its label.
    """
    request, models = read_request(options, Waiting)
    check_distinct(input=table, state=state, predictions=predictions)
    with ExitStack() as stack:
        if dry_run and not full_path(state).exists():
            file = stack.enter_context(job_file.opened(None, state, writing=True))
        else:
            file = stack.enter_context(job_state(state, writing=True, may_start=True))
        job, opened, before = _open(file, table, request, models)
        workers = Workers(jobs, scheduler, grouped=bool(job.spec.group))
        feeding, sources = Feeding(job, opened, force), list(job.schema.sources)
        grid, n_failed = job.schema.grid, -1
        while n_failed < len(feeding.failed):  # a group that fails must leave no trace
            file.start_again()
            job.schema.grid, n_failed = grid, len(feeding.failed)
            (intake := Intake(file, feeding, before, sources)).run()
            if request.frequency:
                intake.settle_grid(-float("inf"))
            feeding.check_some_are_left(intake.keys["series"].n_unique())
            if n_failed == len(feeding.failed):
                outcome = catch_up(intake, workers, progress, request.windows, refresh)
        result = _result(intake, outcome, dry_run)
        if not dry_run:
            job.options = replace(job.options, windows=None)
            file.finish(job.to_plain(), opened.name)
            # Forecasts go first: after a crash between the two, a rerun writes them again.
            if predictions is not None:
                write_table(result.predictions, predictions)
            file.commit()
    return result


def _open(
    file: JobFile, source: object, request: Options, models: dict[str, Model]
) -> tuple[Job, Table, list[Status]]:
    if file.job() is None:
        table, request = open_first(source, request)
        if not (request.target and (request.time or request.id)):
            raise InputError(
                f"{file.name} does not exist yet. To start it, give {option('target')}, and "
                f"{option('time')} or {option('id')} so that rows can be told apart."
            )
        return Job.start(table, request, models), table, []
    job, before = read_job(file)
    given = request.given()
    settled = vars(job.options) | {"horizon": job.spec.horizon, "model": tuple(job.models)}
    settled |= {"every": job.spec.every} if job.spec.steps else {}
    for name in sorted(given.keys() - _ADJUSTABLE - {"windows"}):
        if _meaning(name, given[name]) != _meaning(name, settled[name]):
            value = spelled(settled[name]) if isinstance(settled[name], tuple) else settled[name]
            was = f"with {option(name, value)}" if value else "without it"
            raise InputError(
                f"{option(name)} cannot change: {file.name} was started {was}. Leave the option "
                "out, or start a new state."
            )
    changed = {name: value for name, value in given.items() if name in {*_ADJUSTABLE, "windows"}}
    job.options = replace(job.options, **changed)
    job.options.check_together()
    job.schema.spec = with_levels(job.spec, job.options)
    table = open_later(source, job.options, job.schema, job.decisions)
    job.decisions, job.schema.spec = table.decisions, with_experts(job.spec, table, job.options)
    return job, table, before


def _meaning(name: str, value: Any) -> object:
    """What the spellings of one value of an option have in common."""
    if name == "lags":
        return Options(lags=value).lag_list()
    return Options(steps=value).step_range() if name == "steps" else spelled(value).casefold()


def _result(intake: Intake, outcome: Outcome, dry_run: bool) -> Update:
    feeding, before, sources = intake.feeding, intake.before, intake.sources
    job, table, after = feeding.job, feeding.table, outcome.statuses
    n_features, n_new = max(status.features for status in after), sum(map(len, intake.new_rows))
    notes, warnings = [*table.notes], intake.warnings()
    if before:
        notes += _column_notes(table, sources) + remarks.respelled_groups(job)
        warnings += _column_warnings(job, table, sources)
        had = {k for k, status in enumerate(before) if status.rows}
        if groups := [job.groups.name(k) for k, s in enumerate(after) if s.rows and k not in had]:
            warnings.append(f"New groups, each with a model of its own: {listed(groups)}.")
    else:
        notes += remarks.assumptions(job, n_features)

    def gained(name: str) -> int:
        total: int = sum(getattr(s, name) for s in after) - sum(getattr(s, name) for s in before)
        return max(total, 0)

    if expired := gained("expired"):
        warnings.append(
            f"{counted(expired, 'forecast')} expired with no label after "
            f"{counted(job.patience, 'step')} ({option('patience')})."
        )
    ok = outcome.is_of_use or not (n_new or feeding.failed)
    if not ok:
        warnings.append("None of the new rows could be forecast or learnt.")
    return Update(
        predictions=outcome.predictions,
        forecasts=outcome.forecasts,
        rows=feeding.n_rows,
        n_features=n_features,
        new=n_new,
        learnt=gained("learnt"),
        repeated=intake.counts["repeated"],
        revised=intake.counts["revised"],
        waiting=sum(status.waiting for status in after),
        rmse=outcome.rmse,
        ok=ok,
        dry_run=dry_run,
        notes=notes + outcome.notes + ["This was a dry run: no file was written."] * dry_run,
        warnings=warnings + outcome.warnings,
        left_out=remarks.left_out(job, table, outcome.used),
        failed=feeding.failures(),
    )


def _column_notes(table: Table, sources: list[str]) -> list[str]:
    here = set(table.columns).difference(table.left_out)
    expected = [name for name in sources if name in here]
    here.intersection_update(expected)
    if expected == [name for name in table.columns if name in here]:
        return []
    return ["The columns are in another order, and were matched by name."]


def _column_warnings(job: Job, table: Table, sources: list[str]) -> list[str]:
    warnings, here = [], set(table.columns).difference(table.left_out)
    if new := job.schema.sources[len(sources) :]:
        warnings.append(f"New columns, missing until now: {listed(new)}.")
    dates = {name for name, kind in job.decisions.kinds.items() if kind == "date"}
    here |= dates
    if absent := [name for name in sources if name not in here]:
        warnings.append(f"Absent columns, taken as missing: {listed(absent)}.")
    return warnings
