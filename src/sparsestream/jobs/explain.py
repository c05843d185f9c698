"""Why a daily job issued a forecast, and what changed since the one before."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from sparsestream.engine.explaining import Part, path_parts, row_parts
from sparsestream.engine.log import ForecastLog, line_key, times
from sparsestream.engine.origins import Schedule
from sparsestream.errors import InputError, option, suggestion
from sparsestream.io.paths import FilePath
from sparsestream.jobs import frames
from sparsestream.jobs.history import issued_log
from sparsestream.jobs.job import Job
from sparsestream.jobs.replay import series_at
from sparsestream.jobs.saved import everything, job_state, read_job
from sparsestream.jobs.scoring import read_time
from sparsestream.state.job_file import JobFile

_UNEXPLAINED = "(issued by another release)"


@dataclass(repr=False)
class Explanation:
    """The result of `explain`.

    Attributes
    ----------
    forecast, previous : dict
        The forecast that is explained and the one before it, as `history` has them. The second is
        None if there was none.
    contributions : polars.DataFrame
        A line for each of the table's columns, or each set of them that terms join, and for the
        base and the corrections: its ``contribution``, its ``previous`` one, and the ``change``.
        The contributions sum to the prediction.
    features : polars.DataFrame
        The same for each feature and term, beside its ``column``.
    """

    forecast: dict[str, Any]
    previous: dict[str, Any] | None
    contributions: pl.DataFrame
    features: pl.DataFrame

    @property
    def prediction(self) -> float:
        return float(self.forecast["prediction"])

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as ``--json`` prints them."""
        lines = {"forecast": self.forecast, "previous": self.previous}
        return {
            **{k: line and frames.plain_rows(pl.DataFrame([line]))[0] for k, line in lines.items()},
            "prediction": self.prediction,
            "contributions": self.contributions.to_dicts(),
            "features": self.features.to_dicts(),
        }

    def __repr__(self) -> str:
        return f"A forecast of {self.prediction:.7g}\n{self.contributions}"


def explain(
    state: FilePath,
    *,
    time: object = None,
    group: object = None,
    target: str | None = None,
    id: object = None,
    step: int | None = None,
) -> Explanation:
    """Split a forecast that a daily job has issued into parts that sum to it.

    The forecast is made again from the rows as they then were, so later revisions play no part. It
    is compared with that of the row before. A path is compared with the last earlier path: at the
    same time if that reached it, and otherwise at the same step.

    Parameters
    ----------
    state : path
    time, group, target, id : optional
        Which forecast. By default it is the latest, of the first target.
    step : int, optional
        Of a path. By default it is the first, unless ``time`` says which.
    """
    with job_state(state) as file:
        job, _ = read_job(file)
        log = _of_one_series(job, issued_log(file, job, group), target)
        line = _choose(job, log, time, id, step)
        before = _before(log.filter(series=line["series"][0]), line)
        now, then = _parts(file, line), [] if before is None else _parts(file, before)
    sums: dict[tuple[str, str], list[float]] = defaultdict(lambda: [0.0, 0.0])
    for k, parts in enumerate((now, then)):
        for column, feature, value in parts:
            sums[column, feature][k] += value
    names = dict.fromkeys(("column", "feature"), pl.String)
    figures = dict.fromkeys(("contribution", "previous"), pl.Float64)
    features = pl.DataFrame([(*k, *v) for k, v in sums.items()], names | figures, orient="row")
    by_column = features.group_by("column", maintain_order=True).agg(pl.sum(*figures))
    previous = pl.when(before is not None).then(pl.col("previous")).alias("previous")
    order = pl.col("column") != "(base)", -pl.col("contribution").abs()
    by_column, features = (
        frame.with_columns(previous, change=pl.col("contribution") - previous).sort(*order)
        for frame in (by_column, features)
    )
    shown = [None if x is None else frames.long(job, x).row(0, named=True) for x in (line, before)]
    return Explanation(shown[0] or {}, shown[1], by_column, features)


