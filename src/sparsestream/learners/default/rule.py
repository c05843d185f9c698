"""The default learner's forecast at one moment, as one rule that is linear but for its bounds."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Self

import numpy as np

from sparsestream.core.arrays import Array, Indices, Rows, leaves
from sparsestream.core.inputs import LARGEST_VALUE
from sparsestream.core.kernel import kernel, vectorised
from sparsestream.core.operators import dot
from sparsestream.core.steps import row_of
from sparsestream.learners.default import cells, screen
from sparsestream.learners.default.correction import LAGS, LARGEST_TERM, TRACKED
from sparsestream.learners.default.rows import RowState


class Explanation(NamedTuple):
    """The parts of one forecast, which sum to it."""

    base: float  # the forecast for a row of mean cells, before corrections
    features: Array  # (d,) each one's coefficient times its cell's departure from the mean
    corrections: float  # what recent errors add
    clipping: float  # what it takes to keep the forecast from being negative


class Rule(NamedTuple):
    """``max(base + corrections + coef . (x - origin), floor)``, with stand-ins in x."""

    screen: screen.Screen
    cells: cells.Cells
    last: Array  # (m,) the last row learnt
    reach: float
    coef: Array  # (m,)
    tracked: Indices  # places whose coefficients have a part that stops at a bound
    tracked_coef: Array  # that part
    bounds: Array  # on either side of the origin
    base: float
    corrections: float
    floor: float

    @classmethod
    def of(cls, state: RowState) -> Self:
        """It shares arrays with the state."""
        status = state.status[0]
        size = np.sqrt(status["noise"] / status["mean_weight"]) if status["noise"] else 0.0
        own = state.corrections[0]
        _, stacked, both = own["weights"] * bool(size)
        stack, tracker = (stacked + both) * own["stack"], both * size * own["tracker"]
        # The stack's terms are the candidates' distances from their mix, so it only reweighs them.
        pull = stack[LAGS:] * size / np.maximum(own["distances"], size or 1) * (status["prior"] > 0)
        weights = status["weights"] * (1 - pull.sum()) + pull
        in_use = own["tracked_scale"] > 0
        tracked, scale = own["tracked"][in_use], own["tracked_scale"][in_use]
        coef, base = weights @ state.coefs, float(weights @ status["intercepts"])
        coef[tracked] += (tracked_coef := tracker[:TRACKED][in_use] * scale)
        if (place := status["offset"]) >= 0:
            coef[place] += 1.0
            base += state.cells.origin[place]
        return cls(
            state.screen._replace(sums=state.screen.sums[:, :1].copy()),
            state.cells,
            state.recent[(status["n_rows"] - 1) % len(state.recent)],
            float(state.tuning[0]["cell_reach"]),
            *(coef, tracked, tracked_coef, LARGEST_TERM / scale, float(base)),
            float(stack[:LAGS] @ own["errors"] + tracker[TRACKED]),
            float(state.calibration[0]["floor"]),
        )

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in leaves(self))

    @property
    def intercept(self) -> float:
        return float(self.base + self.corrections - self.coef @ self.cells.origin)

    def by_feature(self, values: Array) -> Array:
        result = np.zeros(len(self.screen.places))
        result[self.screen.columns] = values
        return result

    def predict(self, X: Rows) -> Array:
        """Dense rows may be wider than the rows learnt."""
        if isinstance(X, np.ndarray):
            X = np.ascontiguousarray(X[:, : len(self.screen.places)])
        forecasts = np.empty(X.shape[0])
        _apply(self, X, self._usual_size(), True, np.empty((2, len(self.coef))), forecasts)
        return forecasts

    def predict_usual(self, X: Array) -> Array | None:
        """`predict` for unchecked rows, or None unless all their cells are within reach."""
        forecasts, scratch = np.empty(len(X)), np.empty((2, len(self.coef)))
        fits = X.shape[1:] == self.coef.shape and not self.screen.sums.size
        is_done = fits and _apply(self, X, self._usual_size(), False, scratch, forecasts)
        return forecasts if is_done else None

    def explain(self, X: Rows) -> Explanation:
        """Of the one row in X."""
        forecasts, scratch = np.empty(1), np.empty((2, len(self.coef)))
        _apply(self, X, np.full(len(self.coef), -1.0), True, scratch, forecasts)
        parts, moved = self.coef * scratch[1], scratch[1, self.tracked]
        parts[self.tracked] += self.tracked_coef * (moved.clip(-self.bounds, self.bounds) - moved)
        unclipped = self.base + self.corrections + parts.sum()
        clipping = float(forecasts[0] - unclipped) if forecasts[0] == self.floor else 0.0
        return Explanation(self.base, self.by_feature(parts), self.corrections, clipping)

    def _usual_size(self) -> Array:
        """A cell this near the origin is surely valid and usable."""
        origin, low, high, _ = self.cells
        size: Array = np.minimum(self.reach * (high - low), LARGEST_VALUE - np.abs(origin))
        return size


@vectorised
def _product(x: Array, origin: Array, coef: Array, size: Array) -> float:
    """``coef . (x - origin)``, or NaN unless every cell is within ``size`` of the origin."""
    product = unusual = 0.0
    for j in range(x.size):
        product += (x[j] - origin[j]) * coef[j]
        unusual += 0.0 if abs(x[j] - origin[j]) <= size[j] else 1.0
    return math.nan if unusual else product


@kernel
def _apply(rule: Rule, X: Any, size: Array, is_checked: bool, scratch: Array, out: Array) -> bool:
    """Return False at the first unusual cell, if the cells have not been checked."""
    origin, centred, level = rule.cells.origin, scratch[1], rule.base + rule.corrections
    for i in range(out.size):
        x = screen.gather(rule.screen, row_of(X, i), scratch[0])
        value = _product(x, origin, rule.coef, size)
        is_unusual = math.isnan(value)
        if is_unusual and not is_checked:
            return False
        if is_unusual:
            cells.centre(rule.cells, x, rule.last, rule.reach, centred)
            value = dot(centred, rule.coef)
        for a in range(rule.tracked.size):
            j, bound = rule.tracked[a], rule.bounds[a]
            moved = centred[j] if is_unusual else x[j] - origin[j]
            if abs(moved) > bound:
                value += rule.tracked_coef[a] * (math.copysign(bound, moved) - moved)
        out[i] = max(level + value, rule.floor)
    return True
