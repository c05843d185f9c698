"""The columns that a job has met, and the way from a table's rows to observations."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from sparsestream.core.inputs import LARGEST_VALUE
from sparsestream.errors import InputError, RowError, option
from sparsestream.io import Batch
from sparsestream.timeline.clock import Clock
from sparsestream.timeline.grid import Grid
from sparsestream.timeline.groups import Groups
from sparsestream.timeline.observations import Observations, has_a_value
from sparsestream.timeline.spec import Spec

MOST_LAGGED_FEATURES = 200_000
_IDENTIFIER_NAMES = {"id", "row_id", "row id", "rowid", "unnamed: 0"}


@dataclass
class Schema:
    """Columns are only ever appended, so a column's number is the same in every table."""

    spec: Spec
    clock: Clock = field(default_factory=Clock)
    grid: Grid = field(default_factory=Grid)
    sources: list[str] = field(default_factory=list)  # the columns that give features
    text: list[str] = field(default_factory=list)
    identifiers: list[str] = field(default_factory=list)  # left out for their names
    key_types: dict[str, str] = field(default_factory=dict)  # of keys, where the table has types

    @property
    def columns(self) -> list[str]:
        return [*self.spec.targets, *self.sources]

    def admit(self, names: list[str]) -> list[str]:
        """Take in a table's columns, and return those that are new."""
        spec = self.spec
        taken = {*self.columns, *self.identifiers, *spec.reserved}
        wanted = {*spec.keep, *spec.known, *spec.categorical, *spec.changes, *spec.experts}
        new = [name for name in names if name not in taken]
        for name in new:
            is_identifier = name.casefold() in _IDENTIFIER_NAMES and name not in wanted
            (self.identifiers if is_identifier else self.sources).append(name)
        if (n_features := len(self.columns) * len(spec.lags)) > MOST_LAGGED_FEATURES:
            raise InputError(
                f"{len(spec.lags):,} lags of {len(self.columns):,} columns make {n_features:,} "
                f"features, and the limit is {MOST_LAGGED_FEATURES:,}. Give fewer "
                f"{option('lags')}, or {option('ignore')}."
            )
        return new

    def observe(self, batch: Batch, groups: Groups, first_row: int) -> Observations:
        """Rows as arrays. A column that they lack is missing."""
        spec, n_rows = self.spec, len(batch.lines)
        present = batch.frame.to_dict()
        rows = np.arange(first_row, first_row + n_rows)
        given = present[spec.time] if spec.time else pl.Series(rows)
        series = groups.numbers([present[name] for name in spec.group], given)
        times, offsets = rows.astype(np.float64), np.zeros(n_rows)
        if spec.time:
            try:
                times, offsets = self.clock.read(given, batch.offsets, series)
            except RowError as error:
                raise RowError(first_row + error.row, error.column, error.problem) from None
        for name, asked in {"calendar": spec.calendar, "holidays": spec.holidays}.items():
            if asked and not self.clock.has_dates:
                raise InputError(f"{option(name)} needs dates, but {spec.time!r} holds numbers.")
        text = {name for name, dtype in batch.frame.schema.items() if dtype == pl.String}
        self.text += [name for name in self.sources if name in text and name not in self.text]
        empty = pl.Series(np.full(n_rows, np.nan))
        numbers = {name: column for name, column in present.items() if name not in text}
        values = [numbers[name] if name in numbers else empty.alias(name) for name in self.columns]
        ids = np.full((n_rows, len(spec.id)), None)
        for j, name in enumerate(spec.id):
            ids[:, j] = present[name].cast(pl.String).fill_null("").to_numpy()
        return Observations(
            series=series,
            times=times,
            offsets=offsets,
            ids=ids,
            rows=rows,
            weights=numbers.get(spec.weight, empty).to_numpy() if spec.weight else np.ones(n_rows),
            values=pl.DataFrame(values).to_numpy(order="c"),
            text={j: present[c].to_numpy() for j, c in enumerate(self.columns) if c in text},
            sparse=batch.sparse,
        )

    def check(self, rows: Observations) -> None:
        """Refuse a cell or a weight that no learner can take."""
        values, weights = rows.values, rows.weights
        extremes = np.fmax.reduce(values, None), -np.fmin.reduce(values, None)
        if max(extremes) > LARGEST_VALUE:
            i, j = np.argwhere(np.abs(values) > LARGEST_VALUE)[0]
            problem = f"{values[i, j]:g} is past the limit of {LARGEST_VALUE:g}."
            if np.isinf(values[i, j]):
                problem = (
                    "the cell is infinite, or is not a number. "
                    f"Correct it, or give {option('missing')}."
                )
            raise RowError(int(rows.rows[i]), self.columns[j], problem)
        labelled = has_a_value(values[:, : len(self.spec.targets)])
        usable = (weights >= 0) & (weights <= LARGEST_VALUE)
        for i in np.flatnonzero(~usable & (labelled | ~np.isnan(weights))):
            weight = "missing" if np.isnan(weights[i]) else f"{weights[i]:g}"
            problem = f"the weight must be finite and not negative, but is {weight}."
            raise RowError(int(rows.rows[i]), None, problem)