def _of_one_series(job: Job, log: ForecastLog, target: str | None) -> ForecastLog:
    """The last forecast that was issued for each row of one target, the latest last."""
    targets = job.spec.targets
    if target is not None and target not in targets:
        raise InputError(f"There is no target {target!r}.{suggestion(target, targets)}")
    log = log.filter(model=0, target=0 if target is None else targets.index(target))
    log = log.unique(line_key(log), keep="last", maintain_order=True).drop_nulls("prediction")
    if log.is_empty():
        raise InputError("No forecast has been issued that could be explained.")
    when = "origin" if job.spec.steps else "time"
    return log.sort(when, -pl.col("series"), maintain_order=True)


def _choose(job: Job, log: ForecastLog, time: object, id: object, step: int | None) -> ForecastLog:
    if id is not None:
        ids = [pl.col(f"id{j}") for j in range(len(job.spec.id))] or [pl.lit("")]
        names = log.select(pl.concat_str(ids, separator=" / ")).to_series()
        if str(id) not in names:
            raise InputError(
                f"No forecast has the id {str(id)!r}.{suggestion(id, names.tail(9999))}"
            )
        log = log.filter(names == str(id))
    if time is not None:
        if not job.spec.time or (wanted := read_time(job, time)) is None:
            raise InputError(f"{option('time')} must be one of the job's times, not {time!r}.")
        distances = log.select((times(wanted.is_local) - wanted.time).abs()).to_series()
        if distances.min():
            nearest = log.row(distances.arg_min() or 0, named=True)
            spelled = job.schema.clock.spell(nearest["time"], nearest["offset"])
            raise InputError(f"No forecast was issued for {time}. The nearest is for {spelled}.")
        log = log.filter(distances == 0)
    if step is None and job.spec.steps and time is None:
        step = job.spec.path[0]
    if step is not None and (not job.spec.steps or (log := log.filter(step=step)).is_empty()):
        raise InputError(f"No such forecast was issued for step {step}.")
    return log[-1]


def _before(log: ForecastLog, line: ForecastLog) -> ForecastLog | None:
    own = line.row(0, named=True)
    if "origin" not in own:
        earlier = log.filter(pl.col("time") < own["time"])
    else:
        earlier = log.filter(pl.col("origin") < own["origin"])
        earlier = earlier.filter(pl.col("origin") == pl.max("origin"))
        is_reached = own["time"] in earlier["time"]
        earlier = (
            earlier.filter(time=own["time"]) if is_reached else earlier.filter(step=own["step"])
        )
    return earlier[-1] if len(earlier) else None


def _parts(file: JobFile, line: ForecastLog) -> list[Part]:
    own = line.row(0, named=True)
    file.as_of = own["update"]
    job, _ = read_job(file)
    parts = _of_a_path(file, job, own) if job.spec.steps else _of_a_row(file, job, own)
    gap = own["prediction"] - sum(part.value for part in parts)
    if abs(gap) > 1e-9 * sum(abs(part.value) for part in parts):
        parts.append(Part(_UNEXPLAINED, _UNEXPLAINED, gap))
    return parts


def _of_a_row(file: JobFile, job: Job, line: dict[str, Any]) -> list[Part]:
    series, rows = series_at(file, job, line["series"], line["time"])
    if not rows:
        return []
    is_it = (rows.ids == [line[f"id{j}"] for j in range(len(job.spec.id))]).all(axis=1)
    return row_parts(series, rows[: int(np.argmax(is_it)) + 1], job.setting(), line["target"])


def _of_a_path(file: JobFile, job: Job, line: dict[str, Any]) -> list[Part]:
    rows = file.observations(everything(job))
    assert rows is not None  # the path was made from them
    schedule = Schedule.of(
        rows.widened(len(job.schema.columns)), job.schema, job.groups, 1, ahead=True
    )
    place = int(np.argmax(schedule.series == line["series"]))
    start, stop = schedule.panel.starts[place : place + 2]
    origin = int(start + np.searchsorted(schedule.times[start:stop], line["origin"]))
    return path_parts(schedule, origin, line["target"], line["step"])
