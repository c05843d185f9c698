"""One regression for a band of steps, on features that are lined up with the row being forecast.

It learns the departure from the smoothers out of the departures of other simple forecasts, so it
has few weights and many cells. One fit is shared by the pool. A second, with a shorter memory,
learns what each series adds to it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sparsestream.core.arrays import Array
from sparsestream.engine.paths.borrowing import common_surprises
from sparsestream.engine.paths.cases import Band, Cases
from sparsestream.engine.paths.curves import MOST_CURVED, Curve
from sparsestream.engine.paths.dates import Dates
from sparsestream.engine.paths.history import NO_KNEE, History, squashed, unsquashed
from sparsestream.engine.paths.running import Ridge, as_features, running_ridge

KNEE = 2.0  # in units; features and targets are squashed beyond it
BEND = 0.7  # in units; larger errors count by their size, so the fit is near the median
SHARED_PENALTY, OWN_PENALTY = 12.0, 30.0  # in independent errors
SHARED_MEMORY, OWN_MEMORY = 400, 30  # half-lives, in seasons
OWN_PATHS = 8  # a series fits weights of its own once it is this many paths long


class Cells(NamedTuple):
    """What the other sources say of a band's cells, each as (cases, width)."""

    base: Array  # the smoothers' forecast
    trend: Array  # its trend
    unit: Array  # the expected size of its error
    direct: list[Array]


class _Column(NamedTuple):
    """A known column, by row."""

    values: Array
    mean: Array
    profiles: list[Array]  # one for each season
    worth: Array  # the labels' deviation over the column's


