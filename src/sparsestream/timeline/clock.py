"""Times as they are given, to numbers that put rows in order, and back.

A date is counted in microseconds since 1970: in UTC where a zone or an offset says how, and
otherwise on the wall clock. Its *offset* is what must be added to get the local time.
"""

from __future__ import annotations

import zoneinfo
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sparsestream.core.arrays import Array, Indices
from sparsestream.errors import InputError, RowError, option, suggestion

SECOND = 1e6
HOUR, DAY = 3600 * SECOND, 86400 * SECOND
WHOLE, NUMBER, DATE, WALL, ZONED, OFFSETS = "whole", "number", "date", "wall", "zoned", "offsets"
INHERITED = "inherited"  # dates, of a form that release 0.1.0 did not note
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SAMPLE = 12  # times, by which a zone is first judged
_CLOCK_CHANGE_MONTHS = (3, 4, 9, 10, 11)  # autumn, in either hemisphere


@dataclass
class Clock:
    """How a job's times are written. It follows the table that was read last."""

    timezone: str | None = None  # of the calendar, where the user names one
    form: str | None = None  # WHOLE to OFFSETS
    zone: str | None = None  # of a ZONED column
    unit: Any = "us"
    offset: float = 0.0  # the first that came with a time, other than 0

    def __post_init__(self) -> None:
        if self.timezone and self.timezone not in (zones := zoneinfo.available_timezones()):
            raise InputError(
                f"{option('timezone')} takes a name such as Europe/Paris, not {self.timezone!r}."
                f"{suggestion(self.timezone, zones)}"
            )

    @property
    def has_dates(self) -> bool:
        return self.form not in (None, WHOLE, NUMBER)

    @property
    def is_absolute(self) -> bool:
        """Whether the times say how long ago they were, across a change of the clocks."""
        return self.has_dates and (self._local_zone is not None or self.form == OFFSETS)

    @property
    def is_given_in_utc(self) -> bool:
        return (
            self.zone == "UTC" if self.form == ZONED else self.form == OFFSETS and not self.offset
        )

    @property
    def _local_zone(self) -> str | None:
        return self.timezone or self.zone

    def read(
        self, column: pl.Series, utc_offsets: NDArray[Any] | None, series: Indices
    ) -> tuple[Array, Array]:
        """The times and offsets of a column, which may come with its own offsets in seconds."""
        self._follow(column, utc_offsets is not None)
        if not self.has_dates:
            return column.cast(pl.Float64).to_numpy() + 0.0, np.zeros(len(column))
        times = _microseconds(column)
        if self.form in (ZONED, OFFSETS):
            given = np.zeros(len(times)) if utc_offsets is None else utc_offsets * SECOND
            self.offset = self.offset or float(given[0])
            as_given = self.form == OFFSETS and not self.timezone
            return times, given if as_given else self.offsets(times)
        if self._local_zone:
            absolute = _localised(times, series, self._local_zone, column.name)
            return absolute, times - absolute
        ordered = _with_repeated_hour_in_order(times, series)
        return ordered, times - ordered

    def offsets(self, times: Array, otherwise: Array | float = 0.0) -> Array:
        """The offsets at any times. Without a zone, those of the nearest rows have to do."""
        if not (self.has_dates and self._local_zone):
            return np.broadcast_to(otherwise if self.is_absolute else 0.0, times.shape).copy()
        return _microseconds(_in_zone(times, self._local_zone).dt.replace_time_zone(None)) - times

    def absolute(self, local: Array, otherwise: Array | float = 0.0) -> Array:
        """The times at which the wall clock reads ``local``."""
        return local - self.offsets(local - self.offsets(local, otherwise), otherwise)

    def write(self, times: Array, offsets: Array) -> pl.Series:
        """The inverse of `read`. The type widens only for a time that it cannot hold."""
        if not self.has_dates:
            is_whole = self.form == WHOLE and not (times % 1).any()
            return pl.Series(times).cast(pl.Int64 if is_whole else pl.Float64)
        if self.form in (DATE, WALL, INHERITED):
            local = as_datetimes(times + offsets)
            is_date = self.form != WALL and not ((times + offsets) % DAY).any()
            return local.cast(pl.Date if is_date else pl.Datetime(self.unit))
        zone = self.zone if self.form == ZONED else self.timezone or _zone_with(times, offsets)
        return _in_zone(times, zone or "UTC").dt.cast_time_unit(self.unit)

    def spell(self, time: float, offset: float = 0.0) -> str:
        """One local time, for a message."""
        if not self.has_dates:
            return f"{time:.15g}"
        return str(as_datetimes(np.array([time + offset]))[0]).removesuffix(" 00:00:00")

    def _follow(self, column: pl.Series, has_offsets: bool) -> None:
        dtype, had_dates = column.dtype, self.has_dates
        zone = getattr(dtype, "time_zone", None)
        if dtype.is_numeric():
            form = WHOLE if dtype.is_integer() else NUMBER
        else:
            form = OFFSETS if has_offsets else ZONED if zone else DATE if dtype == pl.Date else WALL
        problem = None
        if self.form and had_dates == dtype.is_numeric():
            problem = "dates" if had_dates else "plain numbers"
        elif self.form == INHERITED:
            self.timezone = "UTC" if form == OFFSETS else None  # as 0.1.0's calendar was
        elif had_dates and not self._local_zone and self.is_absolute != (zone is not None):
            problem = f"written with{'out' * (not self.is_absolute)} a UTC offset"
        if problem:
            raise InputError(f"The earlier times in {column.name!r} were {problem}; these are not.")
        if self.timezone and dtype.is_numeric():
            raise InputError(f"{option('timezone')} needs dates, but {column.name!r} has numbers.")
        if form == ZONED and not (self.form and self.zone):
            self.zone = zone
        self.form, self.unit = form, getattr(dtype, "time_unit", "us")


