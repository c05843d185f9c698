"""What the labels that a forecast may know say by themselves."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from sparsestream.core.arrays import Array, Flags, Indices


class Baselines(NamedTuple):
    """For each forecast and target. They are NaN before the first label."""

    mean: Array
    last: Array
    seasonal: Array  # the label of a whole number of seasons ago, or else the last
    lowest: Array
    n_labels: Array


class Labels(NamedTuple):
    """A series' rows, each with a summary of the labels up to it. The first stands for none."""

    steps: Indices
    own: Array  # (n, targets), as are the others
    last: Array
    lowest: Array
    sums: Array
    counts: Array

    @classmethod
    def none(cls, n_targets: int) -> Labels:
        unknown, zero = np.full((1, n_targets), np.nan), np.zeros((1, n_targets))
        start = np.array([np.iinfo(np.int64).min])
        return cls(start, unknown, unknown.copy(), unknown.copy(), zero, zero.copy())

    def extended(self, steps: Indices, labels: Array) -> Labels:
        def running(ufunc: np.ufunc, earlier: Array, values: Array) -> Array:
            result: Array = ufunc.accumulate(np.vstack([earlier[-1:], values]), axis=0)[1:]
            return result

        given = ~np.isnan(labels)
        later = Labels(
            steps,
            labels,
            carried_forward(np.vstack([self.last[-1:], labels]))[1:],
            running(np.fmin, self.lowest, labels),
            running(np.add, self.sums, np.where(given, labels, 0.0)),
            running(np.add, self.counts, given * 1.0),
        )
        return Labels._make(map(np.concatenate, zip(self, later, strict=True)))

    def baselines(self, steps: Indices, horizon: int, season: int | None) -> Baselines:
        known = self._rows_at(steps - horizon)
        counts, last = self.counts[known], self.last[known]
        seasonal = last
        if season:
            rows = self._rows_at(wanted := steps - seasonal_lag(horizon, season))
            found: Flags = (self.steps[rows] == wanted)[:, None] & ~np.isnan(self.own[rows])
            seasonal = np.where(found, self.own[rows], last)
        mean = self.sums[known] / np.where(counts, counts, np.nan)
        return Baselines(mean, last, seasonal, self.lowest[known], counts)

    def tail(self, horizon: int, season: int | None) -> Labels:
        """What later forecasts can still need."""
        reach = seasonal_lag(horizon, season) if season else horizon
        start = int(self._rows_at(self.steps[-1:] - reach)[0])
        return Labels._make(part[start:].copy() for part in self)

    def _rows_at(self, steps: Indices) -> Indices:
        return np.searchsorted(self.steps, steps, side="right") - 1


def seasonal_lag(horizon: int, season: int) -> int:
    return season * math.ceil(horizon / season)


def carried_forward(values: Array) -> Array:
    """Each missing cell takes the last one above it that is not."""
    rows = np.arange(len(values))[:, None] * ~np.isnan(values)
    return np.take_along_axis(values, np.maximum.accumulate(rows, axis=0), axis=0)
