"""A pool's columns without gaps, and the running summaries that several sources read."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sparsestream.core.arrays import Array
from sparsestream.engine.paths.cases import Pool
from sparsestream.engine.paths.cleaning import count_so_far, filled_by_phase, without_outliers
from sparsestream.engine.paths.running import faded_mean

EVENT_NOISE = 0.3  # the unit of errors in chances
FIRST_NOISE = 0.2  # as a share of the labels' size; it halves with each label until one errs
NO_KNEE = 1e3  # squashing with this knee changes next to nothing


class History(NamedTuple):
    """Each array has one entry for each row, made from that row and earlier ones."""

    pool: Pool
    values: Array  # the labels; where one is missing, the forecast that was made for it
    surprises: Array  # the errors of the smoothers one step ahead
    noise: Array  # their recent size; never 0
    known: list[Array]
    past: list[Array]
    absent: Array  # the share of the known cells that are missing
    events: bool  # labels are 0 or 1, and their mean is wanted, not their median

    def faded(self, values: Array, half_life: float, period: int = 1) -> Array:
        return faded_mean(values, self.pool.starts, half_life, period)

    def deviation(self, values: Array, half_life: float) -> Array:
        """The root mean square distance from the faded mean."""
        return np.sqrt(self.faded((values - self.faded(values, half_life)) ** 2, 4 * half_life))

    def scores(self, values: Array, half_life: float) -> Array:
        """The values in deviations from their faded mean."""
        scores = (values - self.faded(values, half_life)) / self.deviation(values, half_life)
        return np.clip(zero_filled(scores), -6, 6)


def make_history(pool: Pool, expected: Array, events: bool) -> History:
    def cleaned(table: Array) -> list[Array]:
        return [without_outliers(column, pool.starts) for column in table.T]

    def filled(columns: list[Array]) -> list[Array]:
        return [filled_by_phase(column, pool.starts, pool.season) for column in columns]

    surprises, span = pool.labels - expected, max(pool.season, 6)
    size = faded_mean(np.abs(pool.labels), pool.starts, 24)
    recent, lasting = (faded_mean(np.abs(surprises), pool.starts, k * span) for k in (2.0, 20))
    guess = (
        FIRST_NOISE
        * size
        * 0.5 ** np.maximum(count_so_far(np.isfinite(pool.labels), pool.firsts) - 1, 0)
    )
    noise = np.where(lasting > 0, 0.8 * recent + 0.2 * lasting, guess)
    noise = np.full(len(noise), EVENT_NOISE) if events else noise + 1e-9 * size + 1e-100
    known = cleaned(pool.known)
    absent = sum(map(np.isnan, known), np.zeros(len(noise))) / max(len(known), 1)
    if pool.holidays is not None:
        known.append(pool.holidays.astype(float))
    values = np.where(np.isnan(pool.labels), expected, pool.labels)
    past = filled(cleaned(pool.past))
    return History(pool, values, surprises, noise, filled(known), past, absent, events)


def squashed(values: Array, knee: float) -> Array:
    """Unchanged well below the knee, and logarithmic above it."""
    result: Array = knee * np.arcsinh(values / knee)
    return result


def unsquashed(values: Array, knee: float) -> Array:
    result: Array = knee * np.sinh(values / knee)
    return result


def zero_filled(values: Array) -> Array:
    """In place. Features are departures, so 0 is what stands for one that cannot be had."""
    values[~np.isfinite(values)] = 0
    return values
