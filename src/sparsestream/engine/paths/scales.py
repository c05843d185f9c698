"""The expected size of each cell's error: a regression of its logarithm, shared by the pool."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sparsestream.core.arrays import Array
from sparsestream.engine.paths.cases import Band, Cases
from sparsestream.engine.paths.history import NO_KNEE, History
from sparsestream.engine.paths.mixing import GROWTH, LARGEST_ERROR, Mix
from sparsestream.engine.paths.running import (
    Ridge,
    as_features,
    faded_mean,
    running_ridge,
    settled_sums,
)

FLOOR = 0.2  # in units, added to errors so that the logarithms of small ones stay steady
LEAST_WIDENING = 1.1  # where all the known cells are missing


class Scales:
    """Holds the clues that every band shares."""

    def __init__(self, history: History, cases: Cases) -> None:
        self.history, self.cases = history, cases
        pool, span, sizes = history.pool, history.pool.span, np.abs(history.surprises)
        self.span = max(span, cases.stride)
        self.unrest = [
            np.log(0.1 + cases.now(history.faded(sizes, life) / history.noise))
            for life in (1, span / 2, 10 * span)
        ]
        self.by_phase = np.log(0.1 + history.faded(sizes / history.noise, 15, pool.season))
        self.size = cases.now(history.faded(np.abs(history.values), 2 * span))
        self.level = cases.now(history.faded(history.values, 2 * span))
        self.deviation = cases.now(history.deviation(history.values, span))

    def of(self, band: Band, mix: Mix) -> Array:
        history, cases = self.history, self.cases
        y = cases.ahead(history.pool.labels, band.columns)
        errors = np.abs(y - mix.centre) / mix.unit
        X = as_features(self._clues(band, mix, errors), np.ones(y.shape), NO_KNEE)
        ridge = Ridge(10 * band.overlap, half_life=200 * self.span, bend=np.inf, growth=0.02)
        sizes = np.log(FLOOR + np.minimum(errors, 1e3))
        found = np.exp(np.clip(running_ridge(X, sizes, band.pooled, ridge), -5, 5))
        scales: Array = mix.unit * np.maximum(found - FLOOR / 2, FLOOR * found)
        if history.known:
            # With no known cell, errors are as large as those of the smoothers, which read none.
            blind = np.maximum(mix.unit / scales, LEAST_WIDENING)
            scales *= np.sqrt(1 + cases.ahead(history.absent, band.columns) * (blind**2 - 1))
        return scales

    def _clues(self, band: Band, mix: Mix, errors: Array) -> Iterator[Array]:
        cases, unit, centre = self.cases, mix.unit, mix.centre
        yield np.ones((1, 1))
        yield np.log(band.steps / band.steps.mean())
        yield 3 / np.sqrt(1.0 + cases.rows - cases.firsts)[:, None]
        errors = np.minimum(errors, LARGEST_ERROR)
        for life in (3, 40):
            sums, count = settled_sums(errors[..., None], band.own, life * self.span)
            yield np.log((sums + band.overlap) / (count + band.overlap))
        yield from self.unrest
        yield np.log(unit / cases.now(self.history.noise) / band.steps**GROWTH)
        disagreement = sum(np.abs(source.T - centre) for source in mix.sources.T)
        yield 1 + np.log(0.2 + disagreement / len(mix.names) / unit)
        yield np.log(0.1 + np.abs(centre) / self.size)
        yield np.log(0.5 + np.abs(centre - self.level) / unit)
        yield np.log(0.1 + self.deviation / unit)
        yield np.log(0.01 + self.size / unit) / 3
        yield cases.back(self.by_phase, -band.steps % self.history.pool.season)
        if self.history.pool.is_dense:
            yield np.log(0.1 + self._by_step(band, errors))

    def _by_step(self, band: Band, errors: Array) -> Array:
        """The faded mean of each step's errors, over the series' cases that have settled."""
        cases, (count, width) = self.cases, errors.shape
        starts = width * np.append(np.flatnonzero(np.diff(cases.firsts, prepend=-1)), count)
        errors = np.where(cases.labelled[:, None], errors, np.nan)
        means = faded_mean(errors.ravel(), starts, 40, width).reshape(count, width)
        settled = np.searchsorted(cases.rows, cases.rows - band.steps[-1], side="right") - 1
        own = (settled >= 0) & (cases.firsts[settled] == cases.firsts)
        return np.where(own[:, None], means[settled], np.nan)
