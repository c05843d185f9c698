"""What the local calendar says of a time: its month, weekday and hour, and public holidays."""

from __future__ import annotations

from functools import cache

import numpy as np

from sparsestream.core.arrays import Array, Flags
from sparsestream.errors import InputError, option, suggestion
from sparsestream.timeline.clock import DAY, HOUR, as_days

PARTS = {  # the names of each part's values
    "month": ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"],
    "weekday": ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"],
    "hour": [f"{hour:02}" for hour in range(24)],
}


def parts(local: Array) -> Array:
    """A column of codes for each of `PARTS`. Midnight has none, so daily rows have no hour."""
    days, hours = (local // DAY).astype(np.int64), local % DAY // HOUR
    months = days.astype("M8[D]").astype("M8[M]").astype(np.int64) % 12
    return np.column_stack([months, (days + 3) % 7, np.where(hours > 0, hours, np.nan)])


def is_holiday(local: Array, place: str) -> Flags:
    """``place`` is a country's code, with a region if one is wanted: ``US``, or ``DE-BY``."""
    days = as_days(local)
    years = np.unique(days.astype("M8[Y]")).astype(np.int64) + 1970
    found = [day for year in years.tolist() for day in _holidays(place, year)]
    return np.isin(days, np.array(found, "M8[D]"))


def check_place(place: str) -> None:
    _holidays(place, 2000)


@cache
def _holidays(place: str, year: int) -> list[object]:
    import holidays  # slow to load

    country, _, region = place.upper().partition("-")
    try:
        return list(holidays.country_holidays(country, region or None, year))
    except NotImplementedError:
        regions = holidays.list_supported_countries()
        known = [f"{country}-{name}" for name in regions.get(country, ())] or list(regions)
        raise InputError(
            f"{option('holidays')} takes a country's code, such as US or DE-BY, not {place!r}."
            f"{suggestion(place, known)}"
        ) from None