class Aligned:
    """Holds the running summaries that every band's features are read from."""

    def __init__(self, history: History, cases: Cases, curves: list[Curve], dates: Dates) -> None:
        self.history, self.cases, self.curves, self.dates = history, cases, curves, dates
        pool, y, faded, span = history.pool, history.values, history.faded, history.pool.span
        self.quick, self.recent = faded(y, 1), faded(y, span / 2)
        self.slow, self.lasting = faded(y, 2 * span), faded(y, 10 * span)
        self.profiles = [[faded(y, life, period) for life in (2, 8)] for period in pool.seasons]
        # In a long season, neighbouring phases are alike. This mean lags by about two of them.
        self.smooth_profiles = {p: faded(faded(y, 8, p), 2) for p in pool.seasons if p > 30}
        surprises = np.nan_to_num(history.surprises)
        self.surprises = [cases.now(faded(surprises, life)) for life in (0, 2, span)]
        self.unrest = cases.now(faded(np.abs(history.surprises), span / 2) / history.noise)
        self.lasting_noise = cases.now(faded(history.noise, 80 * span))
        self.common = common_surprises(history, cases) if pool.crowd > 1 else []
        self.known = [
            _Column(
                x,
                faded(x, span / 2),
                [faded(x, 2, period) for period in pool.seasons],
                cases.now(history.deviation(y, 5 * span) / history.deviation(x, 5 * span)),
            )
            for x in history.known
        ]

    def forecasts(self, band: Band, cells: Cells) -> list[Array]:
        """By the pool's weights, and by those with the series' own."""
        history, cases, pool = self.history, self.cases, self.history.pool
        knee, bend = (NO_KNEE, np.inf) if history.events else (KNEE, BEND)
        X = as_features(self._features(band, cells), cells.unit, knee)
        y = squashed((cases.ahead(pool.labels, band.columns) - cells.base) / cells.unit, knee)
        span = max(pool.span, cases.stride)
        # Series move together, so a crowd of them tells much less than its cells would suggest.
        penalty = SHARED_PENALTY * band.overlap * pool.crowd**0.7
        pooled = running_ridge(X, y, band.pooled, Ridge(penalty, SHARED_MEMORY * span, bend, 0.01))
        grown = cases.rows - cases.firsts >= OWN_PATHS * cases.steps[-1]
        penalty = OWN_PENALTY * band.overlap * max(1, band.steps[-1] / cases.stride)
        schedule = band.own._replace(labelled=cases.labelled & grown)
        own = running_ridge(X, y - pooled, schedule, Ridge(penalty, OWN_MEMORY * span, bend, 0.03))
        both = (np.clip(z, -4 * knee, 4 * knee) for z in (pooled, pooled + own))
        return [cells.base + cells.unit * unsquashed(z, knee) for z in both]

    def _features(self, band: Band, cells: Cells) -> Iterator[Array]:
        """Each is in the labels' units."""
        cases, y, base = self.cases, self.history.values, cells.base
        yield cells.unit / self.history.pool.crowd  # a bias that a crowd shares seldom lasts
        yield cells.trend
        ages = np.maximum(cases.rows - cases.firsts, 8)[:, None]
        yield (cases.now(self.recent) - self.recent[cases.firsts, None]) / ages * band.steps
        for level in (y, self.quick, self.recent, self.slow, self.lasting):
            yield cases.now(level) - base
        yield from self.surprises
        for forecast in cells.direct:
            yield forecast - base
        for curve in self.curves:
            yield curve.paths[:, band.columns] - base
            yield from (curve.lagged[:, band.columns], curve.latest[:, :1], curve.latest[:, 1:])
        for common in self.common:
            yield common[:, band.columns]
        yield from self._lags(band, base)
        yield from self._known(band)
        if self.dates.likely:
            yield from self._dates(band, cells)
        if self.history.pool.is_dense and cells.direct:
            yield from self._gated(band, cells)

    def _lags(self, band: Band, base: Array) -> Iterator[Array]:
        cases, y, seasons = self.cases, self.history.values, self.history.pool.seasons
        if not seasons:
            yield from (cases.now(y) - cases.back(y, np.array([lag])) for lag in (1, 2, 4))
        for period, profiles in zip(seasons, self.profiles, strict=True):
            lags = -band.steps % period
            last = cases.back(y, lags)
            yield last - base
            yield cases.back(y, lags + period) - base
            yield cases.back(y, lags + 1) - last
            yield cases.back(y, np.maximum(lags - 1, 0)) - last
            for profile in profiles:
                yield cases.back(profile, lags) - base
                yield cases.now(y) - cases.back(profile, np.array([period]))
            if period in self.smooth_profiles:
                yield cases.back(self.smooth_profiles[period], np.maximum(lags - 2, 0)) - base
            for level in (y, self.recent):
                yield cases.now(level) - cases.back(level, lags + band.steps)
            if period != seasons[0]:  # the move that the short season's lag missed last time
                yield last - cases.back(y, lags + band.steps + -band.steps % seasons[0])

    def _known(self, band: Band) -> Iterator[Array]:
        cases, seasons = self.cases, self.history.pool.seasons
        for x, mean, profiles, worth in self.known:
            ahead, usual = cases.ahead(x, band.columns), cases.now(mean)
            moves = [ahead - usual, cases.now(x) - usual]
            if len(self.known) <= MOST_CURVED:
                moves.append(cases.ahead(mean, band.columns) - usual)
                for period, profile in zip(seasons, profiles, strict=True):
                    moves += [ahead - cases.back(v, -band.steps % period) for v in (x, profile)]
                    moves.append(usual - cases.back(mean, np.array([period])))
            elif seasons:
                moves.append(ahead - cases.back(profiles[0], -band.steps % seasons[0]))
            yield from (worth * move for move in moves)

    def _dates(self, band: Band, cells: Cells) -> Iterator[Array]:
        cases, noise = self.cases, self.cases.now(self.dates.unit)
        ahead = [noise * cases.ahead(effect, band.columns) for effect in self.dates.likely]
        yield from ahead
        yield ahead[0] * np.tanh((cells.base - cases.now(self.slow)) / cells.unit)  # on a weekend
        whole = np.sum(self.dates.likely, axis=0)  # a feast in the lags must not carry forward
        yield noise * cases.now(whole)
        yield noise * cases.back(whole, -band.steps % self.history.pool.season)

    def _gated(self, band: Band, cells: Cells) -> Iterator[Array]:
        """Products that let the direct forecast be trusted more in some states than in others."""
        cases, unit, direct = self.cases, cells.unit, sum(cells.direct) / len(cells.direct)
        last = cases.back(self.history.values, -band.steps % self.history.pool.season)
        gates = [
            np.tanh(np.log(unit / self.lasting_noise)),
            np.tanh((direct - cases.now(self.lasting)) / unit / 2),
            2 * np.tanh(np.log(self.unrest)),
        ]
        for departure in (direct - cells.base, direct - cases.now(self.slow), direct - last):
            yield np.abs(departure)
            yield from (gate * departure for gate in gates)
