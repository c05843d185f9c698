"""What a job tells its user about the data, and about what the forecasts assume."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import polars as pl

from sparsestream.core.arrays import Array
from sparsestream.engine.log import ForecastLog
from sparsestream.engine.series import Status
from sparsestream.engine.track import takes_missing
from sparsestream.errors import option
from sparsestream.io import Table
from sparsestream.jobs.feeding import Feeding
from sparsestream.jobs.job import Job
from sparsestream.jobs.wording import counted, listed, ranges
from sparsestream.timeline.grid import ROWS
from sparsestream.timeline.spec import DIFF, LOG_DIFF

_FEWEST_VALUES = 8  # besides a code: with fewer, a far value is just one of the usual ones
_MOST_NAMED = 5
_SUSPECTS = {
    "absurd": "a value of {} is far outside that column's range, so it was taken as missing and "
    "the interval is wider.",
    "missed": "a value of {}, which matters, is missing, so the interval is wider.",
}


def assumptions(job: Job, n_features: int) -> list[str]:
    """What a forecast knows and what it forecasts."""
    schema, spec = job.schema, job.spec
    own_row = "every column but the target" if spec.all_known else listed(spec.known)
    if spec.steps:
        known = f", and the future values of {own_row}" if own_row else ""
        notes = [f"Each path uses the table up to its origin{known}."]
    elif spec.lags:
        known = f", and the row's own {own_row}" if own_row else ""
        notes = [f"Each forecast uses lags {ranges(spec.lags)} of every column{known}."]
    else:
        notes = [
            "Each row's features are taken as known when its forecast is made; "
            f"give {option('lags')} if they are not."
        ]
    if spec.experts:
        notes.append(f"Each forecast starts from the mean of the experts {listed(spec.experts)}.")
    if spec.time and spec.counts_steps:
        is_events = schema.grid.kind == ROWS
        why = "" if job.options.frequency else "The times keep to no grid, so they are events. "
        notes.append(f"{why}Steps count rows." if is_events else f"A step is {schema.grid}.")
    elif spec.looks_back:
        notes.append(
            "Steps count the rows as they come, the oldest first. If a column orders them, give "
            f"{option('time')}."
        )
    if spec.horizon > 1:
        notes.append(f"Each forecast knows the labels up to {spec.horizon} steps before its row.")
    for kind, what in {DIFF: "changes", LOG_DIFF: "changes of the logarithm"}.items():
        if targets := [name for name in spec.targets if spec.change_of(name) == kind]:
            notes.append(f"Labels and forecasts of {listed(targets)} are {what} over one step.")
    numbers = [name for name in schema.sources if name not in schema.text]
    if codes := [name for name in numbers if name.casefold().endswith(("_id", " id"))]:
        notes.append(
            f"Read {listed(codes)} as numbers; for codes give {option('categorical')} or "
            f"{option('ignore')}."
        )
    if plain := [name for name, model in job.models.items() if not takes_missing(model)]:
        how = (
            "scaled"
            if spec.standardise
            else f"as they are; {option('standardise', True)} scales them"
        )
        notes.append(f"{', '.join(plain)} got the features {how}.")
    if not (n_features or spec.steps):
        notes.append(
            f"There are no features, so forecasts use past labels. Try {option('lags', '1-4')}."
        )
    return notes + respelled_groups(job)


def respelled_groups(job: Job) -> list[str]:
    if not (found := job.groups.respellings()):
        return []
    spelling, name = next(iter(found.items()))
    more = f" (and {len(found) - 1:,} more)" * (len(found) > 1)
    return [
        f"Read the group {spelling!r} as {name!r}, which is the same number{more}. If they are two "
        "groups, add a letter to one."
    ]


def gaps(job: Job, statuses: Iterable[Status], before: Iterable[Status] = ()) -> list[str]:
    """The times that are absent or off the grid, beyond those that were ``before``."""
    signed = [(1, status) for status in statuses] + [(-1, status) for status in before]
    notes = []
    if (absent := sum(sign * status.absent for sign, status in signed)) > 0:
        notes.append(f"Absent times, taken as missing rows: {counted(absent, 'step')}.")
    if (shared := sum(sign * status.off_grid for sign, status in signed)) > 0:
        notes.append(
            f"Times that are repeated or off the grid, and share the nearest step: {shared:,}. "
            f"If a step is shorter than {job.schema.grid}, give {option('frequency')}."
        )
    return notes


def left_out(job: Job, table: Table, used: set[str]) -> dict[str, str]:
    """The table's columns that give no feature and have no other role, with the reasons."""
    schema = job.schema
    reasons = dict.fromkeys(schema.identifiers, "its name marks it as an identifier")
    for name in set(schema.sources) - used:
        if name not in schema.text:
            reasons[name] = "it has no value that a forecast could use"
        elif job.spec.steps:
            reasons[name] = f"paths use text only if it is in {option('known')}"
        else:
            reasons[name] = "its values do not repeat, so it is taken for an identifier"
    reasons |= table.left_out
    return {name: reasons[name] for name in table.columns if name in reasons}


def suspect_cells(log: ForecastLog) -> pl.DataFrame:
    """For each kind of suspect cell and each column: how many rows had one, and the first."""
    rows = log.select("row", "absurd", "missed").filter(pl.max_horizontal("absurd", "missed") >= 0)
    cells = rows.unpivot(["absurd", "missed"], index="row").filter(pl.col("value") >= 0).unique()
    return cells.group_by(kind="variable", column="value").agg(count=pl.len(), row=pl.min("row"))


def suspects(feeding: Feeding, found: list[pl.DataFrame]) -> list[str]:
    """Word what `suspect_cells` found in the parts of a log."""
    if not any(map(len, found)):
        return []
    names = feeding.job.setting().plan.names
    cells = pl.concat(found).group_by("kind", "column").agg(pl.sum("count"), pl.min("row"))
    cells, notes = cells.sort("kind", "row", "column"), []
    for kind, what in _SUSPECTS.items():
        for _, column, count, row in cells.filter(kind=kind).head(_MOST_NAMED).iter_rows():
            more = f" (and {count - 1:,} more)" * (count > 1)
            notes.append(f"{feeding.place(row)}{more}: {what.format(repr(names[column]))}")
    return notes


def missing_codes(target: str, labels: Array) -> dict[float, str]:
    """A sentence for each extreme label that repeats exactly, far from all the others."""
    values, counts = np.unique(labels[~np.isnan(labels)], return_counts=True)
    if len(values) <= _FEWEST_VALUES:
        return {}
    spread = values[-2] - values[1]
    return {
        values[end]: f"The label {values[end]:g} occurs {counts[end]:,} times in {target!r}, far "
        f"from all others. If it stands for no value, give {option('missing', f'{values[end]:g}')}."
        for end, neighbour in ((0, 1), (-1, -2))
        if counts[end] > 1 and values[end] and abs(values[end] - values[neighbour]) > spread
    }
