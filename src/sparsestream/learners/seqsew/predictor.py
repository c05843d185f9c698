"""The particles' forecast rule, without the past rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sparsestream.core.arrays import Array

_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class ParticlePredictor:
    """The weighted mean of ``u . x``, clipped, over the particles."""

    u: Array  # (N, d)
    weights: Array  # (N,), or one set for each row to forecast
    bound: float

    @property
    def nbytes(self) -> int:
        return self.u.nbytes + self.weights.nbytes

    def predict(self, X: Array) -> Array:
        weights = np.broadcast_to(self.weights, (len(X), len(self.u)))
        return np.concatenate([np.vecdot(each, weights[rows]) for rows, each in self._forecasts(X)])

    def standard_error(self, X: Array) -> Array:
        """Of `predict`, if the particles were independent."""
        spreads = (each - (each @ self.weights)[:, None] for _, each in self._forecasts(X))
        return np.concatenate([np.linalg.norm(self.weights * each, axis=1) for each in spreads])

    def _forecasts(self, X: Array) -> Iterator[tuple[slice, Array]]:
        """Every particle's forecast, for some rows at a time."""
        for first in range(0, max(len(X), 1), _ROWS_AT_ONCE):
            # Unlike a matrix product's, matvec's rounding does not depend on the other rows.
            rows = slice(first, first + _ROWS_AT_ONCE)
            margins = np.matvec(self.u, X[rows, : self.u.shape[1]])
            yield rows, np.clip(margins, -self.bound, self.bound, out=margins)
