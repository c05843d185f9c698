"""A backtest's scores, gathered from its log as that passes."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl

from sparsestream.engine.log import BASELINES, EACH_EXPERT, ForecastLog
from sparsestream.engine.series import Series
from sparsestream.errors import InputError, option
from sparsestream.evaluation.comparison import LossDifferences
from sparsestream.evaluation.scores import Start, added, is_scorable, scores, tally
from sparsestream.io import ReadOptions, read_table
from sparsestream.jobs.frames import named_series
from sparsestream.jobs.job import Job
from sparsestream.jobs.wording import counted
from sparsestream.timeline.clock import Clock

_SERIES = ["series", "target"]


class NamedTime(NamedTuple):
    time: float
    is_local: bool  # as the wall clock reads, whatever the offset then was


@dataclass
class Scores:
    overall: pl.DataFrame
    by_series: pl.DataFrame
    by_step: pl.DataFrame | None
    start: Start
    notes: list[str]


@dataclass
class Scorer:
    job: Job
    start: Start | None = None  # it is read once the times have been
    sums: list[pl.DataFrame] = field(default_factory=list)
    differences: LossDifferences = field(default_factory=LossDifferences)
    scored: list[ForecastLog] = field(default_factory=list)  # only for regret

    def add(self, log: ForecastLog) -> None:
        job = self.job
        self.start = self.start or _read_start(job)
        scored = log.filter(is_scorable() & self.start.is_reached())
        by = _SERIES + ["step"] * bool(job.spec.steps)
        self.sums.append(tally(scored, job.spec.level, by))
        if len(self.sums) > 1:
            self.sums = [added(pl.concat(self.sums), by)]
        when = "origin" if job.spec.steps else "time" if job.spec.time else "number"
        self.differences.add(scored, when, len(job.models))
        if job.options.regret:
            self.scored.append(scored)

    def with_best_expert(self, log: ForecastLog) -> tuple[ForecastLog, str]:
        """A whole log with the baseline ``best`` in place of each expert, and a note on it."""
        each = EACH_EXPERT
        scored = log.filter(is_scorable() & _read_start(self.job).is_reached(), model=0)
        best = int(np.argmin(scored.select((each - pl.col("actual")).pow(2).sum()).row(0)))
        note = (
            f"The best expert in hindsight is {self.job.spec.experts[best]!r}. Where it is absent, "
            "it is scored as the mean of the others."
        )
        return log.with_columns(best=f"expert{best}").drop(each), note

    def result(self, source: str, failed: list[int], series: dict[int, Series]) -> Scores:
        job, spec, names = self.job, self.job.spec, self.job.model_names
        stands = ~pl.col("series").is_in(failed)
        sums = self.sums[0].filter(stands)
        if self.start is None or sums.is_empty():
            where = "" if job.options.score_from is None else f" from {job.options.score_from} on"
            raise InputError(
                f"{source} has no label{where} to score a forecast against. A forecast is scored "
                "only if it knew an earlier label."
            )
        unused = [] if spec.steps else ["mase", "bias", *["pinball"] * (not spec.quantiles)]
        overall = scores(sums, [], names).drop(unused)
        by_series = scores(sums, _SERIES, names, baselines=bool(spec.steps)).drop(unused)
        notes = []
        if self.start.rows:
            notes.append(f"The scores leave out the first {self.start.rows:,} rows of a series.")
        elif job.options.score_from is not None:
            notes.append(f"The scores start at {job.options.score_from}.")
        overlap = -(-spec.path[-1] // spec.every) if spec.steps else spec.horizon
        tests = self.differences.tests(overlap, failed)
        numbers = sorted(set(sums["model"]), key=lambda model: (model < 0, abs(model)))
        found = [tests.get(number) or (None, None) for number in numbers]
        columns = dict.fromkeys(["dm_statistic", "dm_p_value"], pl.Float64)
        overall = overall.hstack(pl.DataFrame(found, columns, orient="row"))
        if job.options.regret:
            regrets, note = self._regrets(pl.concat(self.scored).filter(stands), series)
            summed = regrets.group_by("model").agg(pl.sum("regret"))
            overall = overall.join(summed, "model", "left", maintain_order="left")
            by_series = by_series.join(regrets, [*_SERIES, "model"], "left", maintain_order="left")
            notes.append(note)
        by_step = scores(sums, ["step"], names) if spec.steps else None
        return Scores(overall, named_series(job, by_series, True), by_step, self.start, notes)

    def _regrets(self, scored: ForecastLog, series: dict[int, Series]) -> tuple[pl.DataFrame, str]:
        from sparsestream.evaluation.regret import regret, stacked

        k, found, exact, n_left_out = self.job.options.regret or 0, [], True, 0
        names = dict(enumerate(self.job.models)) | dict(
            zip(range(-1, -99, -1), BASELINES.values(), strict=False)
        )
        for (number, target), part in scored.group_by(_SERIES, maintain_order=True):
            one = series[number]
            X = stacked(one.kept or [])[:, len(one.main.transform.own_features) :]
            made = regret(part, X, k)
            found += [(number, target, names[m], value) for m, value in made.by_model.items()]
            exact, n_left_out = exact and made.exact, n_left_out + made.n_left_out
        note = f"Regret is against the best {counted(k, 'feature')} and a constant in hindsight."
        note += "" if exact else " A search found them, so the regret is a lower bound."
        if n_left_out:
            note += (
                f" It leaves out the {counted(n_left_out, 'row')} in which one of them is missing."
            )
        columns = {"series": pl.Int64, "target": pl.Int32, "model": pl.String, "regret": pl.Float64}
        return pl.DataFrame(found, columns, orient="row"), note


def _read_start(job: Job) -> Start:
    """Read ``score_from``: a time if it can be one, and otherwise a number of rows."""
    if (given := job.options.score_from) is None:
        return Start()
    text, written = str(given).strip(), job.decisions.date_format
    is_year = written in ("%Y", "%Y%m", "%Y%m%d") and len(text) > 3
    if text.isdecimal() and not is_year and (job.schema.clock.has_dates or not job.spec.time):
        return Start(rows=int(text))
    if job.spec.time and (named := read_time(job, given)):
        return Start(named.time, named.is_local)
    what = "a date, as in 2024-01-31, or a number of rows"
    if not job.schema.clock.has_dates:
        what = "a number, as the times are" if job.spec.time else "a number of rows, without a time"
    raise InputError(f"{option('score_from')} must be {what}, not {text!r}.")


def read_time(job: Job, given: object) -> NamedTime | None:
    """A time that the user names, in the table's spelling or any other. It is local by default."""
    clock, written = job.schema.clock, job.decisions.date_format
    for form in (written, None) if clock.has_dates else ("number",):
        with suppress(InputError):
            cell = given if isinstance(given, date) else str(given).strip()
            batch = read_table(
                {"time": [cell]}, ReadOptions(time="time", date_format=form)
            ).collect()
            own = Clock()
            times, offsets = own.read(batch.frame["time"], batch.offsets, np.zeros(1, np.int64))
            if own.has_dates == clock.has_dates:
                if own.is_absolute and clock.is_absolute:
                    return NamedTime(float(times[0]), is_local=False)
                return NamedTime(float(times[0] + offsets[0]), is_local=True)
    return None