def as_datetimes(times: Array) -> pl.Series:
    return pl.Series(times).cast(pl.Int64).cast(pl.Datetime("us"))


def as_days(local: Array) -> NDArray[Any]:
    return (local // DAY).astype(np.int64).astype("M8[D]")


def _microseconds(column: pl.Series) -> Array:
    return column.dt.epoch("us").cast(pl.Float64).to_numpy()


def _in_zone(times: Array, zone: str) -> pl.Series:
    return as_datetimes(times).dt.replace_time_zone("UTC").dt.convert_time_zone(zone)


def _second_readings(wall: Array, series: Indices) -> Indices:
    """The rows whose time their series has had before, in a table that runs either way."""
    if (np.diff(wall) > 0).all():
        return np.zeros(0, np.int64)
    key = pl.struct("series", "wall")
    first = key.is_first_distinct() if wall[0] <= wall[-1] else key.is_last_distinct()
    return np.flatnonzero(pl.DataFrame({"series": series, "wall": wall}).select(~first).to_series())


def _localised(wall: Array, series: Indices, zone: str, column: str) -> Array:
    which = pl.repeat("earliest", len(wall), eager=True)
    which = which.scatter(_second_readings(wall, series), "latest")
    zoned = as_datetimes(wall).dt.replace_time_zone(zone, ambiguous=which, non_existent="null")
    times = _microseconds(zoned).copy()
    # Where the clocks go forward at midnight, the day starts an hour later.
    if (skipped := np.isnan(times) & (wall % DAY == 0)).any():
        times[skipped] = _localised(wall[skipped] + HOUR, series[skipped], zone, column)
    for row in np.flatnonzero(np.isnan(times)):
        raise RowError(int(row), column, f"the clocks of {zone} skipped this time.")
    return times


def _with_repeated_hour_in_order(wall: Array, series: Indices) -> Array:
    """Clocks go back early on a Sunday in autumn. That hour's second run is put in its last second.

    Any other repeated time means that the table has several rows for a time, and is left alone.
    """
    again = _second_readings(wall, series)
    moments = as_datetimes(wall[again]).dt
    in_the_night = (moments.weekday() == 7) & (moments.hour() < 4)
    if not (len(again) and (in_the_night & moments.month().is_in(_CLOCK_CHANGE_MONTHS)).all()):
        return wall
    nearby = np.isin(wall[again] - HOUR, wall) | np.isin(wall[again] + HOUR, wall)
    if not nearby.all():
        return wall
    past_the_hour, times = wall[again] % HOUR, wall.copy()
    times[again] += HOUR - SECOND - past_the_hour + past_the_hour // 3600
    return times


def _zone_with(times: Array, offsets: Array) -> str | None:
    """A zone that has these offsets at these times, since a column of a frame has to name one."""
    order = np.argsort(times)
    times, offsets = times[order], offsets[order]
    if not offsets.any():
        return None
    (changes,) = np.diff(offsets).nonzero()
    if not len(changes) and not offsets[0] % HOUR and -12 <= offsets[0] / HOUR <= 14:
        return f"Etc/GMT{-offsets[0] / HOUR:+.0f}"
    telling = np.concatenate(
        [np.linspace(0, len(times) - 1, _SAMPLE, dtype=int), changes, changes + 1]
    )
    moments = [(_EPOCH + timedelta(microseconds=times.item(i)), offsets.item(i)) for i in telling]
    nearest, most = None, _SAMPLE // 2  # a path that keeps its last offset may fit no zone
    for name in sorted((name for name in zoneinfo.available_timezones() if "/" in name), key=_rank):
        zone = zoneinfo.ZoneInfo(name)
        fits = (t.astimezone(zone).utcoffset() == timedelta(microseconds=o) for t, o in moments)
        if (n_fits := sum(islice(fits, _SAMPLE))) == _SAMPLE and all(fits):
            return name
        if n_fits > most:
            nearest, most = name, n_fits
    return nearest


def _rank(zone: str) -> tuple[bool, str]:
    return not zone.startswith(("US/", "Europe/", "Australia/", "Asia/")), zone
