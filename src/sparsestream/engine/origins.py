"""Paths of several steps: from observations to a panel and its origins, and on to the log."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from sparsestream.core.arrays import Array, Flags, Indices
from sparsestream.engine.baselines import carried_forward
from sparsestream.engine.log import Lines
from sparsestream.engine.paths.panel import Panel, Paths, Request
from sparsestream.errors import InputError, option
from sparsestream.features.calendar import is_holiday
from sparsestream.timeline.cursor import check_spacing
from sparsestream.timeline.groups import Groups
from sparsestream.timeline.inference import has_another_step
from sparsestream.timeline.observations import Observations, folded, has_a_value
from sparsestream.timeline.schema import Schema

MOST_CELLS = 400_000_000
_OFTEN = 0.2  # of a text column's cells: if so many are empty, that is a value, such as no event
_LAST_DAY = np.datetime64("9999-12-31", "us").astype(np.float64)
_MOST_CATEGORIES = 64  # of one known column; later ones get no indicator


def steps_of(rows: Observations, schema: Schema) -> Indices:
    """Each row's step in its series, for rows that are `in_order`. Bad spacing is refused."""
    starts, places = rows.starts(), schema.grid.places(rows.times, rows.offsets)
    steps = schema.grid.steps(
        rows.times, rows.offsets, np.repeat(places[starts[:-1]], np.diff(starts))
    )
    moves, gaps = np.diff(rows.times, prepend=-np.inf) > 0, np.diff(steps, prepend=-1) - 1
    moves[starts[:-1]], gaps[starts[:-1]] = True, 0
    check_spacing(rows, moves, gaps)
    later = np.delete(np.arange(len(rows)), starts[:-1])
    if has_another_step(rows.series[later], gaps[later] + 1).any():
        raise InputError(
            f"The series does not have one row for each step of {schema.grid}. Give the "
            f"{option('frequency')} that it has; series of different ones need a job each."
        )
    return steps


