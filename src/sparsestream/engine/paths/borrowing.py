"""What the series of a pool have in common at each time: their surprises, and their season."""

from __future__ import annotations

import numpy as np

from sparsestream.core.arrays import Array, Indices
from sparsestream.engine.paths.cases import Cases
from sparsestream.engine.paths.cleaning import count_so_far
from sparsestream.engine.paths.history import History, zero_filled
from sparsestream.engine.paths.running import faded_mean
from sparsestream.engine.paths.smoothers import Smoothed


class _Moments:
    """The times at which any series has a label."""

    def __init__(self, history: History) -> None:
        self.present = np.isfinite(history.pool.labels)
        self.times = np.unique(history.pool.times[self.present])
        self.at = np.searchsorted(self.times, history.pool.times, side="right") - 1

    def mean(self, values: Array) -> Array:
        """By moment, over the series, and shrunk a little to 0."""
        good = self.present & np.isfinite(values)
        sums, counts = (
            np.bincount(self.at[good], x, len(self.times)) for x in (values[good], None)
        )
        means: Array = sums / (counts + 1.0)
        return means

    def back(self, means: Array, rows: Indices, lags: Indices) -> Array:
        """(rows, lags) the means so many moments before each row; 0 before the first."""
        found: Array = np.append(means, 0.0)[np.maximum(self.at[rows, None] - lags, -1)]
        return found


def common_surprises(history: History, cases: Cases) -> list[Array]:
    """(cases, steps) the pool's last surprise, its recent ones, and those in each step's phase."""
    moments, season = _Moments(history), history.pool.season
    surprises = moments.mean(np.clip(history.surprises / history.noise, -3, 3))
    whole, lags = np.array([0, len(surprises)]), -cases.steps % season
    means = [faded_mean(surprises, whole, *how) for how in ((0, 1), (3, 1), (3, season))]
    return [
        moments.back(mean, cases.rows, lag) * cases.now(history.noise)
        for mean, lag in zip(means, (0 * lags, 0 * lags, lags), strict=True)
    ]


def borrowed_season(history: History, cases: Cases, smoothed: Smoothed) -> Array:
    """(cases, steps) how the smoothers' forecast changes when one more is mixed in.

    That one is a level times the pool's mean profile. It needs no season of its own, so it leads
    on new series, and elsewhere only where it has made the smaller errors.
    """
    pool, moments, rows = history.pool, _Moments(history), np.arange(len(history.values))
    ages, positive = rows - pool.firsts, count_so_far(pool.labels <= 0, pool.firsts) == 0
    profile = moments.mean(
        np.where(positive & (ages > pool.season), smoothed.profile.clip(-3, 3), np.nan)
    )
    factors = np.exp(moments.back(profile, rows, np.array([pool.season])))[:, 0]
    levels = history.faded(pool.labels / factors, 4)
    errors = pool.labels - factors * np.where(ages > 0, np.roll(levels, 1), np.nan)
    ours, theirs = (history.faded(np.abs(e), 100) + 1e-100 for e in (errors, history.surprises))
    odds = np.where(np.isnan(ours / theirs), 1, (ours / theirs) ** np.minimum(0.7 * ages, 30))
    odds *= (1 + ages / pool.season) ** 2  # against it
    shares = np.where(positive, 1 / (1 + odds), 0)
    ahead = np.exp(moments.back(profile, cases.rows, -cases.steps % pool.season))
    paths = cases.now(levels) * ahead + smoothed.trends
    return zero_filled(cases.now(shares) * (paths - smoothed.paths))
