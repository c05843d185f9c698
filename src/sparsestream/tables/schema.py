"""What each column of a table is for, in a form that can be stored and meet later tables."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from sparsestream import io as reading
from sparsestream.core.arrays import Array, Indices
from sparsestream.errors import InputError
from sparsestream.tables.batch import Batch, Layout

MOST_TERMS = 200_000
DIFF, LOG_DIFF = "diff", "log_diff"
_IDENTIFIER_NAMES = {"id", "row_id", "row id", "rowid", "unnamed: 0"}


@dataclass
class Schema:
    """Columns are only ever appended, so a column's number is the same in every table."""

    targets: list[str]
    time_parts: list[str]
    group: list[str]
    id: list[str]
    weight: str | None
    keep: list[str]
    categorical: list[str]
    known: list[str]  # these are features in their own row
    all_known: bool
    lags: list[int]
    changes: dict[str, str]  # DIFF or LOG_DIFF, by column
    other_changes: str | None  # for the numeric columns that `changes` does not name
    calendar: bool
    has_dates: bool = False  # or else the times are plain numbers
    columns: list[str] = field(default_factory=list)  # the targets, then those that give features
    text: list[str] = field(default_factory=list)
    identifiers: list[str] = field(default_factory=list)  # left out for their names

    def admit(self, names: list[str]) -> list[str]:
        """Take in a table's columns, and return those that are new."""
        if not self.columns:
            self.columns = [*self.targets, *self._calendar()]
            self.text = list(self._calendar())
        taken = {*self.columns, *self.identifiers, *self.reserved}
        wanted = {*self.keep, *self.known, *self.categorical, *self.changes}
        new = [name for name in names if name not in taken]
        for name in new:
            is_identifier = name.casefold() in _IDENTIFIER_NAMES and name not in wanted
            (self.identifiers if is_identifier else self.columns).append(name)
        if (n_terms := len(self.columns) * len(self.lags)) > MOST_TERMS:
            raise InputError(
                f"{len(self.lags):,} lags of {len(self.columns):,} columns make {n_terms:,} "
                f"features, and the limit is {MOST_TERMS:,}. Give fewer --lags, or --ignore."
            )
        return new

    @property
    def time(self) -> str | None:
        return self.time_parts[0] if self.time_parts else None

    @property
    def reserved(self) -> set[str]:
        """The columns that have a role other than target or feature."""
        return {*self.time_parts, *self.keys, *filter(None, [self.weight])}

    @property
    def keys(self) -> list[str]:
        """The columns that say which row it is."""
        return list(dict.fromkeys(filter(None, [self.time, *self.group, *self.id])))

    @property
    def sources(self) -> list[str]:
        """The table's own columns that give features."""
        return self.columns[len(self.targets) + len(self._calendar()) :]

    def change_of(self, column: str) -> str | None:
        return self.changes.get(column, self.other_changes)

    def convert(self, rows: reading.Batch, keyed: bool) -> tuple[Batch, Layout]:
        """Rows as arrays. A column that they lack is missing."""
        frame, n_rows = rows.frame, len(rows.lines)
        self.has_dates = self.time is not None and frame[self.time].dtype != pl.Float64
        if self.calendar:
            if not self.has_dates:
                raise InputError(f"--calendar needs dates, but {self.time!r} holds plain numbers.")
            frame = frame.with_columns(**self._calendar())
        present = {column.name: column for column in frame}
        text = {name for name, column in present.items() if column.dtype == pl.String}
        self.text += [name for name in self.columns if name in text and name not in self.text]
        numbers = {name: column for name, column in present.items() if name not in text}
        empty = pl.Series(np.full(n_rows, np.nan))
        values = [numbers[name] if name in numbers else empty.alias(name) for name in self.columns]
        words = np.full((n_rows, len(self.text)), None)
        for j, name in enumerate(self.text):
            if name in text:
                words[:, j] = present[name].to_numpy()
        times = present[self.time].to_physical().cast(pl.Float64) if self.time else empty
        weights = numbers.get(self.weight, empty).to_numpy() if self.weight else np.ones(n_rows)
        batch = Batch(
            places=rows.lines,
            times=times.to_numpy(),
            keys=self._row_keys(frame, times.to_numpy()) if keyed else rows.lines,
            weights=weights,
            values=pl.DataFrame(values).to_numpy(order="c"),
            text=words,
            sparse=rows.sparse,
        )
        return batch, self._layout()

    def _layout(self) -> Layout:
        number = {name: j for j, name in enumerate(self.columns)}
        n_targets, text = len(self.targets), set(self.text)
        known, calendar = set(self.known), self._calendar()
        terms = []
        for j, name in enumerate(self.columns):
            if j >= n_targets and (self.all_known or name in known or name in calendar):
                terms.append((j, 0))
            if name not in calendar:
                terms += [(j, lag) for lag in self.lags]
        columns, lags = np.array(terms, np.int64).reshape(-1, 2).T
        changes = [None if name in text else self.change_of(name) for name in self.columns]
        return Layout(
            names=list(self.columns),
            n_targets=n_targets,
            text=np.array([number[name] for name in self.text], np.int64),
            declared=np.isin(self.columns, self.categorical),
            differenced=np.array([change is not None for change in changes]),
            logged=np.array([change == LOG_DIFF for change in changes]),
            always=np.isin(self.columns, self.keep),
            columns=columns,
            lags=lags,
        )

    def _calendar(self) -> dict[str, pl.Expr]:
        """Midnight has no indicator, so that daily rows get no feature for the hour."""
        if not self.calendar:
            return {}
        time = pl.col(str(self.time)).dt
        return {
            f"month({self.time})": time.strftime("%b"),
            f"weekday({self.time})": time.strftime("%a"),
            f"hour({self.time})": pl.when(time.hour() > 0).then(time.strftime("%H")),
        }

    def _row_keys(self, frame: pl.DataFrame, times: Array) -> Indices:
        """The time's bits, mixed with a hash of the id that is the same in every release."""
        keys = np.nan_to_num(times + 0.0).view(np.int64)
        if not self.id:
            return keys
        ids = joined_text(frame, self.id)
        hashes = b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for text in ids)
        mixed: Indices = keys ^ np.frombuffer(hashes, "<i8")
        return mixed


def joined_text(frame: pl.DataFrame, columns: list[str]) -> pl.Series:
    """One name for each row, from key columns."""
    parts = [frame[name].cast(pl.String).fill_null("") for name in columns]
    return pl.select(pl.concat_str(parts, separator=" / ")).to_series()
