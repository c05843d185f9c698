"""Times to whole steps, and back."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsestream.core.arrays import Array, Indices
from sparsestream.errors import InputError, option
from sparsestream.timeline.clock import DAY, HOUR, SECOND, Clock, as_days

ROWS, NUMBERS, DURATION, OPEN_DAYS, MONTHS = "rows", "numbers", "duration", "open days", "months"
SAME_DAY, LAST_DAY, FIRST_WORKING, LAST_WORKING = "same", "last", "first working", "last working"
MOST_ABSENT_STEPS = 1_000_000
WORKING_WEEK = "1111100"
HALF = 0.5  # of a month

_HALF_MONTHS = ("1 15", "1 16", f"15 {LAST_DAY}", "5 20", "10 25")
_MOSTLY = 0.8
_MONTH = 365.25 / 12 * DAY
_DAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_UNITS = {  # each one's kind and length, and its other spellings
    "year": (MONTHS, 12, "y a ys ye annual"),
    "quarter": (MONTHS, 3, "q qs qe"),
    "month": (MONTHS, 1, "mo ms me"),
    "halfmonth": (MONTHS, HALF, "sms sme semimonthly"),
    "week": (DURATION, 7 * DAY, "w"),
    "day": (DURATION, DAY, "d daily"),
    "hour": (DURATION, HOUR, "h"),
    "minute": (DURATION, 60 * SECOND, "min t"),
    "second": (DURATION, SECOND, "s sec"),
    "workingday": (OPEN_DAYS, 1, "b bd businessday weekday workday"),
    "row": (ROWS, 1, "event events"),
}


@dataclass(frozen=True)
class Grid:
    """What a step is. Each series counts them from its own first time, to the nearest step.

    >>> Grid(MONTHS, 3).steps(np.array([0, 90, 273]) * DAY, np.zeros(3)).tolist()
    [0, 1, 3]
    """

    kind: str = ROWS  # with ROWS there is no grid: each distinct time is one step
    size: float = 1.0  # in the times' own numbers, or in months
    on_wall_clock: bool = True  # or else in elapsed time, which differs when the clocks change
    open_days: str = WORKING_WEEK  # from Monday
    day_of_month: str = SAME_DAY  # or the days themselves: "30", or "1 15" for half months
    settled_by: float = field(default=np.inf, compare=False)  # later times had no say in it

    def places(self, times: Array, offsets: Array) -> Array:
        """Where times lie, in steps from an arbitrary zero."""
        local = times + offsets
        if self.kind == MONTHS:
            return self._months(as_days(local)) / self.size
        if self.kind == OPEN_DAYS:
            return np.busday_count("0001-01-01", as_days(local), self.open_days).astype(np.float64)
        return (local if self.on_wall_clock else times) / self.size

    def steps(self, times: Array, offsets: Array, zero: Array | float | None = None) -> Indices:
        """The steps since the place ``zero``, which by default is the first time's."""
        places = self.places(times, offsets)
        steps = np.floor(places - (places[0] if zero is None else zero) + 0.5)
        return np.clip(steps, -(2.0**62), 2.0**62).astype(np.int64)

    def after(
        self, times: Array, offsets: Array, steps: Indices, clock: Clock
    ) -> tuple[Array, Array]:
        """The times that are so many steps later, and their offsets."""
        local = times + offsets
        if self.kind == MONTHS:
            days = self._days_in(self._months(as_days(local)) + steps * self.size, as_days(local))
        elif self.kind == OPEN_DAYS:
            days = np.busday_offset(as_days(local), steps, "forward", self.open_days)
        if self.kind in (MONTHS, OPEN_DAYS):
            later = clock.absolute(days.astype(np.float64) * DAY + local % DAY, offsets)
        elif self.on_wall_clock:
            later = clock.absolute(local + steps * self.size, offsets)
        else:
            later = times + steps * self.size
        return later, clock.offsets(later, offsets)

    @property
    def length(self) -> float:
        """The mean length of a step, as `Clock` counts times."""
        open_day = 7 * DAY / self.open_days.count("1")
        return self.size * {MONTHS: _MONTH, OPEN_DAYS: open_day}.get(self.kind, 1.0)

    @property
    def seconds(self) -> float | None:
        """The same, where the times are dates."""
        return None if self.kind in (ROWS, NUMBERS) else self.length / SECOND

    @property
    def seasons(self) -> tuple[int, ...]:
        """The calendar's cycles, in steps: the two shortest that hold a whole number of them."""
        if self.kind == OPEN_DAYS:
            return self.open_days.count("1"), 52 * self.open_days.count("1")
        cycles = {DURATION: (DAY, 7 * DAY, 364 * DAY), MONTHS: (12.0,)}.get(self.kind, ())
        return tuple(int(c // self.size) for c in cycles if c > self.size and not c % self.size)[:2]

    def __str__(self) -> str:
        if self.kind == OPEN_DAYS:
            closed = [day for day, o in zip(_DAY_NAMES, self.open_days, strict=True) if o == "0"]
            return f"1 working day (not {' or '.join(closed)})"
        if self.kind == MONTHS and self.size == HALF:
            return "half a month"
        for name, (kind, length, _) in _UNITS.items():
            if kind == self.kind and (not self.size % length or name == "second"):
                return f"{self.size / length:g} {name}{'s' * (self.size != length)}"
        return f"{self.size:g}"

    def fitted_to(self, times: Array, offsets: Array, clock: Clock) -> Grid:
        """With the clock that it counts on, and the day of the month that these times keep to."""
        if self.kind == DURATION:
            return replace(self, on_wall_clock=not self._counts_elapsed_time(times, offsets, clock))
        if self.kind != MONTHS:
            return self
        days = as_days(times + offsets)
        if self.size == HALF:
            trials = [replace(self, day_of_month=rule) for rule in _HALF_MONTHS]
            return max(trials, key=lambda trial: trial._share_kept(days))
        is_same = len(np.unique(days - days.astype("M8[M]"))) == 1
        for rule in (LAST_DAY,) if is_same else (LAST_DAY, FIRST_WORKING, LAST_WORKING, "29", "30"):
            if (trial := replace(self, day_of_month=rule))._share_kept(days) > _MOSTLY:
                return trial
        return self

    def _counts_elapsed_time(self, times: Array, offsets: Array, clock: Clock) -> bool:
        """Long steps keep to the wall clock, unless the times show that they keep to UTC."""
        if not clock.is_absolute or self.size <= HOUR:
            return clock.is_absolute
        in_utc, on_wall = (np.unique(t % min(self.size, DAY)) for t in (times, times + offsets))
        if len(np.unique(offsets)) > 1:
            return len(in_utc) == 1 < len(on_wall)
        return clock.is_given_in_utc and not in_utc.any() and bool(on_wall.any())

    def _months(self, days: NDArray[Any]) -> Array:
        """Since 1970. On a grid of half months, a day counts for the nearest of those."""
        months = days.astype("M8[M]")
        whole: Array = months.astype(np.float64)
        if self.size != HALF:
            return whole
        past_the_first = (days - months).astype(np.int64) + 1 - int(self.day_of_month.split()[0])
        halves: Array = np.rint(past_the_first / (HALF * _MONTH / DAY))
        return whole + HALF * halves

    def _days_in(self, months: Array, like: NDArray[Any]) -> NDArray[Any]:
        """The grid's day in each of some `_months`. Without a rule, it is that of ``like``."""
        whole = np.floor(months).astype(np.int64).astype("M8[M]")
        first, last = whole.astype("M8[D]"), (whole + 1).astype("M8[D]") - 1
        if self.day_of_month == FIRST_WORKING:
            return np.asarray(np.busday_offset(first, 0, "forward"))
        if self.day_of_month == LAST_WORKING:
            return np.asarray(np.busday_offset(last, 0, "backward"))
        if self.day_of_month == SAME_DAY:
            past_the_first = like - like.astype("M8[M]")
        else:
            named = [int(day) for day in self.day_of_month.replace(LAST_DAY, "31").split()]
            past_the_first = np.where(months % 1, named[-1], named[0]) - 1
        days: NDArray[Any] = np.minimum(first + past_the_first, last)
        return days

    def _share_kept(self, days: NDArray[Any]) -> float:
        return float(np.mean(self._days_in(self._months(days), days) == days))


def parse_frequency(text: str, has_dates: bool) -> Grid:
    """Read ``15min``, ``2 weeks``, ``monthly``, ``working days``, ``rows`` or a plain number."""
    match = re.fullmatch(r"(\d+\.?\d*)?([a-z]*)", re.sub(r"[-_\s]", "", text.lower()))
    count, word = (float(match[1] or 1), match[2]) if match else (0.0, "")
    word = {"M": "month", "m": "minute" if count > 1 else "month"}.get(
        text.strip("0123456789 "), word
    )
    if count and not word and not has_dates:
        return Grid(NUMBERS, count)
    for name, (kind, length, others) in _UNITS.items():
        if count and word in (name, f"{name}s", f"{name}ly", *others.split()):
            is_single = kind in (ROWS, OPEN_DAYS) or length == HALF
            fits = count == 1 if is_single else kind != MONTHS or count.is_integer()
            if fits and (has_dates or kind == ROWS):
                return Grid(kind, count * length)
    wanted = (
        "15min, hour, day, working-day, week, month, quarter, year" if has_dates else "a number"
    )
    raise InputError(f"{option('frequency')} takes {wanted} or rows here, not {text!r}.")
