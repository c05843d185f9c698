"""What a date did in earlier years: the feasts and closures that no one has listed."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sparsestream.core.arrays import Array, Indices
from sparsestream.engine.paths.cleaning import count_so_far
from sparsestream.engine.paths.history import History, zero_filled
from sparsestream.engine.paths.running import faded_mean

DAY = 86_400
SURE = 20.0  # the squared score at which half of an effect is taken for granted
FEWEST_YEARS = (2, 4, 4)  # a weekday can fall on a fixed feast of several days for three years
FURTHEST_DAYS = 300  # further ahead, last year's date and its neighbours may not be known yet


class Dates(NamedTuple):
    """By row. The effects are in the unit at the origin."""

    likely: list[Array]  # by date, and by the weekday's place from the month's start and its end
    sure: Array  # the one that has been seen again and again, if any
    unit: Array  # the noise over the last months, which one feast hardly moves


def date_effects(history: History, last_step: int) -> Dates:
    """Each row's usual departure from the same time in the weeks around it."""
    pool = history.pool
    step = (pool.seconds or np.inf) / DAY
    if history.events or step > 1.5 or last_step * step > FURTHEST_DAYS:
        return Dates([], np.zeros(len(pool.labels)), history.noise)
    week, rows = round(7 / step), np.arange(len(pool.labels))
    firsts, stops = pool.firsts, np.repeat(pool.starts[1:], np.diff(pool.starts))
    around = [history.values[np.clip(rows + k * week, firsts, stops - 1)] for k in (-2, -1, 1, 2)]
    usual = (sum(around) - np.min(around, axis=0) - np.max(around, axis=0)) / 2
    unit = history.faded(history.noise, 26 * week)
    departures = np.clip((pool.labels - usual) / unit, -1e3, 1e3)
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
    found = [_earlier_years(departures, slot * 1024 + month * 64 + key, year) for key in keys]
    means, evidence, counts = np.swapaxes(found, 0, 1)
    proof = evidence * (counts >= np.array(FEWEST_YEARS)[:, None])
    best = proof.argmax(axis=0), rows
    sure = means[best] / (1 + (SURE / proof[best]) ** 2)
    return Dates(list(means * evidence / (evidence + 2)), sure, unit)


def _earlier_years(departures: Array, keys: Indices, years: Indices) -> Array:
    """(3, rows) the mean of earlier departures with the same key, its squared score, and count."""
    order = np.argsort(keys, kind="stable")
    new = np.append(True, np.diff(keys[order]) != 0)
    starts = np.append(np.flatnonzero(new), len(keys))
    before = np.where(
        new | (np.diff(years[order], prepend=0) == 0), np.nan, np.roll(departures[order], 1)
    )
    mean, square = (faded_mean(x, starts, 6) for x in (before, before**2))
    seen = count_so_far(np.isfinite(before), np.repeat(starts[:-1], np.diff(starts)))
    count = np.minimum(seen, 12)
    found = np.empty((3, len(keys)))
    found[:, order] = mean, count * mean**2 / (square - mean**2 + 2), count
    return zero_filled(found)
