"""Times to whole steps, and back."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsestream.core.arrays import Array, Indices
from sparsestream.errors import InputError, option
from sparsestream.timeline.clock import DAY, HOUR, SECOND, Clock

ROWS, NUMBERS, DURATION, OPEN_DAYS, MONTHS = "rows", "numbers", "duration", "open days", "months"
SAME_DAY, LAST_DAY, FIRST_WORKING, LAST_WORKING = "same", "last", "first working", "last working"
MOST_ABSENT_STEPS = 1_000_000
WORKING_WEEK = "1111100"

_MONTH = 365.25 / 12 * DAY
_DAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_UNITS = {  # each one's kind and length, and its other spellings
    "year": (MONTHS, 12, "y a ys ye annual"),
    "quarter": (MONTHS, 3, "q qs qe"),
    "month": (MONTHS, 1, "mo ms me"),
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
    day_of_month: str = SAME_DAY
    settled_by: float = field(default=np.inf, compare=False)  # later times had no say in it

    def places(self, times: Array, offsets: Array) -> Array:
        """Where times lie, in steps from an arbitrary zero."""
        local = times + offsets
        if self.kind == MONTHS:
            return _days(local).astype("M8[M]").astype(np.float64) / self.size
        if self.kind == OPEN_DAYS:
            return np.busday_count("0001-01-01", _days(local), self.open_days).astype(np.float64)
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
            days = self._days_after(_days(local), steps * int(self.size))
        elif self.kind == OPEN_DAYS:
            days = np.busday_offset(_days(local), steps, "forward", self.open_days)
        if self.kind in (MONTHS, OPEN_DAYS):
            later = clock.absolute(days.astype(np.float64) * DAY + local % DAY, offsets)
        elif self.on_wall_clock:
            later = clock.absolute(local + steps * self.size, offsets)
        else:
            later = times + steps * self.size
        return later, clock.offsets(later, offsets)

    @property
    def seconds(self) -> float | None:
        """The mean length of a step, where the times are dates."""
        open_day = 7 * DAY / self.open_days.count("1")
        unit = {DURATION: 1.0, MONTHS: _MONTH, OPEN_DAYS: open_day}.get(self.kind)
        return unit and unit * self.size / SECOND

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
        for name, (kind, length, _) in _UNITS.items():
            if kind == self.kind and (not self.size % length or name == "second"):
                return f"{self.size / length:g} {name}{'s' * (self.size != length)}"
        return f"{self.size:g}"

    def _days_after(self, days: NDArray[Any], n_months: Indices) -> NDArray[Any]:
        months = days.astype("M8[M]")
        first = (months + n_months).astype("M8[D]")
        last = (months + n_months + 1).astype("M8[D]") - 1
        choices: dict[str, NDArray[Any]] = {
            SAME_DAY: np.minimum(first + (days - months), last),
            LAST_DAY: last,
            FIRST_WORKING: np.busday_offset(first, 0, "forward"),
            LAST_WORKING: np.busday_offset(last, 0, "backward"),
        }
        return choices[self.day_of_month]

    def fitted_to(self, local: Array, clock: Clock) -> Grid:
        """With the clock that it counts on, and the day of the month that these times keep to."""
        on_wall_clock = not (self.kind == DURATION and clock.is_absolute and self.size <= HOUR)
        grid, days = replace(self, on_wall_clock=on_wall_clock), _days(local)
        if self.kind == MONTHS and len(days):
            same = np.ptp(days - days.astype("M8[M]")) == np.timedelta64(0)
            for rule in (LAST_DAY,) if same else (LAST_DAY, FIRST_WORKING, LAST_WORKING):
                trial = replace(grid, day_of_month=rule)
                if np.mean(trial._days_after(days, np.zeros(len(days), np.int64)) == days) > 0.8:
                    return trial
        return grid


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
            fits = count == 1 if kind in (ROWS, OPEN_DAYS) else kind != MONTHS or count.is_integer()
            if fits and (has_dates or kind == ROWS):
                return Grid(kind, count * length)
    wanted = (
        "15min, hour, day, working-day, week, month, quarter, year" if has_dates else "a number"
    )
    raise InputError(f"{option('frequency')} takes {wanted} or rows here, not {text!r}.")


def _days(local: Array) -> NDArray[Any]:
    return (local // DAY).astype(np.int64).astype("M8[D]")
