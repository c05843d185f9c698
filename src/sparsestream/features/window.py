"""The recent rows of a series, from which lags are read by step."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sparsestream.core.arrays import Array, Indices, padded


class Window(NamedTuple):
    """Rows in order, after one of missing cells that stands for all time before the series."""

    steps: Indices
    values: Array  # a missing label is replaced by its forecast, once that is made
    doubts: Array  # (n, targets) how much wider an interval is from this row as its origin

    @classmethod
    def blank(cls, n_targets: int) -> Window:
        start = np.array([np.iinfo(np.int64).min])
        return cls(start, np.full((1, n_targets), np.nan), np.ones((1, n_targets)))

    def extended(self, steps: Indices, values: Array) -> Window:
        earlier = padded(self.values, values.shape[1] - self.values.shape[1], np.nan)
        doubts = np.vstack([self.doubts, np.ones((len(steps), self.doubts.shape[1]))])
        return Window(np.append(self.steps, steps), np.vstack([earlier, values]), doubts)

    def rows_at(self, steps: Indices) -> Indices:
        """The last row at or before each step."""
        return np.searchsorted(self.steps, steps, side="right") - 1

    def cells(self, first: int, columns: Indices, lags: Indices) -> Array:
        """For the rows from ``first`` on, each of some columns at its lag."""
        if not lags.any():
            return self.values[first:].take(columns, axis=1)
        distinct, which = np.unique(lags, return_inverse=True)
        rows = self.rows_at(self.steps[first:, None] - distinct)
        rows[:, distinct == 0] = np.arange(first, len(self.steps))[:, None]
        cells: Array = self.values.take((rows * self.values.shape[1])[:, which] + columns)
        return cells

    def tail(self, depth: int) -> Window:
        """What later rows can reach, with lags of up to ``depth``."""
        start = int(self.rows_at(self.steps[-1:] - depth)[0]) if depth else len(self.steps)
        kept = np.append(0, np.arange(max(start, 1), len(self.steps)))
        return Window._make(part[kept] for part in self)
