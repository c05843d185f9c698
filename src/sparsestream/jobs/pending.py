"""The rows that a model has forecast and not yet learnt."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from sparsestream.core import quantiles
from sparsestream.core.arrays import Array, Flags, Indices, with_columns


class Pending(NamedTuple):
    """Oldest first, as they were at their forecast. A label is ``level - base``."""

    places: Indices
    keys: Indices
    steps: Indices
    weights: Array
    levels: Array
    bases: Array
    centres: Array  # what was added to the model's forecast
    X: Any
    records: Array  # the model's
    announced: Array  # the intervals'

    def take(self, rows: Flags) -> Pending:
        return Pending._make(part[rows] for part in self)

    def joined(self, later: Pending) -> Pending:
        return Pending._make(map(_stacked, self, later))

    def widened(self, past: Array) -> Pending:
        """With one more feature for each value of ``past``, which is 0 if the rows are sparse."""
        X = self.X
        if isinstance(X, np.ndarray):
            return self._replace(X=with_columns(X, past))
        shape = X.shape[0], X.shape[1] + len(past)
        return self._replace(X=csr_array((X.data, X.indices, X.indptr), shape=shape))

    def report(self, rows: Indices | slice, level: float) -> Array:
        """A line per row: the label, the forecast, and the interval's ends."""
        announced = self.announced[rows]
        labels = self.levels[rows] - self.bases[rows]
        return np.column_stack([labels, announced[:, 0], quantiles.bounds(announced, level)])


def _stacked(top: Any, bottom: Any) -> Any:
    if isinstance(top, np.ndarray):
        return np.concatenate([top, bottom])
    return vstack([top, bottom], format="csr")
