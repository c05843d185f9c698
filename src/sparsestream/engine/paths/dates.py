"""What a date did in earlier years: the feasts and closures that no one has listed."""

from __future__ import annotations

import numpy as np

from sparsestream.core.arrays import Array, Indices
from sparsestream.engine.paths.history import History
from sparsestream.engine.paths.running import faded_mean

DAY = 86_400
FURTHEST_DAYS = 300  # further ahead, last year's date and its neighbours may not be known yet


def date_effects(history: History, last_step: int) -> list[Array]:
    """For each row, the usual departure of its date, and of its weekday's place in its month.

    Departures are in units of the noise, from the same time in the weeks around.
    """
    pool = history.pool
    if (
        not pool.seconds
        or pool.seconds > 1.5 * DAY
        or last_step * pool.seconds > FURTHEST_DAYS * DAY
    ):
        return []
    week, rows = round(7 * DAY / pool.seconds), np.arange(len(pool.labels))
    firsts, stops = pool.firsts, np.repeat(pool.starts[1:], np.diff(pool.starts))
    around = [history.values[np.clip(rows + k * week, firsts, stops - 1)] for k in (-2, -1, 1, 2)]
    usual = (sum(around) - np.min(around, axis=0) - np.max(around, axis=0)) / 2
    departures = np.clip((pool.labels - usual) / history.noise, -30, 30)
    departures[rows - 2 * week < firsts] = np.nan

    seconds = (pool.times // 1e6).astype(int)
    days = seconds // DAY
    months = days.astype("M8[D]").astype("M8[M]")
    day = days - months.astype("M8[D]").astype(int)
    left = (months + 1).astype("M8[D]").astype(int) - days - 1
    month, weekday = months.astype(int) % 12, days % 7
    slot = firsts * DAY + seconds % DAY
    keys = [day, 7 * (day // 7) + weekday, 7 * (left // 7) + weekday]
    year = months.astype(int) // 12
    return [_earlier_years(departures, slot * 1024 + month * 64 + key, year) for key in keys]


def _earlier_years(departures: Array, keys: Indices, years: Indices) -> Array:
    order = np.argsort(keys, kind="stable")
    new = np.append(True, np.diff(keys[order]) != 0)
    starts = np.append(np.flatnonzero(new), len(keys))
    before = np.where(
        new | (np.diff(years[order], prepend=0) == 0), np.nan, np.roll(departures[order], 1)
    )
    mean, square = (faded_mean(x, starts, 6) for x in (before, before**2))
    count = np.minimum(np.arange(len(keys)) - np.repeat(starts[:-1], np.diff(starts)), 12)
    doubt = (square - mean**2 + 2) / np.maximum(count, 1)
    effects = np.empty(len(keys))
    effects[order] = np.nan_to_num(mean**3 / (mean**2 + 2 * doubt))
    return effects