@dataclass
class Schedule:
    """The series on their grid, and the origins that they are forecast from."""

    schema: Schema
    panel: Panel
    request: Request
    series: Indices  # the job's number for each series of the panel
    times: Array  # of each row of the panel
    offsets: Array
    known_names: list[str]  # of the panel's columns
    known_columns: list[str]  # the table's column that each comes from
    past_names: list[str]
    n_absent: int
    n_shared: int

    @classmethod
    def of(
        cls, rows: Observations, schema: Schema, groups: Groups, windows: int | None, ahead: bool
    ) -> Schedule:
        """The last origin is each series' last labelled time, if the paths are to run ``ahead``.

        Otherwise the last path ends at the series' last row. Series go in the order of their
        names, so that pools do not depend on which came first.
        """
        by_name = np.array(sorted(range(len(groups)), key=groups.keys.__getitem__))
        rows = replace(rows, series=np.argsort(by_name)[rows.series]).in_order()
        steps, spec = steps_of(rows, schema), schema.spec
        first, last = _labelled_span(rows, steps, len(spec.targets))
        if ahead:
            lengths = last + 1 + spec.path[-1]
        else:
            lengths = np.maximum.reduceat(steps, rows.starts()[:-1]) + 1
            last = lengths - 1 - spec.path[-1]
        counts = np.clip((last - first) // spec.every + 1, 0, windows)
        schedule = cls._lay_out(rows, steps, schema, lengths, last, counts)
        return replace(schedule, series=by_name[schedule.series])

    @classmethod
    def _lay_out(
        cls,
        rows: Observations,
        steps: Indices,
        schema: Schema,
        lengths: Indices,
        last: Indices,
        counts: Indices,
    ) -> Schedule:
        spec, starts, firsts = schema.spec, np.append(0, np.cumsum(lengths)), rows.starts()
        n_made = int(counts.sum()) * len(spec.path) * len(spec.targets) * (12 + len(spec.levels))
        if (n_cells := max(int(starts[-1]) * len(schema.columns), n_made)) > MOST_CELLS:
            raise InputError(
                f"These series and their paths need {n_cells:,} cells, and the limit is "
                f"{MOST_CELLS:,}. Give fewer {option('windows')} or {option('steps')}, or a longer "
                f"{option('frequency')}."
            )
        which = np.repeat(np.arange(len(lengths)), np.diff(firsts))
        (inside,) = (steps < lengths[which]).nonzero()
        source = np.full(starts[-1], -1)  # of rows that share a step, the last one stands
        source[starts[which[inside]] + steps[inside]] = inside
        present, places = source >= 0, np.arange(starts[-1])
        before = np.maximum.accumulate(places * present)
        times, offsets = rows.times[source[before]], rows.offsets[source[before]]
        times[~present], offsets[~present] = schema.grid.after(
            times[~present], offsets[~present], (places - before)[~present], schema.clock
        )
        if schema.clock.has_dates and times.max(initial=0) > _LAST_DAY:
            raise InputError(f"The paths run past the year 9999. Give fewer {option('steps')}.")
        known, past, columns = _covariates(rows, schema)

        def spread(columns: Any) -> Array:
            cells = np.full((len(source), len(columns)), np.nan)
            for j, column in enumerate(columns):
                cells[present, j] = column[source[present]]
            return cells

        local = times + offsets
        holidays = is_holiday(local, spec.holidays) if spec.holidays else None
        labels = spread(rows.values[:, : len(spec.targets)].T)
        panel = Panel(
            starts, local, labels, spread(known.values()), spread(past.values()), holidays
        )
        back = np.repeat(np.cumsum(counts), counts) - 1 - np.arange(counts.sum())
        seasons = schema.grid.seasons
        if spec.season and spec.season not in seasons:
            seasons = (spec.season,) if spec.season > 1 else ()
        request = Request(
            steps=spec.path,
            every=spec.every,
            origins=np.repeat(starts[:-1] + last, counts) - back * spec.every,
            levels=np.unique(spec.level_array),
            seasons=seasons,
            seconds=schema.grid.seconds,
        )
        gaps = np.delete(np.diff(steps) - 1, firsts[1:-1] - 1)
        counted = int(gaps[gaps > 0].sum()), int((gaps < 0).sum())
        numbers = rows.series[firsts[:-1]]
        names = [*known], columns, [*past]
        return cls(schema, panel, request, numbers, times, offsets, *names, *counted)

    @property
    def season(self) -> int | None:
        """Of the seasonal naive forecast, and of the changes that scale MASE."""
        return self.schema.spec.season or next(iter(self.request.seasons), None)

    def series_at(self, rows: Indices) -> Indices:
        """The place in the panel of the series that has each row."""
        return np.searchsorted(self.panel.starts, rows, side="right") - 1

    def labels_at(self, series: Indices, times: Array, offsets: Array, targets: Indices) -> Array:
        """Those of the times' steps: a row need not come at just the time that was forecast."""
        grid, starts, order = self.schema.grid, self.panel.starts, np.argsort(self.series)
        places = order[np.searchsorted(self.series, series, sorter=order)]
        first = starts[places]
        rows = first + grid.steps(
            times, offsets, grid.places(self.times[first], self.offsets[first])
        )
        inside = (first <= rows) & (rows < starts[places + 1])
        return np.where(inside, self.panel.labels[rows * inside, targets], np.nan)

    def lines(self, paths: Paths) -> Lines:
        """In the order of origin, target and step."""
        spec, labels, origins = self.schema.spec, self.panel.labels, self.request.origins
        steps, season = np.array(self.request.steps), self.season or 1
        origin, target, step = (
            part.ravel()
            for part in np.meshgrid(origins, np.arange(len(spec.targets)), steps, indexing="ij")
        )
        which, row = self.series_at(origin), origin + step
        first = self.panel.starts[which]

        def mean_to_origin(values: Array) -> Array:
            by_series = pl.DataFrame(values, nan_to_null=True).select(
                (pl.all().fill_null(0).cum_sum() / pl.all().cum_count()).over(pl.Series(members))
            )
            means: Array = by_series.to_numpy()[origin, target]
            return means

        members = np.repeat(np.arange(len(self.series)), np.diff(self.panel.starts))
        changes = np.abs(labels - np.roll(labels, season, axis=0))
        changes[np.arange(len(labels)) - self.panel.starts[members] < season] = np.nan
        mean = mean_to_origin(labels)
        informed: Flags = ~np.isnan(mean)
        last = np.where(informed, carried_forward(labels)[origin, target], np.nan)
        lines: Lines = {
            "series": self.series[which],
            "target": target.astype(np.int32),
            "model": np.zeros(len(row), np.int32),
            "time": self.times[row],
            "offset": self.offsets[row],
            "origin": self.times[origin],
            "origin_offset": self.offsets[origin],
            "step": step,
            "number": row - first,
            "actual": labels[row, target],
            "informed": informed,
            "prediction": paths.means.ravel(),
            "mean": mean,
            "last": last,
            "scale": mean_to_origin(changes),
        }
        for name, level in spec.levels.items():
            lines[name] = paths.quantiles[..., self.request.levels.searchsorted(level)].ravel()
        if self.season:
            earlier = row - season * -(-step // season)
            seasonal = np.where(earlier >= first, labels[np.maximum(earlier, 0), target], np.nan)
            lines["seasonal"] = np.where(np.isnan(seasonal), last, seasonal)
        return lines


def _labelled_span(rows: Observations, steps: Indices, n_targets: int) -> tuple[Indices, Indices]:
    """Each series' first and last labelled steps. Without any, the first is after the last."""
    labelled, starts = has_a_value(rows.values[:, :n_targets]), rows.starts()[:-1]
    first = np.minimum.reduceat(np.where(labelled, steps, 2**62), starts)
    return first, np.maximum.reduceat(np.where(labelled, steps, -1), starts)


def _is_often_empty(cells: pl.Series, rows: Observations) -> bool:
    """Among the cells up to the last time that has a word."""
    empty = cells.is_null().to_numpy()
    so_far = empty[rows.times <= rows.times[~empty].max(initial=-np.inf)]
    return bool(so_far.sum() >= _OFTEN * len(so_far))


def _covariates(
    rows: Observations, schema: Schema
) -> tuple[dict[str, Array], dict[str, Array], list[str]]:
    """What is known in advance, the other numbers, and the column of each of the first."""
    spec = schema.spec
    columns: list[str] = []
    known: dict[str, Array] = {}
    past: dict[str, Array] = {}
    for j, name in enumerate(schema.sources, len(spec.targets)):
        is_known = spec.all_known or name in spec.known
        if name not in schema.text:
            (known if is_known else past)[name] = rows.values[:, j]
        elif is_known:
            cells = pl.Series(rows.text_of(j).tolist(), dtype=pl.String)
            words = cells.drop_nulls().unique()
            keys = (
                cells if name in spec.categorical else cells.replace(words, [*map(folded, words)])
            )
            blank = 0.0 if _is_often_empty(cells, rows) else np.nan
            first = pl.DataFrame({"key": keys, "cell": cells})[
                np.argsort(rows.times, kind="stable")
            ]
            first = first.drop_nulls().unique("key", keep="first", maintain_order=True)
            for key, cell in first.head(_MOST_CATEGORIES).iter_rows():
                known[f"{name}={cell}"] = (keys == key).cast(pl.Float64).fill_null(blank).to_numpy()
        columns += [name] * (len(known) - len(columns))
    return known, past, columns
